from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, DType, Shape
from texelflow.kernels.pixels import Draw, FromPixels
from texelflow_conformance._accuracy import Exact
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import Maker
from texelflow_conformance._one_of import OneOf
from texelflow_conformance._space import Size, space


def _rgba(image: Array, scale: int, alpha: float) -> Array:
    levels = list(np.moveaxis(np.atleast_3d(image) * scale, 2, 0))
    if len(levels) < 3:
        levels = [levels[0], levels[0], *levels]
    opaque = np.full(image.shape[:2], 255 * alpha)
    return np.asarray(np.floor(np.stack([*levels, opaque][:4], -1) + 0.5), int)


@entry(FromPixels, reference=lambda k, x: _rgba(x, 1, 1)[..., : k.num_channels], accuracy=Exact())
def from_pixels(make: Maker, kind: type[FromPixels]) -> Iterator[Example]:
    for shape in ((2, 3), (2, 3, 1), (1, 2, 2), (3, 2, 3), (2, 2, 4), (0, 2, 3)):
        yield from (Example(kind(n), make.ints(*shape, low=0, high=256)) for n in (1, 3, 4))
    yield from (Invalid(kind(), bad) for bad in ([[256]], [[-1]], [[0.5]], [0], [[[0] * 5]]))
    yield from (Invalid(kind(count), [[0]]) for count in (0, 5))


def _drawn(k: Draw, image: Array) -> Any:
    return _rgba(image, 255 if image.dtype.kind == "f" else 1, k.alpha)


@entry(Draw, reference=_drawn, accuracy=Exact())
def draw(make: Maker, kind: type[Draw]) -> Iterator[Example]:
    for shape in ((2, 3), (2, 3, 1), (3, 2, 3), (2, 2, 4)):
        yield Example(kind(), make.floats(*shape, low=0, high=1))
        yield Example(kind(alpha=0.5), make.ints(*shape, low=0, high=256))
    yield Example(kind(alpha=0), [[0.0, 0.5, 1.0]])
    for bad in ([[256]], [[-1]], [[1.5]], [[np.nan]], [[True]], [0], [[[0, 0]]]):
        yield Invalid(kind(), bad)
    yield Invalid(kind(alpha=2), [[0]])


_PICTURES: dict[str, Any] = {"width": Size(), "height": (OneOf(1, 2, 3), OneOf(8, 17))}


@space(
    FromPixels,
    **_PICTURES,
    given=(OneOf((), (1,), (2,)), OneOf((3,), (4,))),
    wanted=(3, OneOf(1, 2, 4)),
)
def _from_pixels_call(
    make: Maker, kind: Any, width: int, height: int, given: Shape, wanted: int
) -> Example:
    return Example(kind(wanted), make.ints(height, width, *given, low=0, high=256))


@space(
    Draw,
    **_PICTURES,
    given=(OneOf((), (1,)), OneOf((3,), (4,))),
    alpha=(1.0, OneOf(0.0, 0.25, 0.5)),
    dtype=("float32", "int32"),
)
def _draw_call(
    make: Maker, kind: Any, width: int, height: int, given: Shape, alpha: float, dtype: DType
) -> Example:
    levels = make.ints(height, width, *given, low=0, high=256)
    # Short of the halves between levels, where rounding would decide.
    shades = (levels + make.floats(*levels.shape, low=-0.45, high=0.45)).clip(0, 255) / 255
    return Example(kind(alpha=alpha), levels if dtype == "int32" else shades)
