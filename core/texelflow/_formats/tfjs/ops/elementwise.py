import functools

from texelflow._formats.tfjs.table import graph_op, plain_ops
from texelflow._graphs.nodes import Node
from texelflow._ops import every as ops
from texelflow._ops._special import erfc
from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor
from texelflow.kernels.unary import Sign

plain_ops(Abs=ops.abs, Neg=ops.negative)
plain_ops(Sign=lambda x: apply(Sign(), x))  # As in TensorFlow.js, 0 for NaN.
plain_ops(Ceil=ops.ceil, Floor=ops.floor, Round=lambda x: ops.round(x))
plain_ops(Square=ops.square, Sqrt=ops.sqrt, Rsqrt=ops.rsqrt, Erf=ops.erf, Erfc=erfc)
plain_ops(Exp=ops.exp, Expm1=ops.expm1, Log=ops.log, Log1p=ops.log1p)
plain_ops(Sin=ops.sin, Cos=ops.cos, Tan=ops.tan, Sinh=ops.sinh, Cosh=ops.cosh, Tanh=ops.tanh)
plain_ops(Asin=ops.arcsin, Acos=ops.arccos, Atan=ops.arctan, Atan2=ops.arctan2)
plain_ops(Asinh=ops.arcsinh, Acosh=ops.arccosh, Atanh=ops.arctanh)
plain_ops(Relu=ops.relu, Relu6=ops.relu6, Prelu=ops.prelu, Elu=ops.elu, Selu=ops.selu)
plain_ops(Sigmoid=ops.sigmoid, Softplus=ops.softplus)
plain_ops(IsNan=ops.isnan, IsInf=ops.isinf, IsFinite=ops.isfinite)
plain_ops(Complex=ops.complex, ComplexAbs=ops.abs, Real=ops.real, Imag=ops.imag)

plain_ops(Add=ops.add, AddV2=ops.add, Sub=ops.subtract, Mul=ops.multiply, Pow=ops.power)
plain_ops(FloorDiv=ops.floor_divide, FloorMod=ops.mod, Mod=ops.mod)
plain_ops(Maximum=ops.maximum, Minimum=ops.minimum, SquaredDifference=ops.squared_difference)

plain_ops(Equal=ops.equal, NotEqual=ops.not_equal, Less=ops.less, LessEqual=ops.less_equal)
plain_ops(Greater=ops.greater, GreaterEqual=ops.greater_equal, SelectV2=ops.where)
plain_ops(LogicalAnd=ops.logical_and, LogicalOr=ops.logical_or, LogicalNot=ops.logical_not)
plain_ops(BitwiseAnd=ops.bitwise_and)


@graph_op("AddN")
def add_n(node: Node, first: Tensor, *others: Tensor) -> Tensor:
    # Graph optimizers also write AddN for terms that only broadcast to one shape.
    return functools.reduce(ops.add, others, first)


@graph_op("Div", "RealDiv")
def divide(node: Node, a: Tensor, b: Tensor) -> Tensor:
    whole = a.spec.kind == b.spec.kind == "integer"
    return ops.floor_divide(a, b) if whole else ops.divide(a, b)


@graph_op("DivNoNan")
def divide_no_nan(node: Node, a: Tensor, b: Tensor) -> Tensor:
    if a.spec.kind == b.spec.kind == "integer":
        return ops.where(ops.equal(b, 0), 0, ops.floor_divide(a, b))
    return ops.divide_no_nan(a, b)


@graph_op("Reciprocal")
def reciprocal(node: Node, x: Tensor) -> Tensor:
    if x.spec.kind == "integer":  # Rounded toward zero.
        return ops.where(ops.equal(ops.abs(x), 1), x, 0)
    return ops.reciprocal(x)


def along_channels(node: Node, vector: Tensor, x: Tensor) -> Tensor:
    """A value for each channel, shaped to broadcast against x."""
    if vector.ndim == 1 and node.attrs.get("data_format", "").upper().startswith("NC"):
        return ops.reshape(vector, [-1, *[1] * (x.ndim - 2)])
    return vector


@graph_op("BiasAdd")
def bias_add(node: Node, x: Tensor, bias: Tensor) -> Tensor:
    return ops.add(x, along_channels(node, bias, x))


@graph_op("LeakyRelu")
def leaky_relu(node: Node, x: Tensor) -> Tensor:
    return ops.leaky_relu(x, node.attrs.get("alpha", 0.2))


@graph_op("ClipByValue")
def clip(node: Node, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return ops.maximum(ops.minimum(x, high), low)


@graph_op("Select")
def select(node: Node, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    if condition.ndim == 1 and a.ndim > 1 and condition.shape[0] == a.shape[0]:  # It picks rows.
        condition = ops.reshape(condition, [a.shape[0], *[1] * (a.ndim - 1)])
    return ops.where(condition, a, b)


@graph_op("Cast")
def cast(node: Node, x: Tensor) -> Tensor:
    return ops.cast(x, node.attrs["DstT"])
