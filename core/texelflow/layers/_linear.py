"""Layers that multiply by a matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from texelflow._ops import every as ops
from texelflow._spec import Shape
from texelflow._tensor import Tensor
from texelflow.layers._layer import Layer, register


def _glorot_uniform(shape: Shape) -> Any:
    limit = (6 / sum(shape)) ** 0.5
    return np.random.default_rng().uniform(-limit, limit, shape)


@register
@dataclass(eq=False, repr=False)
class Dense(Layer):
    """activation(x @ kernel + bias), along the last axis."""

    units: int
    activation: Callable[[Tensor], Tensor] | None = None
    use_bias: bool = True

    def build(self, input_shape: Any) -> None:
        self.kernel = self.add_weight("kernel", (input_shape[-1], self.units), _glorot_uniform)
        self.bias = self.add_weight("bias", (self.units,), np.zeros) if self.use_bias else None

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        y = ops.matmul(inputs, self.kernel, bias=self.bias)
        return self.activation(y) if self.activation else y
