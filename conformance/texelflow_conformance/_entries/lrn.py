import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array
from texelflow.kernels.lrn import LRN, LocalResponse, LRNGrad
from texelflow_conformance._accuracy import Scaled, Ulps
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_TEXTURE_SIDE, Maker
from texelflow_conformance._space import Choice, Size, space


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


def _call(make: Maker, k: LocalResponse, x: Array) -> list[Any]:
    with np.errstate(invalid="ignore"):
        return [k, x] if isinstance(k, LRN) else [k, x, lrn(k, x), make.floats(*x.shape)]


@entry(LRN, reference=lrn, accuracy=Ulps(64))
@entry(
    LRNGrad,
    reference=lrn_grad,
    accuracy=Scaled(64, lambda k, x, y, dy: lrn_grad(k, abs(x), y, abs(dy), sign=1)),
)
def local_response(make: Maker, kind: type[LocalResponse]) -> Iterator[Example]:
    call = functools.partial(_call, make)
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


_ALEXNET = {"radius": 2, "beta": 0.75, "bias": 2.0, "alpha": 1e-4}


@space(
    LRN,
    LRNGrad,
    height=Size(longest=9),
    width=Size(longest=257),
    channels=Size(),
    batch=Choice((1, 2), (3, 8)),
    radius=Choice([2, 5], [0, 1, 3, 4, 7, 8, 16, 300]),
    beta=Choice([0.5, 0.75], [0.0, 0.25, 0.6, 1.0, 2.0]),
    bias=(1.0, 2.0),
    alpha=(1.0, 1e-4),
    most=5000,
    networks=[
        {"height": side, "width": side, "channels": channels, **_ALEXNET}
        for side, channels in ((55, 96), (27, 256), (56, 64))
    ],
)
def _local_response_call(
    make: Maker,
    kind: type[LocalResponse],
    batch: int,
    height: int,
    width: int,
    channels: int,
    radius: int,
    **factors: float,
) -> Example:
    k = kind(radius, **factors)
    # So large that each neighbour counts beside the bias.
    return Example(*_call(make, k, make.floats(batch, height, width, channels) / k.alpha**0.5))
