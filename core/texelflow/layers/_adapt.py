"""The data from which a layer's `adapt` learns."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from texelflow._base.spec import Array


def batches_of(data: Any, steps: int | None, dtype: Any) -> Iterator[Array]:
    """From one array or list, or from an iterable of batches, which may be (x, y) as for `fit`."""
    is_whole = hasattr(data, "__array__") or isinstance(data, str | bytes)
    if isinstance(data, list | tuple):
        first: Any = data[0] if data else None
        is_labelled = isinstance(first, tuple) and bool(first) and np.ndim(first[0]) > 0
        is_whole = not is_labelled and (not hasattr(first, "shape") or np.ndim(first) < 2)
    if not is_whole and not isinstance(data, Iterable) and not hasattr(data, "__getitem__"):
        raise TypeError(f"adapt takes an array or an iterable of batches, got {data!r:.60}")
    count = 0
    for batch in [data] if is_whole else itertools.islice(data, steps):
        array = np.asarray(batch[0] if isinstance(batch, tuple) and not is_whole else batch, dtype)
        if array.size:
            count += 1
            yield array
    if not count:
        raise ValueError("adapt got no data")
