"""The bias and activation that a fused kernel applies to its product."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar

from texelflow._base.dtypes import FLOATS
from texelflow._base.kernel import Kernel, Trait
from texelflow._base.spec import Spec, broadcast_shapes, same_dtype
from texelflow.kernels.binary import Add, Prelu
from texelflow.kernels.unary import Elu, LeakyRelu, Relu, Relu6, Sigmoid

Activation = Literal["linear", "relu", "relu6", "elu", "leakyrelu", "prelu", "sigmoid"]

_Input = TypeVar("_Input")
_SLOPES = "prelu_activation_weights?"


class Fused(Kernel, abstract=True):
    """A product of two inputs, then an optional bias, then an activation.

    The bias follows the two factors. PReLU's slopes come last, exactly when they are needed.
    """

    traits = Trait.SUMS
    widen = {"bias": "float32", "prelu_activation_weights": "float32"}

    activation: Activation = "linear"
    leakyrelu_alpha: float = 0.2

    @property
    def product(self) -> Kernel:
        """The kernel that multiplies the first two inputs."""
        raise NotImplementedError

    def steps(self, extras: Sequence[_Input]) -> list[tuple[Kernel, Sequence[_Input]]]:
        """The elementwise kernels that follow the product, each with its further input if any."""
        prelu = self.activation == "prelu"
        bias, slopes = (extras[:-1], extras[-1:]) if prelu else (extras, ())
        steps: list[tuple[Kernel, Sequence[_Input]]] = [(Add(), bias)] if bias else []
        if self.activation == "leakyrelu":
            steps.append((LeakyRelu(self.leakyrelu_alpha), ()))
        elif self.activation != "linear":
            kinds = {"relu": Relu, "relu6": Relu6, "elu": Elu, "sigmoid": Sigmoid, "prelu": Prelu}
            steps.append((kinds[self.activation](), slopes))
        return steps

    def input_names(self, count: int) -> list[str]:
        names = super().input_names(count)
        if self.activation == "prelu" and count > 2:
            names[-1] = _SLOPES
        self._require_slopes(_SLOPES in names)
        return names

    def bind(self, named: Mapping[str, _Input | Sequence[_Input]]) -> list[_Input | float]:
        self._require_slopes(_SLOPES.rstrip("?") in named)
        return super().bind(named)

    def _require_slopes(self, given: bool) -> None:
        if given != (self.activation == "prelu"):
            raise ValueError(f"{self.name}: prelu_activation_weights go with activation 'prelu'")

    def _aligned(self, extra: Spec) -> Spec:
        """A bias or slopes, in the shape in which they broadcast against the product."""
        return extra

    def infer(self, a: Spec, b: Spec, *extras: Spec) -> Spec:
        product: Any = self.product.infer(a.require(*FLOATS), b)
        for extra in extras:
            same_dtype(product, extra.require(*FLOATS))
            shape = self._aligned(extra).shape
            if broadcast_shapes(product.shape, shape) != product.shape:
                raise ValueError(f"{extra} does not broadcast to the product, {product}")
        return product  # type: ignore[no-any-return]
