from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array
from texelflow.kernels.lrn import LRN, LocalResponse, LRNGrad
from texelflow_conformance._accuracy import Scaled, Ulps
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_TEXTURE_SIDE, Maker


def _around(k: LocalResponse, x: Array) -> Any:
    radius = k.depth_radius
    sums = [x[..., max(0, c - radius) : c + radius + 1].sum(-1) for c in range(x.shape[-1])]
    return np.stack(sums, -1)


def _norms(k: LocalResponse, x: Array) -> Any:
    return k.bias + k.alpha * _around(k, x**2)


def lrn(k: LocalResponse, x: Array) -> Any:
    return x / _norms(k, x) ** k.beta


def lrn_grad(k: LocalResponse, x: Array, y: Array, dy: Array, sign: int = -1) -> Any:
    norms = _norms(k, x)
    through_norms = 2 * k.alpha * k.beta * x * _around(k, dy * x / norms ** (k.beta + 1))
    return dy / norms**k.beta + sign * through_norms


@entry(LRN, reference=lrn, accuracy=Ulps(64))
@entry(
    LRNGrad,
    reference=lrn_grad,
    accuracy=Scaled(64, lambda k, x, y, dy: lrn_grad(k, abs(x), y, abs(dy), sign=1)),
)
def local_response(make: Maker, kind: type[LocalResponse]) -> Iterator[Example]:
    def call(k: LocalResponse, x: Array) -> list[Any]:
        with np.errstate(invalid="ignore"):
            return [k, x] if kind is LRN else [k, x, lrn(k, x), make.floats(*x.shape)]

    for channels, radius in ((1, 2), (2, 1), (3, 0), (4, 5), (5, 2), (19, 6), (9, 2**31)):
        k = kind(radius, 1.5, 0.25, (0.5, 0.75, 1)[channels % 3])
        yield Example(*call(k, make.floats(2, 2, 3, channels)))
    yield Example(*call(kind(1), make.spiked(1, 2, 3, 9)))
    yield Example(*call(kind(), make.floats(0, 2, 3, 4)))
    for channels in make.more(PAST_TEXTURE_SIDE):
        yield Example(*call(kind(2), make.floats(1, 1, 1, channels)))
    k, *inputs = call(kind(), make.floats(1, 2, 3, 4))
    yield Invalid(kind(-1), *inputs)
    yield Invalid(k, *inputs[:-1], inputs[-1][0])
