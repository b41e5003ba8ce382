import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array
from texelflow.kernels import pool_backprop as kernels
from texelflow.kernels.pool_backprop import BasedOnPool, MaxPoolingGrad, MaxPoolWithArgmax
from texelflow_conformance._accuracy import Exact, Scaled
from texelflow_conformance._entries.pool import POOL_WINDOWS, POOLING, max_pool
from texelflow_conformance._entries.sliding import (
    layers,
    narrowed,
    sliding,
    special_windows,
    volume_windows,
    windows_of,
)
from texelflow_conformance._entries.window import (
    channel_counts,
    geometries,
    patches,
    result_shape,
    scattered,
    to_channels_last,
    winners,
)
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_TEXTURE_SIDE, Maker
from texelflow_conformance._space import Choice, Size, space


def avg_pool_grad(k: BasedOnPool, dy: Array, x: Array) -> Any:
    real = patches(k, np.ones(x.shape), k.filter_size, 0)
    shares = to_channels_last(k, dy)[..., None, :] / real.sum(-2, keepdims=True).clip(1)
    return scattered(k, np.broadcast_to(shares, real.shape), x.shape, k.filter_size)


def max_pool_grad(k: BasedOnPool, dy: Array, x: Array, y: Array) -> Any:
    shares = np.where(winners(k, x, k.filter_size), to_channels_last(k, dy)[..., None, :], 0)
    return scattered(k, shares, x.shape, k.filter_size)


def max_pool_with_argmax(k: MaxPoolWithArgmax, x: Array) -> Any:
    positions = np.arange(x.size).reshape(x.shape)
    if not k.include_batch_in_index:
        positions = np.broadcast_to(positions[:1], x.shape)
    chosen = np.where(winners(k, x, k.filter_size), patches(k, positions, k.filter_size, -1), -1)
    return max_pool(k, x), chosen.max(-2)


def _pooled(make: Maker, kind: type[BasedOnPool]) -> Iterator[tuple[BasedOnPool, Array]]:
    """Kernels and their images, many of them with ties."""
    rank, counts = kind.spatial_rank, channel_counts()
    ones = (1,) * (rank - 1)
    for lengths, size, attributes in geometries(make, rank, dilated=False):
        # Negative, so that padding taken for zeros would win.
        yield kind(**attributes, filter_size=size), -make.whole(2, *lengths, next(counts))
    same = kind(pad="same", filter_size=3)
    yield kind(strides=2, filter_size=2), make.floats(2, *(5,) * rank, 4)
    yield same, make.spiked(2, *ones, 9, 3)
    yield same, np.full((1, *ones, 4, 2), -np.inf)
    yield same, make.ints(1, *ones, 5, 3) + 2**30
    yield same, make.floats(0, *ones, 4, 3)
    yield kind(pad=2, filter_size=2), make.floats(1, *ones, 2, 3)
    long = np.arange(PAST_TEXTURE_SIDE + 1, dtype=np.float32).reshape(1, *ones, -1, 1) // 1000
    yield kind(filter_size=(*ones, PAST_TEXTURE_SIDE)), long


def _gradient_inputs(k: BasedOnPool, x: Array, values: Any) -> list[Array]:
    dy = values(*result_shape(k, x.shape, k.filter_size))
    return [dy, x, max_pool(k, x)] if isinstance(k, MaxPoolingGrad) else [dy, x]


@entry(
    kernels.MaxPoolGrad,
    kernels.MaxPool3DGrad,
    reference=max_pool_grad,
    accuracy=Scaled(8, lambda k, dy, x, y: max_pool_grad(k, abs(dy), x, y)),
)
@entry(kernels.AvgPoolGrad, kernels.AvgPool3DGrad, reference=avg_pool_grad, accuracy=Scaled(8))
def pool_grad(make: Maker, kind: type[BasedOnPool]) -> Iterator[Example]:
    for k, x in _pooled(make, kind):
        yield Example(k, *_gradient_inputs(k, x, make.floats))
    k, x = kind(pad="same", filter_size=2), make.floats(2, 3, *(4,) * kind.spatial_rank)
    yield Example(k, *_gradient_inputs(k, x, make.spiked))
    first = k.replace(data_format="NCHW" if kind.spatial_rank == 2 else "NCDHW")
    yield Example(first, *_gradient_inputs(first, x, make.floats))
    dy, *others = _gradient_inputs(k, x, make.floats)
    if isinstance(k, MaxPoolingGrad):
        yield Example(k, dy, x, np.zeros_like(dy))
    yield Invalid(k, dy[1:], *others)
    yield Invalid(k, dy, *others[:-1], others[-1][..., 1:])
    yield Invalid(k.replace(filter_size=0), dy, *others)


@entry(MaxPoolWithArgmax, reference=max_pool_with_argmax, accuracy=Exact())
def with_argmax(make: Maker, kind: type[MaxPoolWithArgmax]) -> Iterator[Example]:
    for turn, (k, x) in enumerate(_pooled(make, kind)):
        yield Example(k.replace(include_batch_in_index=turn % 2), x)
    yield Example(kind(filter_size=3), make.floats(1, 2, 2, 3))
    yield Invalid(kind(filter_size=2, data_format="NCHW"), make.floats(1, 2, 2, 3))


_IMAGES: dict[str, Any] = narrowed(POOLING, size=[3, 2], pad=["same", "valid"]) | {
    "most": 5000,
    "networks": layers(
        (112, 64, 3, 2), (56, 128, 2, 2), (28, 32, 2, 2), (35, 192, 3, 1), (7, 512, 0, 1)
    ),
}
_VOLUMES: dict[str, Any] = _IMAGES | {
    "most": 2**10,
    "width": Size(longest=129),
    "channels": Size(longest=129),
    "networks": layers((14, 32, 2, 2)),
}
_HALVING = windows_of((2, 2, "valid"), (3, 2, "same"))
_VALUES = Choice(["some tied", "tied"], ["int32"])


def _pooled_at(
    make: Maker, kind: type[BasedOnPool], values: str = "some tied", **point: Any
) -> tuple[BasedOnPool, Array]:
    image, size, attributes = sliding(kind.spatial_rank, **point)
    k = kind(**attributes, filter_size=size)
    if values == "int32":
        return k, make.ints(*image) - 2**30
    if values == "tied":
        return k, -make.whole(*image)
    # So many levels that any cell may win, and often by no more than a last digit, or by a tie.
    levels = make.ints(*image, low=-2 * math.prod(size), high=0) / 7
    return k, (levels * (1 + make.bools(*image) / 2**22)).astype(np.float32)


_TUNED: dict[str, Any] = {"tailed": _HALVING, "crossed": POOL_WINDOWS, "listed": special_windows()}


@space(kernels.AvgPoolGrad, **_IMAGES, **_TUNED)
@space(kernels.AvgPool3DGrad, **_VOLUMES, listed=volume_windows())
@space(kernels.MaxPoolGrad, **_IMAGES, **_TUNED, values=_VALUES)
@space(kernels.MaxPool3DGrad, **_VOLUMES, listed=volume_windows(), values=_VALUES)
def _pool_grad_call(make: Maker, kind: type[BasedOnPool], **point: Any) -> Example:
    k, x = _pooled_at(make, kind, **point)
    return Example(k, *_gradient_inputs(k, x, make.floats))


_CHANNELS_LAST: dict[str, Any] = _IMAGES | {"first": [False]}


@space(MaxPoolWithArgmax, **_CHANNELS_LAST, values=_VALUES, with_batch=(False, True))
def _argmax_call(make: Maker, kind: type[BasedOnPool], with_batch: bool, **point: Any) -> Example:
    k, x = _pooled_at(make, kind, **point)
    return Example(k.replace(include_batch_in_index=with_batch), x)
