from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array
from texelflow.kernels.pool import AvgPool, AvgPool3D, MaxPool, MaxPool3D, MaxPooling, Pooling
from texelflow_conformance._accuracy import Exact, Scaled
from texelflow_conformance._entries.window import (
    channel_counts,
    from_channels_last,
    geometries,
    patches,
)
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_TEXTURE_SIDE, Maker


def max_pool(k: Pooling, x: Array) -> Any:
    lowest = -(2**31) if x.dtype.kind == "i" else -np.inf
    return from_channels_last(k, patches(k, x, k.filter_size, lowest).max(-2))


def avg_pool(k: Pooling, x: Array) -> Any:
    total, count = (patches(k, v, k.filter_size, 0).sum(-2) for v in (x, np.ones(x.shape)))
    return from_channels_last(k, total / count.clip(1))


@entry(MaxPool, MaxPool3D, reference=max_pool, accuracy=Exact())
@entry(AvgPool, AvgPool3D, reference=avg_pool, accuracy=Scaled(16))
def pool(make: Maker, kind: type[Pooling]) -> Iterator[Example]:
    rank, counts = kind.spatial_rank, channel_counts()
    ones = (1,) * (rank - 1)
    for lengths, size, attributes in geometries(make, rank, dilated=False):
        # Mostly negative, so that padding taken for zeros would win.
        yield Example(
            kind(**attributes, filter_size=size), make.floats(2, *lengths, next(counts)) - 1.5
        )
    first = kind(pad="same", data_format="NCHW" if rank == 2 else "NCDHW", filter_size=2)
    yield Example(first, make.floats(2, 3, *ones, 5))
    yield Example(kind(pad="same", filter_size=2), make.spiked(2, *ones, 9, 3))
    yield Example(kind(pad=2, filter_size=2), make.floats(1, *ones, 2, 3))
    integers = (
        make.of("int32", 1, *ones, 5, 3)
        if issubclass(kind, MaxPooling)
        else make.ints(1, *ones, 5, 3, low=0)
    )
    yield Example(kind(pad="same", filter_size=3), integers)
    long = np.arange(PAST_TEXTURE_SIDE, dtype=np.float32).reshape(1, *ones, -1, 1) // 1000
    yield Example(kind(filter_size=long.shape[1:-1]), long)
    yield Invalid(kind(filter_size=3), make.floats(1, *ones, 2, 3))
    yield Invalid(kind(filter_size=0), make.floats(1, *ones, 2, 3))
