import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from texelflow.extend import Array, Kernel
from texelflow.kernels.resize import Resize, ResizeBilinear, ResizeNearestNeighbor
from texelflow_conformance._accuracy import Exact, Scaled
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_TEXTURE_SIDE, Maker

_HALF = Fraction(1, 2)


def positions(k: Kernel, old: int, new: int) -> list[Fraction]:
    """Where each output cell samples the input."""
    corners, centers = k.attributes["align_corners"], k.attributes["half_pixel_centers"]
    scale = Fraction(old - 1, new - 1) if corners and new > 1 else Fraction(old, new)
    exact = [(i + _HALF * centers) * scale for i in range(new)]
    if "Nearest" in k.name:
        return [Fraction(min(math.floor(p + _HALF * corners), old - 1)) for p in exact]
    return [min(max(p - _HALF * centers, Fraction(0)), Fraction(old - 1)) for p in exact]


def _resized(k: Resize, x: Array, widest: bool = False) -> Any:
    for axis, new in zip((1, 2), k.size, strict=True):
        at = positions(k, x.shape[axis], new)
        lower, upper = x.take(list(map(int, at)), axis), x.take([math.ceil(p) for p in at], axis)
        share = np.array([float(p % 1) for p in at]).reshape(-1, *(1,) * (3 - axis))
        blend = np.maximum(lower, upper) if widest else lower * (1 - share) + upper * share
        x = lower if isinstance(k, ResizeNearestNeighbor) else blend
    return x


@entry(
    ResizeBilinear, reference=_resized, accuracy=Scaled(8, lambda k, x: _resized(k, abs(x), True))
)
@entry(ResizeNearestNeighbor, reference=_resized, accuracy=Exact(signed_zeros=True))
def resize(make: Maker, kind: type[Resize]) -> Iterator[Example]:
    for flags in ((False, False), (True, False), (False, True)):
        for channels, size in enumerate(((9, 5), (5, 13), (6, 14), (1, 1), (3, 7)), 1):
            yield Example(kind(size, *flags), make.floats(2, 3, 7, channels))
    yield Example(
        kind((4, 4)), make.of("int32", 1, 3, 2, 2) if kind.nearest else make.ints(1, 3, 2, 2)
    )
    for width in make.more(PAST_TEXTURE_SIDE):
        yield Example(kind((1, width - 7), half_pixel_centers=True), make.floats(1, 1, width, 1))
    yield Invalid(kind((0, 2)), make.floats(1, 2, 2, 1))
    yield Invalid(kind((2, 2)), make.floats(2, 2))
