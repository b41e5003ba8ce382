"""What the entries of fused kernels share."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, get_args

import numpy as np

from texelflow.extend import Array, Shape, infer
from texelflow.kernels.fused import Activation, Fused
from texelflow_conformance._accuracy import Reference, Scaled
from texelflow_conformance._entry import Example, Invalid
from texelflow_conformance._maker import Maker
from texelflow_conformance._one_of import OneOf
from texelflow_conformance._space import Choice, combined, each_of


def _aligned(k: Fused, extras: Sequence[Array]) -> list[Array]:
    first = k.attributes.get("data_format") == "NCHW"
    return [x[:, None, None] if first and x.ndim == 1 else x for x in extras]


def fused_reference(product: Reference) -> Reference:
    def reference(k: Fused, a: Array, b: Array, *others: Array) -> Any:
        extras = _aligned(k, others)
        slope = extras.pop() if k.activation == "prelu" else k.leakyrelu_alpha
        y = product(k, a, b) + sum(extras)
        activations: dict[str, Callable[[], Any]] = {
            "linear": lambda: y,
            "relu": lambda: y.clip(0),
            "relu6": lambda: y.clip(0, 6),
            "elu": lambda: np.where(y > 0, y, np.expm1(y)),
            "sigmoid": lambda: 1 / (1 + np.exp(-y)),
        }
        return activations.get(k.activation, lambda: np.where(y > 0, y, slope * y))()

    return reference


def fused_accuracy(product: Reference) -> Scaled:
    """No activation here stretches an error more than twofold, or adds one beyond that of 1."""

    def magnitude(k: Fused, a: Array, b: Array, *extras: Array) -> Any:
        return product(k, np.abs(a), np.abs(b)) + sum(map(np.abs, _aligned(k, extras))) + 1

    return Scaled(32, magnitude)


def fused_examples(make: Maker, k: Fused, a: Shape, b: Shape, channels: int) -> Iterator[Example]:
    factors = make.floats(*a), make.floats(*b)
    for activation in get_args(Activation):
        slopes = [make.floats(channels)] if activation == "prelu" else []
        fused = k.replace(activation=activation, leakyrelu_alpha=0.3)
        if make.full or activation in ("relu6", "prelu", "leakyrelu"):
            yield Example(fused, *factors, make.floats(channels), *slopes)
        if make.full or activation == "sigmoid":
            yield Example(fused, *factors, *slopes)
    yield Example(k.replace(activation="relu6"), make.spiked(*a), factors[1], make.floats())
    yield Invalid(k, *factors, make.floats(channels + 1))
    yield Invalid(k.replace(activation="prelu"), *factors)


#: The activation, and whether there is a bias.
_USUAL = ("relu", True)
_OTHERS = (
    *((name, True) for name in ("linear", "relu6", "elu", "leakyrelu", "prelu")),
    *((name, False) for name in ("relu", "sigmoid")),
)
#: A factor. Each ending costs a shader for each way to tile, so `each_ending` has the rare ones.
ENDINGS = Choice([_USUAL], [_OTHERS[0], OneOf(*_OTHERS[1:])])


#: The shape of a bias or of slopes, from that of the product, where they are not for each channel.
_SPREADS: dict[str, Callable[[Shape], Shape]] = {
    "residual": lambda y: y,
    "item": lambda y: (y[0], *(1,) * (len(y) - 2), y[-1]),
    "plane": lambda y: y[1:],
    "rows": lambda y: (*y[:-1], 1),
    "scalar": lambda y: (),
}


def each_ending(*products: dict[str, Any]) -> list[dict[str, Any]]:
    """Points for these products, each of which may have a path that knows only some endings."""
    return combined(products, *each_of(ending=(_USUAL, *_OTHERS)))


def each_spread(*products: dict[str, Any]) -> list[dict[str, Any]]:
    """Points for these products with each shape of bias, and with slopes as a PReLU layer has."""
    endings: list[dict[str, Any]] = [{"spread": spread} for spread in _SPREADS]
    endings.append({"spread": "plane", "ending": ("prelu", True)})
    return combined(products, endings)


def with_ending(
    make: Maker, kind: Any, plain: Example, ending: tuple[str, bool], spread: str | None
) -> Example:
    """The call of a fused kernel, from that of its product."""
    activation, bias = ending
    k = kind(**plain.kernel.attributes, activation=activation, leakyrelu_alpha=0.1)
    product = infer(plain.kernel, plain.specs)[0].shape
    channels = product[1 if k.attributes.get("data_format") == "NCHW" else -1]
    shape = _SPREADS[spread](product) if spread else (channels,)
    extras = (make.floats(*shape) for _ in range(bias + (activation == "prelu")))
    return Example(k, *plain.inputs, *extras)
