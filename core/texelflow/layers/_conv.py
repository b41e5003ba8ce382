"""Convolutions in one to three dimensions."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, Literal

from texelflow._base.dtypes import working_float
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor
from texelflow.kernels.fused import Activation
from texelflow.layers._fields import (
    ActivationLike,
    ConstraintLike,
    Count,
    Counts,
    InitializerLike,
    RegularizerLike,
    per_axis,
    whole,
)
from texelflow.layers._layer import Layer, with_fields
from texelflow.layers._linear import WithBias, WithKernel
from texelflow.layers._registry import register
from texelflow.layers._run import activate, split_activation
from texelflow.layers._spatial import Spatial
from texelflow.layers._symbols import OpenShape


@with_fields
class WithFilters(Layer):
    """A base of its own, since `filters` comes before the window among the arguments."""

    filters: Count


@with_fields
class Windowed(Spatial):
    kernel_size: Counts
    strides: Counts = 1
    padding: Literal["valid", "same", "causal"] = "valid"
    _: KW_ONLY
    dilation_rate: Counts = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.kernel_size, self.strides = self._window, self._steps
        self.dilation_rate = per_axis("dilation_rate", self.dilation_rate, self._rank)
        if self.padding == "causal" and self._rank != 1:
            raise ValueError(
                f"{type(self).__name__}: only Conv1D and its kin take padding='causal'"
            )

    @property
    def _window(self) -> tuple[int, ...]:
        return per_axis("kernel_size", self.kernel_size, self._rank)

    @property
    def _steps(self) -> tuple[int, ...]:
        return per_axis("strides", self.strides, self._rank)

    @property
    def _spans(self) -> list[int]:
        gaps = per_axis("dilation_rate", self.dilation_rate, self._rank)
        return [(size - 1) * gap + 1 for size, gap in zip(self._window, gaps, strict=True)]

    @property
    def _geometry(self) -> dict[str, Any]:
        pad = [(self._spans[0] - 1, 0)] if self.padding == "causal" else self.padding
        gaps = per_axis("dilation_rate", self.dilation_rate, self._rank)
        return {"strides": self._steps, "pad": pad, "dilations": gaps}

    def _slide(self, op: Callable[..., Tensor], *operands: Any, **more: Any) -> Tensor:
        """Apply a convolution of two axes or three. A sequence is an image of one row."""
        geometry = self._geometry
        if self._rank > 1:
            return op(*operands, **geometry, **more)
        pad = geometry.pop("pad")
        geometry = {name: (1, *value) for name, value in geometry.items()}
        x, *kernels = operands
        pad = pad if isinstance(pad, str) else [(0, 0), *pad]
        return op(x[:, None], *(k[None] for k in kernels), pad=pad, **geometry, **more)[:, 0]

    def _product(
        self, x: Tensor, kernel: Any, bias: Any = None, activation: Activation = "linear"
    ) -> Tensor:
        if self._rank < 3:
            return self._slide(ops.conv2d, x, kernel, bias=bias, activation=activation)
        y = self._slide(ops.conv3d, x, kernel)
        return y if bias is None else y + bias


@with_fields
class _Convolution(Windowed, WithBias):
    _: KW_ONLY
    activation: ActivationLike = None

    def _convolve(self, x: Tensor, activation: Activation) -> Tensor:
        """The product, the bias and a fusable activation, on channels-last values."""
        raise NotImplementedError

    def _split_activation(self) -> tuple[Activation, Any]:
        return split_activation(self.activation)

    def _biased(self, y: Tensor) -> Tensor:
        return y if self.bias is None else y + self.bias

    def call(self, inputs: Tensor) -> Tensor:
        fused, rest = self._split_activation()
        x = self._to_channels_last(inputs.astype(working_float(inputs.spec.dtype)))
        y = self._require_cells(x, self._convolve(x, fused))
        return activate(rest, self._from_channels_last(y))


@with_fields
class _Conv(_Convolution, WithKernel, WithFilters):
    _: KW_ONLY
    groups: Count = 1

    def build(self, input_shape: OpenShape) -> None:
        channels = self._channels(input_shape)
        if channels % self.groups or self.filters % self.groups:
            raise ValueError(f"{self.groups} groups must divide the channels and the filters")
        self.kernel = self._weight("kernel", (*self._window, channels // self.groups, self.filters))
        self._add_bias(self.filters)

    def _split_activation(self) -> tuple[Activation, Any]:
        fusable = self._rank < 3 and self.groups == 1
        return split_activation(self.activation) if fusable else ("linear", self.activation)

    def _convolve(self, x: Tensor, activation: Activation) -> Tensor:
        if self.groups > 1:
            parts = ops.split(x, self.groups, -1), ops.split(self.kernel, self.groups, -1)
            return self._biased(ops.concatenate(list(map(self._product, *parts)), -1))
        return self._product(x, self.kernel, self.bias, activation)


@register
class Conv1D(_Conv, rank=1):
    """Convolves sequences. With padding="causal", no output depends on a later step."""


@register
class Conv2D(_Conv, rank=2):
    """Convolves images."""


@register
class Conv3D(_Conv, rank=3):
    """Convolves volumes."""


@with_fields
class _ConvTranspose(_Convolution, WithKernel, WithFilters):
    _: KW_ONLY
    output_padding: Any = None

    _fixed_keys = {"groups": 1}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.padding == "causal":
            raise ValueError(f"{type(self).__name__} takes no padding='causal'")
        if (extra := self.output_padding) is not None:
            extra = extra if isinstance(extra, list | tuple) else (extra,) * self._rank
            self.output_padding = tuple(whole(n, 0) for n in extra)
            if len(extra) != self._rank or any(map(int.__ge__, self.output_padding, self._steps)):
                raise ValueError(f"output_padding {extra} must lie below the strides {self._steps}")

    def build(self, input_shape: OpenShape) -> None:
        shape = (*self._window, self.filters, self._channels(input_shape))
        self.kernel = self._weight("kernel", shape)
        self._add_bias(self.filters)

    def _split_activation(self) -> tuple[Activation, Any]:
        return "linear", self.activation

    def _length(self, axis: int, length: int) -> int:
        span, stride, same = self._spans[axis], self._steps[axis], self.padding == "same"
        if self.output_padding is None:
            return length * stride + (0 if same else max(span - stride, 0))
        return (length - 1) * stride + (span % 2 if same else span) + int(self.output_padding[axis])

    def _convolve(self, x: Tensor, activation: Activation) -> Tensor:
        lengths = map(self._length, range(self._rank), x.shape[1:])
        shape = (len(x), *[1] * (self._rank == 1), *lengths, self.filters)
        transposed = ops.conv3d_transpose if self._rank == 3 else ops.conv2d_transpose
        return self._biased(self._slide(transposed, x, self.kernel, output_shape=shape))


@register
class Conv1DTranspose(_ConvTranspose, rank=1):
    """The transpose of Conv1D: its strides lengthen sequences."""


@register
class Conv2DTranspose(_ConvTranspose, rank=2):
    """The transpose of Conv2D: its strides enlarge images."""


@register
class Conv3DTranspose(_ConvTranspose, rank=3):
    """The transpose of Conv3D: its strides enlarge volumes."""


@with_fields
class _PerChannel(_Convolution):
    _: KW_ONLY
    depth_multiplier: Count = 1
    depthwise_initializer: InitializerLike = "glorot_uniform"
    depthwise_regularizer: RegularizerLike = None
    depthwise_constraint: ConstraintLike = None

    # Keras writes these, though the layer has no weight named kernel.
    _idle_keys = ("kernel_initializer", "kernel_regularizer", "kernel_constraint")
    _fixed_keys = {"groups": 1}

    def _add_depthwise_kernel(self, input_shape: OpenShape) -> int:
        """Returns the number of channels that it gives."""
        shape = (*self._window, self._channels(input_shape), self.depth_multiplier)
        self.depthwise_kernel = self._weight("depthwise_kernel", shape, "depthwise")
        return shape[-2] * shape[-1]


class _Depthwise(_PerChannel):
    def build(self, input_shape: OpenShape) -> None:
        self._add_bias(self._add_depthwise_kernel(input_shape))

    def _convolve(self, x: Tensor, activation: Activation) -> Tensor:
        return self._slide(
            ops.depthwise_conv2d, x, self.depthwise_kernel, bias=self.bias, activation=activation
        )


@register
class DepthwiseConv1D(_Depthwise, rank=1):
    """Convolves each channel of a sequence alone, with `depth_multiplier` filters."""


@register
class DepthwiseConv2D(_Depthwise, rank=2):
    """Convolves each channel of an image alone, with `depth_multiplier` filters."""


@with_fields
class _Separable(_PerChannel, WithFilters):
    _: KW_ONLY
    pointwise_initializer: InitializerLike = "glorot_uniform"
    pointwise_regularizer: RegularizerLike = None
    pointwise_constraint: ConstraintLike = None

    def build(self, input_shape: OpenShape) -> None:
        shape = (*[1] * self._rank, self._add_depthwise_kernel(input_shape), self.filters)
        self.pointwise_kernel = self._weight("pointwise_kernel", shape, "pointwise")
        self._add_bias(self.filters)

    def _convolve(self, x: Tensor, activation: Activation) -> Tensor:
        kernels = self.depthwise_kernel, self.pointwise_kernel
        return self._slide(ops.separable_conv2d, x, *kernels, bias=self.bias, activation=activation)


@register
class SeparableConv1D(_Separable, rank=1):
    """A depthwise convolution of sequences, then a product that mixes the channels."""


@register
class SeparableConv2D(_Separable, rank=2):
    """A depthwise convolution, then a 1 x 1 convolution that mixes the channels."""
