import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array
from texelflow.kernels.pixels import Draw, FromPixels
from texelflow_conformance._accuracy import Exact
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import Maker


def _rgba(image: Array, scale: int, alpha: float) -> Array:
    y = np.zeros((*image.shape[:2], 4), int)
    for at in np.ndindex(image.shape[:2]):
        levels = list(np.ravel(image[at]) * scale)
        if len(levels) < 3:
            levels = [levels[0], levels[0], *levels]
        y[at] = [math.floor(level + 0.5) for level in [*levels, 255 * alpha][:4]]
    return y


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
