"""Arrays as the binary files of an exported folder."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from texelflow.extend import Array, Spec

# Several static hosts refuse files of over 25 MB.
_FILE_BYTES = 16 * 2**20


def halved(x: Array) -> Array:
    """As float16, unless it is a vector, such as a variance, or lies outside that type's range."""
    if x.dtype != np.float32 or sum(length > 1 for length in x.shape) < 2:
        return x
    sizes = np.abs(x[np.isfinite(x) & (x != 0)])
    half = np.finfo(np.float16)
    fits = not sizes.size or (sizes.max() <= half.max and sizes.max() >= half.smallest_normal * 16)
    return x.astype(np.float16) if fits else x


def blob(stem: str, arrays: Iterable[Array], files: dict[str, bytes]) -> dict[str, Any]:
    """Adds to `files`, whose names follow from their contents so that no cache serves old ones."""
    data, entries = bytearray(), []
    for x in arrays:
        entries.append([len(data), Spec.exactly(x).dtype, x.shape])
        data += x.astype(x.dtype.newbyteorder("<")).tobytes()
        data += bytes(-len(data) % 8)  # A typed array starts at a multiple of its element.
    parts = []
    for start in range(0, len(data), _FILE_BYTES):
        part = bytes(memoryview(data)[start : start + _FILE_BYTES])
        files[name := f"{stem}-{hashlib.sha256(part).hexdigest()[:16]}.bin"] = part
        parts.append([name, len(part)])
    return {"files": parts, "arrays": entries}
