"""Layers that bring values to zero mean and unit variance."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

from texelflow._base.spec import Shape, normalize_axes
from texelflow._ops import every as ops
from texelflow._ops._arguments import promoted
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow._runtime.variable import Variable
from texelflow.layers._fields import ConstraintLike, InitializerLike, RegularizerLike, whole
from texelflow.layers._layer import Elementwise, Layer, ranks, with_fields
from texelflow.layers._registry import register
from texelflow.layers._symbols import OpenShape, fixed_length


@with_fields
class _AlongAxes(Elementwise):
    axis: int | Sequence[int] = -1

    def _axes(self, ndim: int) -> Shape:
        return normalize_axes(self.axis, ndim)

    def _weight_shape(self, input_shape: OpenShape) -> Shape:
        return tuple(fixed_length(input_shape, axis) for axis in self._axes(len(input_shape)))

    def _aligned(self, weight: Variable | Tensor, x: Tensor) -> Tensor:
        """In a shape that broadcasts along the axes of x that it does not have."""
        axes = self._axes(x.ndim)
        return weight.reshape([x.shape[i] if i in axes else 1 for i in range(axes[0], x.ndim)])


@with_fields
class _Normalization(_AlongAxes):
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

    def build(self, input_shape: OpenShape) -> None:
        shape = self._weight_shape(input_shape)
        self.gamma = self._weight("gamma", shape) if self.scale else None
        self.beta = self._weight("beta", shape) if self.center else None

    def _scale_and_offset(self, x: Tensor) -> list[TensorLike | None]:
        return [None if w is None else self._aligned(w, x) for w in (self.gamma, self.beta)]

    def _widened(self, x: Tensor) -> Tensor:
        """With at least the precision of the weights."""
        return promoted(x, *(w for w in (self.gamma, self.beta) if w is not None))[0]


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
    _dialects = ("keras3",)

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

    def _normalized(self, x: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        scale, offset = self._scale_and_offset(x)
        offset, scale = 0.0 if offset is None else offset, 1.0 if scale is None else scale
        return ops.batch_norm(x, mean, variance, offset, scale, self.epsilon)

    def _moments(self, x: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        others = tuple(i for i in range(x.ndim) if i not in self._axes(x.ndim))
        if mask is None or not self._dialect:
            return ops.moments(x, others)
        real = ops.broadcast_to(ops.expand_dims(mask, -1), x.shape)
        count = ops.maximum(real.sum(others), 1)
        mean = ops.where(real, x, 0).sum(others) / count
        return mean, ops.square(ops.where(real, x - self._aligned(mean, x), 0)).sum(others) / count

    def call(self, inputs: Tensor, training: bool = False, mask: Tensor | None = None) -> Tensor:
        averages = self.moving_mean, self.moving_variance
        if not (training and self.trainable):
            return self._normalized(inputs, *(self._aligned(w, inputs) for w in averages))
        statistics = self._moments(inputs, mask)
        for average, value in zip(averages, statistics, strict=True):
            average.assign(ops.moving_average(average, value.reshape(average.shape), self.momentum))
        return self._normalized(inputs, *(self._aligned(s, inputs) for s in statistics))


@register
@with_fields
class LayerNormalization(_Normalization):
    """Normalises each example by its own statistics along `axis`, which may list several.

    With `rms_scaling` it only divides by the standard deviation, and has no beta.
    """

    _: KW_ONLY
    rms_scaling: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rms_scaling:
            self.scale, self.center = True, False

    def call(self, inputs: Tensor) -> Tensor:
        x, axes = self._widened(inputs), self._axes(inputs.ndim)
        scale, offset = self._scale_and_offset(x)
        if self.rms_scaling:
            return x * ops.rsqrt(x.var(axes, keepdims=True) + self.epsilon) * scale
        return ops.layer_norm(x, scale, offset, axis=axes, epsilon=self.epsilon)


@with_fields
class _WithGroups(Layer):
    """A base of its own, since `groups` comes before `axis` among the arguments."""

    groups: int = 32


@register
@with_fields
class GroupNormalization(_Normalization, _WithGroups):
    """Normalises each group of channels of each example. With groups=-1, each channel is one."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.groups != -1:
            whole(self.groups)
        if isinstance(self.axis, Sequence):
            raise ValueError(f"GroupNormalization takes one axis, got {self.axis}")

    def build(self, input_shape: OpenShape) -> None:
        [channels] = self._weight_shape(input_shape)
        if channels % self.groups:
            raise ValueError(f"{self.groups} groups must divide the {channels} channels")
        super().build(input_shape)

    def call(self, inputs: Tensor) -> Tensor:
        x, [axis] = self._widened(inputs), self._axes(inputs.ndim)
        groups = x.shape[axis] if self.groups == -1 else self.groups
        grouped = x.reshape(*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :])
        within = tuple(i for i in range(1, grouped.ndim) if i != axis)
        y = ops.layer_norm(grouped, axis=within, epsilon=self.epsilon).reshape(x.shape)
        scale, offset = self._scale_and_offset(x)
        y = y if scale is None else y * scale
        return y if offset is None else y + offset


@register
@with_fields
class RMSNormalization(_AlongAxes):
    """x * scale / sqrt(mean(x ** 2) + epsilon), along `axis`. As in Keras, a mask ends here."""

    epsilon: float = 1e-6

    supports_masking = False

    def build(self, input_shape: OpenShape) -> None:
        self.scale = self.add_weight("scale", self._weight_shape(input_shape), "ones")

    def call(self, inputs: Tensor) -> Tensor:
        x, _ = promoted(inputs, self.scale)
        square = ops.square(x).mean(self._axes(x.ndim), keepdims=True)
        return x * ops.rsqrt(square + self.epsilon) * self._aligned(self.scale, x)


@register
class UnitNormalization(_AlongAxes):
    """Gives the vectors along `axis` a length of 1. Zeros stay zeros."""

    def call(self, inputs: Tensor) -> Tensor:
        return ops.l2_normalize(inputs, self._axes(inputs.ndim), 1e-24)
