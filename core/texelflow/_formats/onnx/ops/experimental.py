"""Ops that ONNX withdrew at opset 10. Files converted from Caffe and Core ML still have them."""

from collections.abc import Sequence

from texelflow._formats.onnx.ops.activations import named
from texelflow._formats.onnx.ops.shape import sliced
from texelflow._formats.onnx.table import Ints, along, onnx_op
from texelflow._runtime.tensor import Tensor, from_host

onnx_op("DynamicSlice")(sliced)


@onnx_op("Affine")
def affine(x: Tensor, *, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return x * alpha + beta


@onnx_op("ParametricSoftplus")
def parametric_softplus(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return named("ParametricSoftplus", iter([alpha]), iter([beta]))(x)


@onnx_op("ScaledTanh")
def scaled_tanh(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return named("ScaledTanh", iter([alpha]), iter([beta]))(x)


@onnx_op("ImageScaler")
def scaled_image(x: Tensor, *, bias: Sequence[float] = (0.0,), scale: float = 1.0) -> Tensor:
    return x * scale + along(from_host(bias, x.spec.dtype), 1, x.ndim)


@onnx_op("Crop")
def crop(x: Tensor, *, border: Ints, scale: Ints = ()) -> Tensor:
    """`scale` is the height and width to keep, in place of the bottom and right borders."""
    (left, top, right, bottom), (*_, height, width) = border, x.spec.require(ndim=4).shape
    rows, columns = scale or (height - top - bottom, width - left - right)
    if min(*border, rows, columns, height - top - rows, width - left - columns) < 0:
        raise ValueError(f"the border {list(border)} and scale {list(scale)} do not fit {x.spec}")
    return x[:, :, top : top + rows, left : left + columns]
