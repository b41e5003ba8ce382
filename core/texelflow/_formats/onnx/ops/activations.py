"""The activations that other ops name in their attributes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from texelflow._formats.onnx.ops import elementwise
from texelflow._formats.onnx.table import cast, chosen, onnx_op
from texelflow._ops import every as ops
from texelflow._ops._arguments import unhalved
from texelflow._runtime.tensor import Tensor

Activation = Callable[[Tensor], Tensor]


@onnx_op("Celu")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    wide = unhalved(x)
    below = ops.expm1(ops.minimum(wide, 0) / alpha) * alpha
    return cast(ops.where(wide > 0, wide, below), x.spec.dtype)


#: Each function, and the defaults of the numbers that it takes after x.
_NAMED: dict[str, tuple[Callable[..., Tensor], tuple[float, ...]]] = {
    "affine": (lambda x, a, b: x * a + b, (1, 0)),
    "celu": (lambda x, a: celu(x, alpha=a), (1,)),
    "clip": (lambda x, a, b: elementwise.clip(x, min=a, max=b), (-float("inf"), float("inf"))),
    "elu": (lambda x, a: elementwise.elu(x, alpha=a), (1,)),
    "hardsigmoid": (lambda x, a, b: elementwise.hard_sigmoid(x, alpha=a, beta=b), (0.2, 0.5)),
    "hardswish": (lambda x: x * elementwise.hard_sigmoid(x, alpha=1 / 6), ()),
    "leakyrelu": (ops.leaky_relu, (0.01,)),
    "parametricsoftplus": (lambda x, a, b: ops.softplus(x * b) * a, (1, 1)),
    "relu": (ops.relu, ()),
    "scaledtanh": (lambda x, a, b: ops.tanh(x * b) * a, (1, 1)),
    "selu": (lambda x, a, b: elementwise.selu(x, alpha=a, gamma=b), (1.67326319, 1.05070102)),
    "sigmoid": (ops.sigmoid, ()),
    "softplus": (ops.softplus, ()),
    "softsign": (lambda x: x / (1 + abs(x)), ()),
    "tanh": (ops.tanh, ()),
    "thresholdedrelu": (lambda x, a: elementwise.thresholded_relu(x, alpha=a), (1,)),
}


@dataclass(frozen=True)
class _Named:
    """Equal to another that computes the same."""

    function: Callable[..., Tensor]
    numbers: tuple[float, ...]

    def __call__(self, x: Tensor) -> Tensor:
        return self.function(x, *self.numbers)


def named(name: str, *sources: Iterator[float]) -> Activation:
    """It takes each number that it needs from its own source, such as the alphas and the betas."""
    function, defaults = chosen("an activation", name.lower(), _NAMED)
    numbers = (next(source, default) for default, source in zip(defaults, sources, strict=False))
    return _Named(function, tuple(numbers))
