"""Turns entries into cases with stable ids."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from texelflow.extend import Spec
from texelflow_conformance._entry import ENTRIES, Entry, Example
from texelflow_conformance._maker import Maker


@dataclass(frozen=True)
class Case:
    #: The kernel's name and a digest of its attributes and input specs. No seed changes it.
    id: str
    entry: Entry
    example: Example

    def __str__(self) -> str:
        return f"{self.example.kernel} on {[Spec.of(x) for x in self.example.inputs]}"


def cases(
    kernels: Iterable[str] | None = None, *, seed: int = 0, full: bool = False
) -> Iterator[Case]:
    """The cases of the named kernels, or of all."""
    for name in sorted(ENTRIES) if kernels is None else kernels:
        entry, repeats = ENTRIES[name], Counter[str]()
        make = Maker(np.random.default_rng([seed, zlib.crc32(name.encode())]), full)
        for example in entry.examples(make, entry.kind):
            key = f"{example.kernel}{[Spec.of(x) for x in example.inputs]}"
            repeats[key] += 1
            digest = hashlib.sha256(f"{key}{repeats[key]}".encode()).hexdigest()
            yield Case(f"{name}-{digest[:8]}", entry, example)
