"""Layers that only Keras's files hold, most of them from `keras.applications`."""

from collections.abc import Sequence
from typing import Any

from texelflow._base.spec import Shape
from texelflow._runtime.tensor import Tensor
from texelflow.layers._fields import Count, Rate
from texelflow.layers._layer import Layer, with_fields
from texelflow.layers._noise import Seeded
from texelflow.layers._parts.initializers import Constant
from texelflow.layers._registry import LAYERS


@with_fields
class Pipeline(Layer):
    """Applies layers in turn."""

    layers: Sequence[Layer]

    def _infer(self, inputs: Any, options: Any) -> Any:
        for layer in self.layers:
            inputs = layer._describe(inputs, {})
        return inputs

    def call(self, inputs: Any) -> Any:
        for layer in self.layers:
            inputs = layer(inputs)
        return inputs


@with_fields
class LayerScale(Layer):
    """ConvNeXt's learned factor for each channel."""

    init_values: float
    projection_dim: Count

    def build(self, input_shape: Any) -> None:
        self.gamma = self.add_weight("variable", (self.projection_dim,), Constant(self.init_values))

    def call(self, inputs: Tensor) -> Tensor:
        return inputs * self.gamma


@with_fields
class StochasticDepth(Seeded):
    """ConvNeXt's dropout of whole samples."""

    drop_path_rate: Rate

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        shape: Shape = (len(inputs), *[1] * (inputs.ndim - 1))
        return inputs * self._dropout_factors(shape, self.drop_path_rate) if training else inputs


@with_fields
class CustomScaleLayer(Layer):
    """Inception-ResNet's residual sum."""

    scale: float

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        return inputs[0] + inputs[1] * self.scale


for _layer in (Pipeline, LayerScale, StochasticDepth, CustomScaleLayer):
    if (
        _layer.__name__ not in LAYERS
    ):  # This module is imported late, and a user's class comes first.
        LAYERS.add(_layer)
