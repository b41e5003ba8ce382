import math
from collections.abc import Callable
from typing import Any

from texelflow._dispatch import apply
from texelflow._kernel import Kernel
from texelflow._ops import every as ops
from texelflow._tape import GRADIENTS, Pullback
from texelflow._tensor import Tensor
from texelflow.kernels import unary as kernels
from texelflow.kernels.binary import EluGrad
from texelflow.kernels.unary import Selu

#: From the kernel, the cotangent and one kept tensor to the input's cotangent.
Rule = Callable[[Any, Tensor, Tensor], Tensor]

_FROM_INPUT: dict[type[Kernel], Rule] = {
    kernels.Abs: lambda k, dy, x: dy * apply(kernels.Sign(), x),
    kernels.Square: lambda k, dy, x: dy * (2 * x),
    kernels.Log: lambda k, dy, x: dy / x,
    kernels.Log1p: lambda k, dy, x: dy / (1 + x),
    kernels.Expm1: lambda k, dy, x: dy * ops.exp(x),
    kernels.Sin: lambda k, dy, x: dy * ops.cos(x),
    kernels.Cos: lambda k, dy, x: -dy * ops.sin(x),
    kernels.Asin: lambda k, dy, x: dy * ops.rsqrt((1 - x) * (1 + x)),
    kernels.Acos: lambda k, dy, x: -dy * ops.rsqrt((1 - x) * (1 + x)),
    kernels.Atan: lambda k, dy, x: dy / (1 + x * x),
    kernels.Sinh: lambda k, dy, x: dy * ops.cosh(x),
    kernels.Cosh: lambda k, dy, x: dy * ops.sinh(x),
    kernels.Asinh: lambda k, dy, x: dy * ops.rsqrt(x * x + 1),
    kernels.Acosh: lambda k, dy, x: dy * ops.rsqrt(x - 1) * ops.rsqrt(x + 1),
    kernels.Atanh: lambda k, dy, x: dy / ((1 - x) * (1 + x)),
    kernels.Erf: lambda k, dy, x: dy * (2 / math.sqrt(math.pi)) * ops.exp(-(x * x)),
    kernels.Softplus: lambda k, dy, x: dy * ops.sigmoid(x),
    kernels.LeakyRelu: lambda k, dy, x: ops.where(x > 0, dy, dy * k.alpha),
    kernels.ClipByValue: lambda k, dy, x: ops.where(
        (x >= k.clip_value_min) & (x <= k.clip_value_max), dy, 0
    ),
}

# The next kernel often keeps the output anyway, so these let the input go.
_FROM_OUTPUT: dict[type[Kernel], Rule] = {
    kernels.Reciprocal: lambda k, dy, y: -dy * y * y,
    kernels.Sqrt: lambda k, dy, y: dy / (2 * y),
    kernels.Rsqrt: lambda k, dy, y: dy * -0.5 * y * y * y,
    kernels.Exp: lambda k, dy, y: dy * y,
    kernels.Tan: lambda k, dy, y: dy * (1 + y * y),
    kernels.Tanh: lambda k, dy, y: dy * (1 - y * y),
    kernels.Sigmoid: lambda k, dy, y: dy * y * (1 - y),
    kernels.Relu: lambda k, dy, y: ops.where(y > 0, dy, 0),
    kernels.Relu6: lambda k, dy, y: ops.where((y > 0) & (y < 6), dy, 0),
    kernels.Elu: lambda k, dy, y: apply(EluGrad(), dy, y),
    Selu: lambda k, dy, y: dy * ops.where(y > 0, Selu.SCALE, y + Selu.SCALE * Selu.ALPHA),
}


@GRADIENTS.register(*_FROM_INPUT)
def from_input(k: Kernel, y: Tensor, x: Tensor) -> Pullback:
    return lambda dy: _FROM_INPUT[type(k)](k, dy, x)


@GRADIENTS.register(*_FROM_OUTPUT)
def from_output(k: Kernel, y: Tensor, x: Tensor) -> Pullback:
    return lambda dy: _FROM_OUTPUT[type(k)](k, dy, y)


@GRADIENTS.register(kernels.Neg)
def negative(k: kernels.Neg, y: Tensor, x: Tensor) -> Pullback:
    return ops.negative


# A cast that reaches a rule has an integer or bool on one side.
@GRADIENTS.register(kernels.Ceil, kernels.Floor, kernels.Round, kernels.Sign, kernels.Step)
@GRADIENTS.register(kernels.Cast, kernels.Predicate)
def flat(k: Kernel, y: Tensor, x: Tensor) -> None:
    return None
