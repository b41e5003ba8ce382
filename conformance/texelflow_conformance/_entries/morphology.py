from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, Kernel
from texelflow.kernels.morphology import (
    Dilation2D,
    Dilation2DBackpropFilter,
    Dilation2DBackpropInput,
    Morphology,
)
from texelflow_conformance._accuracy import Exact, Scaled
from texelflow_conformance._entries.patterns import structured
from texelflow_conformance._entries.sliding import (
    EACH_WINDOW,
    STRUCTURED_FILTERS,
    narrowed,
    sliding,
    sliding_factors,
    special_windows,
)
from texelflow_conformance._entries.window import (
    channel_counts,
    from_channels_last,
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


def dilation(k: Kernel, x: Array, filter: Array) -> Any:
    size, weights = filter.shape[:2], filter.reshape(-1, filter.shape[2])
    sums = np.where(winners(k, x, size, weights), patches(k, x, size, 0) + weights, -np.inf)
    return from_channels_last(k, sums.max(-2))


def dilation_gradient(k: Kernel, x: Array, filter: Array, dy: Array) -> Any:
    size, weights = filter.shape[:2], filter.reshape(-1, filter.shape[2])
    shares = np.where(winners(k, x, size, weights), to_channels_last(k, dy)[..., None, :], 0)
    if "Filter" in k.name:
        return shares.sum((0, 1, 2)).reshape(filter.shape)
    return scattered(k, shares, x.shape, size)


def _call(k: Kernel, x: Array, filter: Array, values: Any) -> list[Any]:
    dy = values(*result_shape(k, x.shape, filter.shape[:2]))
    return [k, x, filter] if isinstance(k, Dilation2D) else [k, x, filter, dy]


@entry(Dilation2D, reference=dilation, accuracy=Exact())
@entry(
    Dilation2DBackpropInput,
    Dilation2DBackpropFilter,
    reference=dilation_gradient,
    accuracy=Scaled(16, lambda k, x, filter, dy: dilation_gradient(k, x, filter, abs(dy))),
)
def morphology(make: Maker, kind: type[Morphology]) -> Iterator[Example]:
    def call(k: Kernel, x: Array, filter: Array, values: Any = make.floats) -> list[Any]:
        return _call(k, x, filter, values)

    # Whole numbers have ties, and exact sums, so that rounding cannot choose another winner.
    counts = channel_counts()
    for lengths, size, attributes in geometries(make, 2, dilated=True):
        channels = next(counts)
        x, filter = -make.whole(2, *lengths, channels), make.whole(*size, channels)
        yield Example(*call(kind(**attributes), x, filter))
    same, x, filter = kind(pad="same"), make.whole(2, 3, 9, 3), make.whole(2, 3, 3)
    yield Example(*call(same.replace(strides=2, dilations=2), x, filter))
    yield Example(*call(same.replace(data_format="NCHW"), x, filter))
    yield Example(*call(same, np.round(make.spiked(*x.shape)), filter, make.spiked))
    yield Example(*call(same, x, np.round(make.spiked(*filter.shape))))
    yield Example(*call(same, x[:0], filter))
    yield Example(*call(kind(pad=3), x, filter))
    long = np.arange(PAST_TEXTURE_SIDE).reshape(1, 1, -1, 1) // 1000.0
    for taps in (1, PAST_TEXTURE_SIDE):
        yield Example(*call(kind(), long, make.whole(1, taps, 1), make.whole), accuracy=Exact())
    _, _, _, *dy = call(same, x, filter)
    yield Invalid(same, x, filter[..., 1:], *dy)
    yield Invalid(same, x, filter[..., None], *dy)
    yield Invalid(kind(dilations=0), x, filter, *dy)
    if dy:
        yield Invalid(kind(), x, filter, *dy)


_GEOMETRY: dict[str, Any] = {
    **narrowed(sliding_factors(dilated=True), size=[3, 2], pad=["same", "valid"]),
    "width": Size(longest=257),
    "channels": Size(longest=65),
    # A filter of zeros dilates by a plain rectangle.
    "flat": Choice([False], [True]),
    "most": 2**11,
}


@space(Dilation2D, **_GEOMETRY, listed=special_windows(dilated=True) + STRUCTURED_FILTERS)
@space(
    Dilation2DBackpropInput,
    Dilation2DBackpropFilter,
    **_GEOMETRY,
    listed=EACH_WINDOW,
)
def _morphology_call(make: Maker, kind: type[Morphology], flat: bool, **point: Any) -> Example:
    image, size, attributes = sliding(2, **point)
    # Negative, so that padding would win, and whole, with a tie now and then.
    x = make.ints(*image, low=-50, high=-10).astype(np.float32)
    heights = make.ints(*size, point["channels"]).astype(np.float32)
    filter = structured(make, point.get("structure"), heights)
    return Example(
        *_call(kind(**attributes), x, np.zeros_like(filter) if flat else filter, make.floats)
    )
