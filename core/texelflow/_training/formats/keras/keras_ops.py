"""`keras.ops` by the names of its classes, and with its parameters."""

from collections.abc import Callable, Sequence
from typing import Any

from texelflow._base.dtypes import DTYPES, KEPT_DTYPES, NUMERIC
from texelflow._base.fields import one_of
from texelflow._base.tree import flatten
from texelflow._ops import every as ops
from texelflow._ops._special import erfc
from texelflow._runtime.tensor import Tensor, as_tensor
from texelflow._training.formats.entries import class_stem
from texelflow._transforms.autodiff import stop_gradient
from texelflow.layers._fields import per_axis
from texelflow.layers._operations import OPERATIONS
from texelflow.layers._parts import activations
from texelflow.layers._preprocess import in_proportion
from texelflow.layers._reshape import resized

_EPSILON = 1e-7


def dtype_of(name: Any) -> Any:
    """Narrowed, as a file's layers are."""
    name = "float32" if name == "bfloat16" else name
    return KEPT_DTYPES[DTYPES[name].narrowed] if name in NUMERIC else name


def cast(x: Any, dtype: Any = None) -> Tensor:
    return as_tensor(x) if dtype is None else ops.cast(x, dtype_of(dtype))


def _axes(axis: Any) -> Any:
    return tuple(axis) if isinstance(axis, list) else axis


def reduction(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def reduced(x: Any, axis: Any = None, keepdims: Any = False, dtype: Any = None) -> Tensor:
        return op(cast(x, dtype), axis=_axes(axis), keepdims=bool(keepdims))

    return reduced


def _extreme(op: Callable[..., Tensor], join: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def reduced(x: Tensor, initial: Any = None, **how: Any) -> Tensor:
        y = reduction(op)(x, **how)
        return y if initial is None else join(y, initial)

    return reduced


def _get_item(x: Tensor, key: Any) -> Tensor:
    return x[tuple(key) if isinstance(key, list) else key]


def _broadcast_to(x: Tensor, shape: Sequence[int | None]) -> Tensor:
    own = (1,) * (len(shape) - x.ndim) + x.shape
    return ops.broadcast_to(x, [m if n is None else n for m, n in zip(own, shape, strict=True)])


def _pad(
    x: Tensor, constant_values: Any = None, *, pad_width: Any, mode: Any = "constant"
) -> Tensor:
    return ops.pad(
        x, pad_width, mode, constant_values=0 if constant_values is None else constant_values
    )


def one_hot(
    x: Tensor, num_classes: int, axis: int = -1, dtype: Any = None, sparse: bool = False
) -> Tensor:
    return ops.moveaxis(cast(ops.one_hot(cast(x, "int32"), num_classes), dtype), -1, axis)


def _multi_hot(x: Tensor, **how: Any) -> Tensor:
    return one_hot(x, **how).max(min(x.ndim - 1, 1))


def _normalize(x: Tensor, axis: int = -1, order: int = 2, epsilon: float | None = None) -> Tensor:
    least = _EPSILON if epsilon is None else epsilon
    if order == 2:
        return ops.l2_normalize(x, axis, least * least)
    return x / ops.maximum(ops.norm(x, order, axis, keepdims=True), least)


def _rms_norm(x: Tensor, scale: Any = None, axis: Any = -1, epsilon: float | None = None) -> Tensor:
    y = x * ops.rsqrt(ops.square(x).mean(_axes(axis), keepdims=True) + (epsilon or _EPSILON))
    return y if scale is None else y * scale


def _layer_norm(
    x: Tensor,
    gamma: Any = None,
    beta: Any = None,
    axis: Any = -1,
    epsilon: Any = None,
    rms_scaling: bool = False,
) -> Tensor:
    one_of([False], rms_scaling, "rms_scaling")
    return ops.layer_norm(x, gamma, beta, axis=_axes(axis), epsilon=epsilon or _EPSILON)


def _relu(
    x: Tensor, negative_slope: float = 0, max_value: Any = None, threshold: float = 0
) -> Tensor:
    above = x if max_value is None else ops.minimum(x, max_value)
    return ops.where(x > threshold, above, (x - threshold) * negative_slope)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Any = None,
    mask: Any = None,
    scale: float | None = None,
    is_causal: bool = False,
    flash_attention: Any = None,
    attn_logits_soft_cap: None = None,
) -> Tensor:
    one_of([True], bias is None and attn_logits_soft_cap is None, "being without a bias and a cap")
    q, k, v = (ops.swapaxes(x, 1, 2) for x in (query, key, value))
    allowed = None if mask is None else cast(mask, "bool")
    return ops.swapaxes(ops.attention(q, k, v, mask=allowed, causal=is_causal, scale=scale), 1, 2)


def on_images(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Gives a function of channels-last batches the keyword `data_format`."""

    def applied(x: Tensor, *args: Any, data_format: str | None = None, **how: Any) -> Tensor:
        if data_format not in ("channels_first", "NCHW"):
            return function(x, *args, **how)
        return ops.moveaxis(function(ops.moveaxis(x, 1, -1), *args, **how), -1, 1)

    return applied


def resize(
    x: Tensor,
    size: Sequence[int],
    interpolation: Any = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    **filling: Any,
) -> Tensor:
    one_of(["bilinear", "nearest"], interpolation, "the interpolation")
    one_of([False], antialias or pad_to_aspect_ratio, "each of antialias and pad_to_aspect_ratio")
    x = in_proportion(x, *size) if crop_to_aspect_ratio else x
    return resized(x, size, interpolation, half_pixel_centers=True)


def _patches(
    x: Tensor, size: Any, strides: Any = None, dilation_rate: Any = 1, padding: Any = "valid"
) -> Tensor:
    rows, columns = per_axis("size", size, 2)
    depth = rows * columns * x.shape[-1]
    picks = ops.eye(depth).reshape(rows, columns, x.shape[-1], depth)
    return ops.conv2d(x, picks, strides or size, padding, dilations=dilation_rate)


def _pool(flat: Callable[..., Tensor], deep: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def pooled(x: Tensor, pool_size: Any, strides: Any = None, padding: str = "valid") -> Tensor:
        if x.ndim > 3:
            return (flat if x.ndim == 4 else deep)(x, pool_size, strides, padding)
        size, step = (flatten(n)[0][0] for n in (pool_size, strides or pool_size))
        return flat(x[:, None], (1, size), (1, step), padding)[:, 0]

    return on_images(pooled)


# These take what our op of the same name takes.
_ALIKE = """
    Add Subtract Multiply Divide DivideNoNan FloorDivide Mod Power Maximum Minimum Hypot Negative
    Abs Sign Reciprocal Floor Ceil Trunc Round Square Sqrt Rsqrt Exp Exp2 Expm1 Log Log2 Log10 Log1p
    Logaddexp Erf Sin Cos Tan Sinh Cosh Tanh Arcsin Arccos Arctan Arctan2 Arcsinh Arccosh Arctanh
    Deg2rad Rad2deg NanToNum Equal NotEqual Less LessEqual Greater GreaterEqual Isnan Isinf Isfinite
    LogicalAnd LogicalOr LogicalXor LogicalNot BitwiseAnd BitwiseOr BitwiseXor Copy
    Relu Relu6 Selu Silu Sigmoid LogSigmoid Softplus Softmax LogSoftmax
    ExpandDims Squeeze Transpose Moveaxis Swapaxes Flip Roll Repeat Split ArraySplit Ravel Rot90
    Concatenate Stack Hstack Append Take TakeAlongAxis Sort Argsort Diff Tril Triu Diagonal Trace
    Matmul Dot Tensordot Outer
"""
_ACTIVATIONS = """
    Softsign Mish HardSilu HardTanh HardShrink SoftShrink TanhShrink Celu Glu Squareplus
    SparsePlus SparseSigmoid Sparsemax
"""
_REDUCTIONS = "Sum Prod Mean Median Std Var All Any Argmax Argmin Logsumexp CountNonzero"

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(ops, class_stem(name)) for name in _ALIKE.split()},
    **{name: getattr(activations, class_stem(name)) for name in _ACTIVATIONS.split()},
    **{name: reduction(getattr(ops, class_stem(name))) for name in _REDUCTIONS.split()},
    **dict.fromkeys(("Max", "Amax"), _extreme(ops.max, ops.maximum)),
    **dict.fromkeys(("Min", "Amin"), _extreme(ops.min, ops.minimum)),
    **dict.fromkeys(("Cast", "Array"), cast),
    "constant": lambda value, _: as_tensor(value),
    "ConvertToTensor": lambda x, dtype=None, sparse=None, ragged=None: cast(x, dtype),
    "StopGradient": stop_gradient,
    "Absolute": ops.abs,
    "TrueDivide": ops.divide,
    "Erfc": erfc,
    "Clip": lambda x, x_min, x_max: ops.clip(x, x_min, x_max),
    "Where": lambda condition, x1, x2: ops.where(cast(condition, "bool"), x1, x2),
    "Average": lambda x, weights=None, axis=None: ops.average(x, _axes(axis), weights),
    "Cumsum": lambda x, axis=None, dtype=None: ops.cumsum(cast(x, dtype), axis),
    "Cumprod": lambda x, axis=None, dtype=None: ops.cumprod(cast(x, dtype), axis),
    "Norm": lambda x, ord=None, axis=None, keepdims=False: ops.norm(
        x, ord, _axes(axis), keepdims=keepdims
    ),
    "Moments": lambda x, axes, keepdims=False, **_: ops.moments(x, _axes(axes), keepdims=keepdims),
    "TopK": lambda x, k, **_: tuple(ops.topk(x, k)),
    "Einsum": lambda *operands, subscripts: ops.einsum(subscripts, *operands),
    "OnesLike": lambda x, dtype=None: cast(ops.ones_like(x), dtype),
    "ZerosLike": lambda x, dtype=None: cast(ops.zeros_like(x), dtype),
    "FullLike": lambda x, fill_value, dtype=None: ops.full_like(cast(x, dtype), fill_value),
    "GetItem": _get_item,
    "Slice": lambda x, start_indices, shape: ops.slice(x, start_indices, shape),
    "Reshape": lambda x, newshape: ops.reshape(x, newshape),
    "BroadcastTo": _broadcast_to,
    "Tile": lambda x, repeats: ops.tile(x, repeats),
    "Unstack": lambda x, num=None, axis=0: ops.unstack(x, axis),
    "Pad": _pad,
    "OneHot": one_hot,
    "MultiHot": _multi_hot,
    "ReLU": _relu,
    "LeakyRelu": lambda x, negative_slope=0.2: ops.leaky_relu(x, negative_slope),
    "Elu": lambda x, alpha=1.0: ops.where(x > 0, x, ops.elu(x) * alpha),
    "Gelu": lambda x, approximate=True: ops.gelu(x, approximate=approximate),
    "HardSigmoid": activations.hard_sigmoid_keras3,
    "Threshold": lambda x, threshold, default_value: ops.where(x > threshold, x, default_value),
    "Normalize": _normalize,
    "RMSNorm": _rms_norm,
    "LayerNorm": _layer_norm,
    "DotProductAttention": _attention,
    "MaxPool": _pool(ops.max_pool, ops.max_pool3d),
    "AveragePool": _pool(ops.avg_pool, ops.avg_pool3d),
    "ExtractPatches": on_images(_patches),
    "Resize": on_images(resize),
    "RGBToGrayscale": on_images(lambda x: (x * [0.2989, 0.587, 0.114]).sum(-1, keepdims=True)),
    "DepthToSpace": lambda x, block_size, data_format="channels_last": ops.depth_to_space(
        x, block_size, data_format="NCHW" if data_format == "channels_first" else "NHWC"
    ),
}

OPERATIONS.update({f"keras.{name}": function for name, function in _FUNCTIONS.items()})
