"""Activations as layers."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

from texelflow._base.spec import normalize_axes
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor
from texelflow.layers._fields import (
    ActivationLike,
    ConstraintLike,
    InitializerLike,
    RegularizerLike,
)
from texelflow.layers._layer import Elementwise, with_fields
from texelflow.layers._parts import activations
from texelflow.layers._parts.regularizers import L1L2
from texelflow.layers._registry import register
from texelflow.layers._run import activate
from texelflow.layers._symbols import OpenShape, fixed_length


@register
@with_fields
class Activation(Elementwise):
    """Applies a function, or one of `tx.activations` by name."""

    activation: ActivationLike

    def call(self, inputs: Tensor) -> Tensor:
        return activate(self.activation, inputs)


@register
@with_fields
class ReLU(Elementwise):
    """x above `threshold`, up to `max_value`; below, negative_slope * (x - threshold)."""

    max_value: float | None = None
    negative_slope: float = 0.0
    threshold: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.max_value, dict):  # Keras 2.2 wrote numpy numbers this way.
            self.max_value = self.max_value["value"]
        if self.max_value is not None and not self.max_value >= 0:
            raise ValueError(f"ReLU: max_value cannot be negative, got {self.max_value}")

    def call(self, inputs: Tensor) -> Tensor:
        if self.negative_slope or self.threshold:
            below = self.negative_slope * (inputs - self.threshold)
            y = ops.where(inputs <= self.threshold, below, inputs)
        elif self.max_value == 6:
            return ops.relu6(inputs)
        else:
            y = ops.relu(inputs)
        return y if self.max_value is None else ops.minimum(y, self.max_value)


@register
@with_fields
class LeakyReLU(Elementwise):
    """x where it is positive, and alpha * x elsewhere. Keras 3 calls alpha `negative_slope`."""

    alpha: float = 0.3
    _: KW_ONLY
    negative_slope: float | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "negative_slope" or value is not None:
            super().__setattr__("alpha" if name == "negative_slope" else name, value)
            vars(self)["negative_slope"] = self.alpha

    def get_config(self) -> dict[str, Any]:
        return {k: v for k, v in super().get_config().items() if k != "negative_slope"}

    def call(self, inputs: Tensor) -> Tensor:
        return ops.leaky_relu(inputs, self.alpha)


@register
@with_fields
class PReLU(Elementwise):
    """LeakyReLU with a learned slope for each position, or one along each of `shared_axes`."""

    _: KW_ONLY
    alpha_initializer: InitializerLike = "zeros"
    alpha_regularizer: RegularizerLike = None
    alpha_constraint: ConstraintLike = None
    shared_axes: int | Sequence[int] | None = None

    def build(self, input_shape: OpenShape) -> None:
        axes = range(1, len(input_shape))
        shared = normalize_axes(self.shared_axes or (), len(input_shape))
        shape = [1 if axis in shared else fixed_length(input_shape, axis) for axis in axes]
        self.alpha = self._weight("alpha", shape)

    def call(self, inputs: Tensor) -> Tensor:
        return ops.prelu(inputs, self.alpha)


@register
@with_fields
class ELU(Elementwise):
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""

    alpha: float = 1.0

    def call(self, inputs: Tensor) -> Tensor:
        y = ops.elu(inputs)
        return y if self.alpha == 1 else ops.where(inputs > 0, y, self.alpha * y)


@register
@with_fields
class ThresholdedReLU(Elementwise):
    """x where it exceeds `theta`, and 0 elsewhere."""

    theta: float = 1.0

    def call(self, inputs: Tensor) -> Tensor:
        return ops.where(inputs <= self.theta, 0.0, inputs)


@register
@with_fields
class Softmax(Elementwise):
    """Softmax along one axis or several. A mask of the input's own shape leaves values out."""

    axis: int | Sequence[int] = -1

    _file_defaults = {"axis": 1}
    _dialects = ("keras3",)

    def call(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is None or not (self._dialect or mask.ndim == inputs.ndim):
            return self._softmax(inputs)
        y = self._softmax(ops.where(mask, inputs, -1e9))
        return ops.where(mask, y, 0) if self._dialect else y

    def _softmax(self, inputs: Tensor) -> Tensor:
        axes = normalize_axes(self.axis, inputs.ndim)
        if axes == (inputs.ndim - 1,):
            return activate(activations.softmax, inputs)
        return ops.exp(inputs - ops.logsumexp(inputs, axes, keepdims=True))


@register
@with_fields
class ActivityRegularization(Elementwise):
    """Gives its input, and adds l1 * sum(|x|) + l2 * sum(x ** 2) per sample to the loss."""

    l1: float = 0.0
    l2: float = 0.0

    def call(self, inputs: Tensor) -> Tensor:
        self.add_loss(L1L2(self.l1, self.l2)(inputs) / max(len(inputs), 1))
        return inputs
