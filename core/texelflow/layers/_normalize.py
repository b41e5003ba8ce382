"""Layers that bring values to zero mean and unit variance."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

from texelflow._base.spec import Shape, normalize_axes
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow._runtime.variable import Variable
from texelflow.layers._fields import ConstraintLike, InitializerLike, RegularizerLike
from texelflow.layers._layer import Elementwise, ranks, register, with_fields
from texelflow.layers._symbols import OpenShape, fixed_length


@with_fields
class _Normalization(Elementwise):
    axis: int | Sequence[int] = -1
    _: KW_ONLY
    epsilon: float = 1e-3
    center: bool = True
    scale: bool = True
    beta_initializer: InitializerLike = "zeros"
    gamma_initializer: InitializerLike = "ones"
    beta_regularizer: RegularizerLike = None
    gamma_regularizer: RegularizerLike = None
    beta_constraint: ConstraintLike = None
    gamma_constraint: ConstraintLike = None

    _ranks = ranks(2)

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.axis, Sequence) and len(self.axis) == 1:
            [self.axis] = self.axis

    def _axes(self, ndim: int) -> Shape:
        return normalize_axes(self.axis, ndim)

    def _weight_shape(self, input_shape: OpenShape) -> Shape:
        return tuple(fixed_length(input_shape, axis) for axis in self._axes(len(input_shape)))

    def build(self, input_shape: OpenShape) -> None:
        shape = self._weight_shape(input_shape)
        self.gamma = self._weight("gamma", shape) if self.scale else None
        self.beta = self._weight("beta", shape) if self.center else None

    def _aligned(self, weight: Variable | Tensor, x: Tensor) -> Tensor:
        """In a shape that broadcasts along the axes of x that it does not have."""
        axes = self._axes(x.ndim)
        return weight.reshape([x.shape[i] if i in axes else 1 for i in range(axes[0], x.ndim)])

    def _normalized(self, x: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        offset: TensorLike = 0.0 if self.beta is None else self._aligned(self.beta, x)
        scale: TensorLike = 1.0 if self.gamma is None else self._aligned(self.gamma, x)
        return ops.batch_norm(x, mean, variance, offset, scale, self.epsilon)


@register
@with_fields
class BatchNormalization(_Normalization):
    """Normalises each feature along `axis` by the batch's statistics while it is trained.

    Otherwise, and whenever it is frozen, it uses their moving averages.
    """

    _: KW_ONLY
    momentum: float = 0.99
    moving_mean_initializer: InitializerLike = "zeros"
    moving_variance_initializer: InitializerLike = "ones"

    _idle_keys = ("fused", "synchronized", "renorm_momentum", "renorm_clipping")
    _fixed_keys = {"renorm": False}

    def _weight_shape(self, input_shape: OpenShape) -> Shape:
        axes, lengths = self._axes(len(input_shape)), iter(super()._weight_shape(input_shape))
        if len(axes) == 1:
            return tuple(lengths)
        return tuple(next(lengths) if i in axes else 1 for i in range(len(input_shape)))

    def build(self, input_shape: OpenShape) -> None:
        super().build(input_shape)
        shape = self._weight_shape(input_shape)
        self.moving_mean = self._weight("moving_mean", shape, trainable=False)
        self.moving_variance = self._weight("moving_variance", shape, trainable=False)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        averages = self.moving_mean, self.moving_variance
        if not (training and self.trainable):
            return self._normalized(inputs, *(self._aligned(w, inputs) for w in averages))
        others = tuple(i for i in range(inputs.ndim) if i not in self._axes(inputs.ndim))
        statistics = ops.moments(inputs, others)
        for average, value in zip(averages, statistics, strict=True):
            average.assign(ops.moving_average(average, value.reshape(average.shape), self.momentum))
        return self._normalized(inputs, *(self._aligned(s, inputs) for s in statistics))


@register
class LayerNormalization(_Normalization):
    """Normalises each example by its own statistics along `axis`, which may list several."""

    def call(self, inputs: Tensor) -> Tensor:
        return self._normalized(
            inputs, *ops.moments(inputs, self._axes(inputs.ndim), keepdims=True)
        )
