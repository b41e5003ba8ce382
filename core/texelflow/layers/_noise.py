"""Layers that add noise while they are trained, and do nothing otherwise."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY

from texelflow._base.spec import Shape, Spec, broadcast_shapes
from texelflow._ops import every as ops
from texelflow._ops._seeds import seed_tensor
from texelflow._ops.random import _normal, _uniform
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.trace import fresh
from texelflow.layers._fields import Rate
from texelflow.layers._layer import Elementwise, Layer, with_fields
from texelflow.layers._registry import register
from texelflow.layers._spatial import Spatial

# What SELU gives for very negative inputs.
_SELU_FLOOR = -1.7580993408473766


@with_fields
class Seeded(Layer):
    """Draws anew on each call. A seed fixes the series of draws; without, `tx.set_seed` does."""

    _: KW_ONLY
    seed: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._draws = 0

    def _next_key(self) -> Tensor:
        self._draws += 1
        return seed_tensor((self.seed or 0) + (self._draws << 32))

    def _key(self) -> Tensor:
        return (
            seed_tensor(None) if self.seed is None else fresh(self._next_key, Spec((2,), "int32"))
        )

    def _uniform(self, shape: Shape) -> Tensor:
        return _uniform(shape, self._key())

    def _normal(self, shape: Shape) -> Tensor:
        return _normal(shape, self._key())

    def _dropout_factors(self, shape: Shape, rate: float) -> Tensor:
        return ops.where(self._uniform(shape) >= rate, 1 / (1 - rate), 0.0)


@register
@with_fields
class Dropout(Seeded, Elementwise):
    """Zeroes a share `rate` of the values, and scales the others up to keep the mean.

    Values share their fate along axes where `noise_shape` is 1.
    """

    rate: Rate
    noise_shape: Sequence[int | None] | None = None

    def _kept(self, shape: Shape) -> Tensor:
        given = self.noise_shape or shape
        lengths = zip(given[::-1], shape[::-1], strict=False)
        noise = tuple(own if n is None else n for n, own in lengths)[::-1]
        if len(given) > len(shape) or broadcast_shapes(noise, shape) != shape:
            raise ValueError(f"noise_shape {list(given)} does not broadcast to {list(shape)}")
        return self._uniform(noise) >= self.rate

    def _drop(self, x: Tensor, kept: Tensor) -> Tensor:
        return ops.where(kept, x * (1 / (1 - self.rate)), 0.0)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        return self._drop(inputs, self._kept(inputs.shape)) if training and self.rate else inputs


@with_fields
class _SpatialDropout(Spatial, Dropout):
    call = Dropout.call

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.noise_shape, str):
            raise TypeError(f"{type(self).__name__} takes data_format by keyword")

    def _kept(self, shape: Shape) -> Tensor:
        cells = (1,) * self._rank
        noise = (*shape[:2], *cells) if self._channels_first else (shape[0], *cells, shape[-1])
        return self._uniform(noise) >= self.rate


@register
class SpatialDropout1D(_SpatialDropout, rank=1):
    """Dropout that zeroes whole channels of a sequence."""


@register
class SpatialDropout2D(_SpatialDropout, rank=2):
    """Dropout that zeroes whole channels of an image."""


@register
class SpatialDropout3D(_SpatialDropout, rank=3):
    """Dropout that zeroes whole channels of a volume."""


@register
class AlphaDropout(Dropout):
    """Dropout for SELU networks, which keeps a mean of 0 and a variance of 1."""

    def _drop(self, x: Tensor, kept: Tensor) -> Tensor:
        scale = 1 / math.sqrt((1 - self.rate) * (1 + self.rate * _SELU_FLOOR**2))
        return (ops.where(kept, x, _SELU_FLOOR) - self.rate * _SELU_FLOOR) * scale


@register
@with_fields
class GaussianDropout(Seeded, Elementwise):
    """Multiplies by normal noise of mean 1, and of the variance that Dropout(rate) has."""

    rate: Rate

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        stddev = math.sqrt(self.rate / (1 - self.rate))
        return inputs * (1 + stddev * self._normal(inputs.shape)) if training else inputs


@register
@with_fields
class GaussianNoise(Seeded, Elementwise):
    """Adds normal noise of mean 0."""

    stddev: float

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        return inputs + self.stddev * self._normal(inputs.shape) if training else inputs
