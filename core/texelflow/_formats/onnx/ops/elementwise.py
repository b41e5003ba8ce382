"""Arithmetic, comparisons and activations. Those not here run as the functions that define them."""

import functools
from collections.abc import Callable

from texelflow._formats.onnx.table import cast, chosen, on_the_host, onnx_op, plain_ops
from texelflow._ops import every as ops
from texelflow._ops._arguments import unhalved
from texelflow._runtime.tensor import Tensor


def keeping_dtype(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: cast(function(unhalved(x)), x.spec.dtype)


def _variadic(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda first, *others: functools.reduce(function, others, first)


plain_ops(
    Abs=ops.abs,
    Acos=ops.arccos,
    Acosh=ops.arccosh,
    Add=ops.add,
    And=ops.logical_and,
    Asin=ops.arcsin,
    Asinh=ops.arcsinh,
    Atan=ops.arctan,
    Atanh=ops.arctanh,
    BitwiseAnd=ops.bitwise_and,
    BitwiseNot=ops.invert,
    BitwiseOr=ops.bitwise_or,
    BitwiseXor=ops.bitwise_xor,
    Ceil=ops.ceil,
    Cos=ops.cos,
    Cosh=ops.cosh,
    Equal=ops.equal,
    Erf=keeping_dtype(ops.erf),
    Exp=ops.exp,
    Expm1=ops.expm1,
    Floor=ops.floor,
    Greater=ops.greater,
    GreaterOrEqual=ops.greater_equal,
    IsNaN=ops.isnan,
    Less=ops.less,
    LessOrEqual=ops.less_equal,
    Log=ops.log,
    Log1p=ops.log1p,
    Max=_variadic(ops.maximum),
    Min=_variadic(ops.minimum),
    Mul=ops.multiply,
    Neg=ops.negative,
    Not=ops.logical_not,
    Or=ops.logical_or,
    PRelu=lambda x, a: ops.prelu(x, a) if x.spec.kind == "float" else ops.where(x < 0, x * a, x),
    Reciprocal=ops.reciprocal,
    Relu=ops.relu,
    Round=keeping_dtype(ops.round),
    Sigmoid=ops.sigmoid,
    Sign=ops.sign,
    Sin=ops.sin,
    Sinh=ops.sinh,
    Softplus=ops.softplus,
    Sqrt=ops.sqrt,
    Sub=ops.subtract,
    Sum=_variadic(ops.add),
    Tan=ops.tan,
    Tanh=ops.tanh,
    Where=ops.where,
    Xor=ops.logical_xor,
)


@onnx_op("Mean")
def mean(first: Tensor, *others: Tensor) -> Tensor:
    total = functools.reduce(ops.add, map(unhalved, others), unhalved(first))
    return cast(total / (1 + len(others)), first.spec.dtype)


@onnx_op("Div")
def divide(a: Tensor, b: Tensor) -> Tensor:
    """Integers are rounded toward zero."""
    if a.spec.kind != "integer":
        return a / b
    floor = a // b
    if a.dtype.kind == "u":
        return floor
    return ops.where(((a < 0) != (b < 0)) & (b != 0) & (floor * b != a), floor + 1, floor)


@onnx_op("Mod")
def remainder(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    if a.spec.kind == "integer":
        return a - divide(a, b) * b if fmod else a % b
    return ops.copysign(abs(a) % abs(b), a) if fmod else ops.copysign(a % b, b)


@onnx_op("Pow")
def power(x: Tensor, exponent: Tensor) -> Tensor:
    known = on_the_host(exponent)
    if known is not None and known.size == 1 and known.ndim <= x.ndim and known.item() in (2, 3):
        wide = unhalved(x)  # As in layer norms and GELU. A product is cheaper, and exact.
        return cast(wide * wide if known.item() == 2 else wide * wide * wide, x.spec.dtype)
    if x.spec.kind == exponent.spec.kind == "integer":
        return ops.power(x, cast(exponent, x.spec.dtype))
    return cast(ops.power(unhalved(x), unhalved(exponent)), x.spec.dtype)


@onnx_op("BitShift")
def shift(x: Tensor, bits: Tensor, *, direction: str) -> Tensor:
    shifts = {"LEFT": ops.left_shift, "RIGHT": ops.right_shift}
    return chosen("direction", direction, shifts)(x, bits)


@onnx_op("IsInf")
def is_infinite(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return ops.isinf(x) & ops.where(x < 0, bool(detect_negative), bool(detect_positive))


@onnx_op("Clip")
def clip(
    x: Tensor,
    low: Tensor | None = None,
    high: Tensor | None = None,
    *,
    min: float | None = None,
    max: float | None = None,
) -> Tensor:
    def bound(given: Tensor | None, attribute: float | None) -> Tensor | float | None:
        if given is None:
            return attribute
        known = on_the_host(given)
        return given.reshape(()) if known is None or x.spec.kind != "float" else known.item()

    least, most = bound(low, min), bound(high, max)
    if isinstance(least, float) and isinstance(most, float) and not least <= most:
        return ops.minimum(ops.maximum(x, least), most)
    return x if least is most is None else ops.clip(x, least, most)


@onnx_op("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return ops.leaky_relu(x, alpha)


@onnx_op("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return cast(ops.clip(unhalved(x) * alpha + beta, 0.0, 1.0), x.spec.dtype)


@onnx_op("HardSwish")
def hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x, alpha=1 / 6)


@onnx_op("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    """Its function would lose the digits of a small negative x, and the gradient of a large one."""
    return ops.elu(x) if alpha == 1 else ops.where(x < 0, ops.elu(x) * alpha, x)


@onnx_op("Selu")
def selu(
    x: Tensor, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323
) -> Tensor:
    return cast(elu(unhalved(x), alpha=alpha) * gamma, x.spec.dtype)


@onnx_op("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    """Files have it before opset 10, where it has no function."""
    return ops.where(x > alpha, x, 0)


@onnx_op("Shrink")
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    """Its function would cut both numbers to integers, for an integer x."""
    wide = unhalved(x)
    return cast(
        ops.where(wide < -lambd, wide + bias, ops.where(wide > lambd, wide - bias, 0)), x.spec.dtype
    )


@onnx_op("Gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    by_tanh = chosen("approximate", approximate, {"none": False, "tanh": True})
    return ops.gelu(x, approximate=by_tanh)


@onnx_op("GeGLU")
def gated_gelu(gate: Tensor, x: Tensor, *, approximate: str = "none") -> Tensor:
    return cast(gelu(unhalved(gate), approximate=approximate) * unhalved(x), x.spec.dtype)
