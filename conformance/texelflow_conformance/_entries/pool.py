import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, Kernel, Shape
from texelflow.kernels.pool import AvgPool, AvgPool3D, MaxPool, MaxPool3D, MaxPooling, Pool, Pooling
from texelflow_conformance._accuracy import Exact, Scaled
from texelflow_conformance._entries.sliding import (
    crossed_windows,
    layers,
    sliding,
    sliding_factors,
    special_windows,
    volume_windows,
    windows_of,
)
from texelflow_conformance._entries.window import (
    channel_counts,
    from_channels_last,
    geometries,
    over_patches,
    to_channels_last,
)
from texelflow_conformance._entry import Example, Invalid, entry, nearest_held
from texelflow_conformance._maker import PAST_TEXTURE_SIDE, Maker
from texelflow_conformance._space import Choice, combined, each_of, space


def _size(k: Kernel) -> Any:
    return k.attributes.get("filter_size") or k.attributes["window_shape"]


def max_pool(k: Kernel, x: Array) -> Any:
    lowest = nearest_held(x, -np.inf)
    return from_channels_last(k, over_patches(k, x, _size(k), lowest, lambda p: p.max(-2)))


def avg_pool(k: Kernel, x: Array) -> Any:
    ones = from_channels_last(k, np.ones((1, *to_channels_last(k, x).shape[1:-1], 1)))
    total, count = (over_patches(k, v, _size(k), 0, lambda p: p.sum(-2)) for v in (x * 1.0, ones))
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
    yield Example(kind(filter_size=3), make.floats(1, *ones, 2, 3))
    yield Invalid(kind(filter_size=0), make.floats(1, *ones, 2, 3))


def dilated_pool(k: Pool, x: Array) -> Any:
    return (max_pool if k.pooling_type == "max" else avg_pool)(k, x)


@entry(Pool, reference=dilated_pool, accuracy=Scaled(16))
def general_pool(make: Maker, kind: type[Pool]) -> Iterator[Example]:
    counts = channel_counts()
    for pooling_type in ("max", "avg"):
        k = kind(window_shape=(2, 3), pooling_type=pooling_type, dilations=2, pad="same")
        accuracy = Exact() if pooling_type == "max" else None
        for variant in (
            k,
            k.replace(dilations=1, strides=2),
            k.replace(dilations=(1, 3), strides=2, pad=1, dim_rounding_mode="ceil"),
            *make.more(k.replace(data_format="NCHW"), k.replace(pad=3)),
        ):
            yield Example(variant, make.floats(2, 5, 9, next(counts)) - 1.5, accuracy=accuracy)
        yield Example(k, make.spiked(2, 5, 9, 3), accuracy=accuracy)
        yield Example(k, make.floats(0, 5, 9, 3))
        integers = make.of("int32", 1, 4, 5, 3) if accuracy else make.ints(1, 4, 5, 3, low=0)
        yield Example(k, integers)
    yield Example(k.replace(pad="valid"), make.floats(1, 4, 4, 1))
    yield Invalid(k.replace(dilations=0), make.floats(1, 4, 4, 1))


POOLING: dict[str, Any] = {
    **sliding_factors(dilated=False),
    "most": 2**15 + 2**12,
    "networks": layers(
        *((112, 64, 3, 2), (224, 64, 2, 2), (28, 512, 2, 2), (35, 192, 3, 1)),
        *((7, 1280, 0, 1), (20, 256, 5, 1), (13, 512, 13, 1)),
    ),
}
POOLING_VOLUME: dict[str, Any] = POOLING | {"most": 2**13, "networks": layers((28, 64, 2, 2))}
POOL_WINDOWS = crossed_windows(2, 3, 5)
_USUAL = windows_of((2, 2, "valid"), (3, 2, "same"), (3, 1, "same"), (0, 1, "valid"))


def _image(make: Maker, shape: Shape, window: Shape, largest: bool) -> Array:
    # Among few windows, a NaN would hide too much.
    x = make.spiked(*shape) if math.prod(shape) > 64 * math.prod(window) else make.floats(*shape)
    # Padding must not win a maximum. A long sum of one sign would fail a plain float32 loop.
    return x - 1.5 if largest else x


_TUNED: dict[str, Any] = POOLING | {"usual": _USUAL, "crossed": POOL_WINDOWS}
_OF_INTEGERS = combined(
    _USUAL, *each_of(batch=[2], height=[16], width=[19], channels=(8, 11), integers=[True])
)


@space(AvgPool, **_TUNED, listed=special_windows())
@space(MaxPool, **_TUNED, listed=special_windows() + _OF_INTEGERS)
@space(AvgPool3D, **POOLING_VOLUME, listed=volume_windows())
@space(MaxPool3D, **POOLING_VOLUME, listed=volume_windows() + _OF_INTEGERS[:4])
def _pool_call(make: Maker, kind: type[Pooling], integers: bool = False, **point: Any) -> Example:
    image, size, attributes = sliding(kind.spatial_rank, **point)
    largest = issubclass(kind, MaxPooling)
    x = make.of("int32", *image) if integers else _image(make, image, size, largest)
    return Example(kind(**attributes, filter_size=size), x)


@space(
    Pool,
    **sliding_factors(dilated=True),
    pooling_type=Choice(["max", "avg"]),
    most=2**13,
)
def _general_pool_call(make: Maker, kind: type[Pool], pooling_type: Any, **point: Any) -> Example:
    image, size, attributes = sliding(2, **point)
    k = kind(**attributes, window_shape=size, pooling_type=pooling_type)
    largest = pooling_type == "max"
    return Example(k, _image(make, image, size, largest), accuracy=Exact() if largest else None)
