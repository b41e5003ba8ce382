"""A case with worked-out values for each graph op that can run as a single node.

Inputs given as arrays are fed to the model, and all others are its constants.
"""

import math
from typing import NamedTuple

import numpy as np

from graph_builder import shape_attr, type_attr


class Case(NamedTuple):
    op: str
    inputs: tuple
    expected: tuple
    attrs: dict


CASES = []


def case(op, inputs, *expected, **attrs):
    CASES.append(Case(op, tuple(inputs), expected, attrs))


def floats(values):
    return np.array(values, np.float32)


def ints(values):
    return np.array(values, np.int32)


def texts(values):
    return np.array(values, np.bytes_).astype(object)


X = floats([[-1.5, 0.25, 2.5], [7.0, -0.5, 1.0]])
Y = floats([2.0, -4.0, 1.0])
UNIT = floats([0.1, 0.5, 0.8])
Z = np.array([3 + 4j, -1j, 2, 1 + 1j], np.complex64)
P, Q = np.array([True, True, False, False]), np.array([True, False, True, False])
GRID = np.arange(16, dtype=np.float32).reshape(1, 4, 4, 1)
CUBE = np.arange(8, dtype=np.float32).reshape(1, 2, 2, 2, 1)


def image(rows):
    return floats(rows)[None, :, :, None]


ON_ANY_NUMBER = {
    "Abs": np.abs,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "Erf": np.vectorize(math.erf),
    "Erfc": np.vectorize(math.erfc),
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Floor": np.floor,
    "Identity": np.copy,
    "LogSoftmax": lambda x: x - np.log(np.exp(x).sum(-1, keepdims=True)),
    "Neg": np.negative,
    "OnesLike": np.ones_like,
    "PlaceholderWithDefault": np.copy,
    "Reciprocal": np.reciprocal,
    "Relu": lambda x: x.clip(0),
    "Relu6": lambda x: x.clip(0, 6),
    "Round": np.round,
    "Selu": lambda x: 1.050701 * np.where(x > 0, x, 1.6732632 * np.expm1(x)),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Snapshot": np.copy,
    "Softmax": lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True),
    "Softplus": lambda x: np.log1p(np.exp(x)),
    "Square": np.square,
    "StopGradient": np.copy,
    "Tan": np.tan,
    "Tanh": np.tanh,
    "ZerosLike": np.zeros_like,
}
ON_FRACTIONS = {
    "Acos": np.arccos,
    "Asin": np.arcsin,
    "Atanh": np.arctanh,
    "Log": np.log,
    "Log1p": np.log1p,
    "Rsqrt": lambda x: x**-0.5,
    "Sqrt": np.sqrt,
}
ON_PAIRS = {
    "Add": np.add,
    "AddV2": np.add,
    "Atan2": np.arctan2,
    "BiasAdd": np.add,
    "Div": np.divide,
    "Equal": np.equal,
    "FloorDiv": np.floor_divide,
    "FloorMod": np.mod,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Mod": np.mod,
    "Mul": np.multiply,
    "NotEqual": np.not_equal,
    "Pow": np.power,
    "Prelu": lambda x, slope: np.where(x > 0, x, x * slope),
    "RealDiv": np.divide,
    "SquaredDifference": lambda a, b: (a - b) ** 2,
    "Sub": np.subtract,
}
for table, arguments in ((ON_ANY_NUMBER, [X]), (ON_FRACTIONS, [UNIT]), (ON_PAIRS, [X, Y])):
    for name, reference in table.items():
        case(name, arguments, reference(*arguments))

SPECIAL = floats([1, np.nan, -np.inf])
case("Acosh", [UNIT + 1], np.arccosh(UNIT + 1))
case("IsNan", [SPECIAL], [False, True, False])
case("IsInf", [SPECIAL], [False, False, True])
case("IsFinite", [SPECIAL], [True, False, False])
case("LeakyRelu", [Y], [2.0, -2.0, 1.0], alpha=0.5)
case("LeakyRelu", [Y], [2.0, -0.8, 1.0])
case("ClipByValue", [Y, -1.0, 1.5], [1.5, -1.0, 1.0])
case("Complex", [Z.real.copy(), Z.imag.copy()], Z)
case("ComplexAbs", [Z], np.abs(Z))
case("Real", [Z], Z.real)
case("Imag", [Z], Z.imag)
case("AddN", [X, X, 2 * X], 4 * X)
case("Div", [ints([7, -7]), 2], [3, -4])
case("DivNoNan", [Y, floats([4, 0, -1])], [0.5, 0.0, -1.0])
case("DivNoNan", [ints([7, -7, 7]), ints([2, 2, 0])], [3, -4, 0])
case("Reciprocal", [ints([1, -1, 2, -2])], [1, -1, 0, 0])
case("ClipByValue", [Y, floats([0, -3, 2]), 3.0], [2.0, -3.0, 2.0])
case("BiasAdd", [X[None], Y[:2]], X[None] + floats([[2], [-4]]), data_format="NCHW")
case("BiasAdd", [X[None, :, :2], Y[:2]], [[[0.5, 2.25], [3, -4.5]]], data_format="NCHW")
case("LogicalAnd", [P, Q], P & Q)
case("LogicalOr", [P, Q], P | Q)
case("LogicalNot", [P], ~P)
case("BitwiseAnd", [ints([12, -1]), ints([10, 5])], [8, 5])
case("Select", [Q[:2], X[:, :2], -X[:, :2]], [[-1.5, 0.25], [-7.0, 0.5]])
case("SelectV2", [Q[:2], X[:, :2], -X[:, :2]], [[-1.5, -0.25], [7.0, 0.5]])
case("Cast", [X], [[-1, 0, 2], [7, 0, 1]], DstT=type_attr("DT_INT64"))
case("Cast", [ints([0, 3])], [0.0, 3.0], DstT={"type": 2})
case("Cast", [floats([0, 3])], [False, True], DstT=type_attr("bool"))

for name in ("Sum", "Mean", "Prod", "Max", "Min"):
    case(name, [X, -1], getattr(X, name.lower())(-1))
    case(name, [X, [0]], getattr(X, name.lower())(0, keepdims=True), keep_dims=True)
case("Sum", [X, ints([])], X)
case("Sum", [X, [0, -2]], X.sum(0))
case("Mean", [ints([1, 2]), 0], 1.5)
case("Mean", [X[:, :0], 1], [np.nan, np.nan])
case("Max", [X[:, :0], 1], [-np.inf, -np.inf])
case("Min", [ints([]), 0], [2**31 - 1], keep_dims=True)
case("ArgMax", [floats([1, np.nan, 3]), 0], 1)
case("Cumsum", [X, -1], X.cumsum(1))
case("TopKV2", [floats([1, 3, 3, 2]), 3], [3.0, 3.0, 2.0], [1, 2, 3], sorted=False)
case("All", [P.reshape(2, 2), 1], [True, False])
case("Any", [Q.reshape(2, 2), 0], [True, False])
case("EuclideanNorm", [floats([[3, 4], [5, 12]]), [1]], [[5.0], [13.0]], keep_dims=True)
case("ArgMax", [X, 1], [2, 0])
case("ArgMin", [X, 0], [0, 1, 1])
case("Cumsum", [Y, 0], [-3.0, 1.0, 0.0], exclusive=True, reverse=True)
case("Cumprod", [X, 1], X.cumprod(1))
case("Bincount", [ints([1, 1, 3]), 4, Y], [0.0, -2.0, 0.0, 1.0])
TWO_ROWS = ints([[0, 0], [2, 1]])
case("DenseBincount", [TWO_ROWS, 3, ints([])], [[1, 0, 0], [0, 1, 1]], binary_output=True)
case("TopKV2", [X, 2], [[2.5, 0.25], [7.0, 1.0]], [[2, 1], [0, 2]], sorted=True)
case("LowerBound", [floats([[1, 2, 2, 5]]), floats([[2, 6]])], [[1, 4]])
case("UpperBound", [floats([[1, 2, 2, 5]]), floats([[2, 0]])], [[3, 0]])

STATISTICS = [[2.0, 1.0, 1.0], [0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [3.0, 0.0, 8.0]]
for name in ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"):
    case(name, [Y.reshape(1, 1, 1, 3), *STATISTICS], [[[[1, -3, 1 / 3]]]], epsilon=1.0)
case(
    "FusedBatchNormV3",
    [Y.reshape(1, 3, 1, 1), *STATISTICS],
    floats([1, -3, 1 / 3]).reshape(1, 3, 1, 1),
    epsilon=1.0,
    data_format="NCHW",
)
case(
    "FusedBatchNormV3",
    [image([[1, 5]]), [2.0], [1.0], floats([]), floats([])],
    image([[-1, 3]]),
    epsilon=0.0,
    is_training=True,
)
LRN = {"depth_radius": 1, "bias": 2.0, "alpha": 0.5, "beta": 1.0}
case("LRN", [Y.reshape(1, 1, 1, 3)], [[[[2 / 12, -4 / 12.5, 1 / 10.5]]]], **LRN)

case("Shape", [X], [2, 3])
case("Shape", [floats(1)], ints([]))
case("ShapeN", [X, Y], [2, 3], [3])
case("Size", [X], 6)
case("Rank", [X], 2)
case("IdentityN", [X, Y], X, Y)
case("FakeQuantWithMinMaxVars", [X, 0.0, 1.0], X)
case("Reshape", [X, [3, -1]], X.reshape(3, 2))
case("EnsureShape", [X], X, shape=shape_attr([None, 3]))
case("EnsureShape", [X, [2, 3]], X)
case("ExpandDims", [X, -1], X[..., None])
case("Squeeze", [GRID], GRID[0], squeeze_dims=[0])
case("Squeeze", [GRID], GRID[0, ..., 0], squeeze_dims=[])
case("Transpose", [X, [1, 0]], X.T)
case("Tile", [X, [2, 1]], np.tile(X, (2, 1)))
case("BroadcastTo", [Y, [2, 3]], [Y, Y])
case("BroadcastArgs", [ints([2, 1]), ints([3])], [2, 3])
case("Pad", [Y, [[1, 0]]], [0.0, 2.0, -4.0, 1.0])
case("PadV2", [Y, [[0, 1]], -np.inf], [2.0, -4.0, 1.0, -np.inf])
case("MirrorPad", [Y, [[2, 0]]], [1.0, -4.0, 2.0, -4.0, 1.0], mode="REFLECT")
case("MirrorPad", [Y, [[0, 2]]], [2.0, -4.0, 1.0, 1.0, -4.0], mode="SYMMETRIC")
PHASES = floats([[0, -4], [2, 1]])[..., None]
case("SpaceToBatchND", [Y.reshape(1, 3, 1), [2], [[1, 0]]], PHASES)
case("BatchToSpaceND", [PHASES, [2], [[1, 0]]], Y.reshape(1, 3, 1))
DEEP = floats([[[[1, 2, 3, 4]]]])
case("DepthToSpace", [DEEP], image([[1, 2], [3, 4]]), block_size=2, data_format="NHWC")

case("Slice", [X, [0, 1], [-1, 2]], X[:, 1:])
case(
    "StridedSlice",
    [X, [1, 0], [2, 0], [1, -1]],
    X[1, ::-1],
    shrink_axis_mask=1,
    begin_mask=2,
    end_mask=2,
)
case("StridedSlice", [X, [0, 0], [0, 0], [1, 1]], X[..., None], ellipsis_mask=1, new_axis_mask=2)
case("Reverse", [X, [False, True]], X[:, ::-1])
case("ReverseV2", [X, [0]], X[::-1])
case("Concat", [1, X, -X], np.hstack([X, -X]), N=2)
case("ConcatV2", [X, -X, X, 0], np.vstack([X, -X, X]), N=3)
case("Pack", [Y, UNIT], np.stack([Y, UNIT], 1), axis=1)
case("Pack", [Y, UNIT[None]], [Y, UNIT])
case("Unpack", [X], *X.T, axis=1, num=3)
case("Split", [0, X], X[:1], X[1:], num_split=2)
case("SplitV", [X, [1, -1], 1], X[:, :1], X[:, 1:], num_split=2)
case("Gather", [X, ints([1, 1])], X[[1, 1]])
case("GatherV2", [X, ints([2, 0]), -1], X[:, [2, 0]])
case("GatherV2", [X, ints([[2], [0]]), 1], [[2.5], [7.0]], batch_dims=1)
case("GatherNd", [X, ints([[1, 0], [0, 2]])], [7.0, 2.5])
case("ScatterNd", [ints([[3], [0], [3]]), Y, [4]], [-4.0, 0.0, 0.0, 3.0])
case("TensorScatterUpdate", [Y, ints([[1]]), floats([9])], [2.0, 9.0, 1.0])
case("SparseToDense", [ints([[0, 1]]), [2, 2], floats([5]), -1.0], [[-1.0, 5.0], [-1.0, -1.0]])
case("OneHot", [ints([2, -1]), 3, 5.0, 1.0], [[1.0, 1, 5], [1, 1, 1]], T=type_attr("float32"))
case("OneHot", [ints([2, 0]), 3, 1, 0], [[0, 1], [0, 0], [1, 0]], axis=0)

case("Fill", [[2, 1], floats(1.5)], [[1.5], [1.5]], T=type_attr("float32"))
case("Fill", [[2], 7], [7, 7], T=type_attr("int32"))
case("Zeros", [[2]], [0, 0], T=type_attr("int32"))
case("Ones", [[2]], [1.0, 1.0], T=type_attr("float32"))
case("Fill", [[2], 7], [7, 7])
case("Range", [1, 8, 3], [1, 4, 7])
case("Range", [3, 0, 1], ints([]), Tidx=type_attr("int32"))
case("Range", [1.0, 0.0, -0.5], [1.0, 0.5], Tidx=type_attr("float32"))
case("LinSpace", [1.0, 2.0, 3], [1.0, 1.5, 2.0])

case("MatMul", [X, X], X @ X.T, transpose_b=True)
case("MatMul", [X, X], X.T @ X, transpose_a=True)
case("BatchMatMul", [X[None], X[None]], (X.T @ X)[None], adj_x=True)
case("BatchMatMulV2", [np.stack([X, -X]), X[None]], [X @ X.T, -X @ X.T], adj_y=True)
LINEAR = X.T @ X + Y
FUSED = {"transpose_a": True, "num_args": 1}
case("_FusedMatMul", [X, X, Y], LINEAR.clip(0, 6), fused_ops=["BiasAdd", "Relu6"], **FUSED)
case(
    "_FusedMatMul",
    [X, X, Y],
    np.maximum(LINEAR, LINEAR / 2),
    fused_ops=["BiasAdd", "LeakyRelu"],
    leakyrelu_alpha=0.5,
    **FUSED,
)
case("_FusedMatMul", [X, X], (X.T @ X).clip(0), fused_ops=["Relu"], **FUSED | {"num_args": 0})
case("Einsum", [X, Y], X @ Y, equation="ij,j->i", N=2)
case("MatrixBandPart", [X, 0, 1], [[-1.5, 0.25, 0], [0, -0.5, 1]])

ONES = np.ones((2, 2, 1, 1), np.float32)
HALVING = {"strides": [1, 2, 2, 1], "padding": "VALID"}
CONV = {**HALVING, "dilations": [1, 1, 1, 1]}
SUMS = image([[10, 18], [42, 50]])
for name in ("Conv2D", "DepthwiseConv2d", "DepthwiseConv2dNative"):
    case(name, [GRID, ONES], SUMS, **CONV)
case(
    "Conv2D",
    [GRID.reshape(1, 1, 4, 4), ONES],
    floats([[[[10, 18], [26, 34], [42, 50]]]]),
    strides=[1, 1, 1, 2],
    padding="VALID",
    dilations=[1, 1, 1, 1],
    data_format="NCHW",
)
case(
    "Conv2D",
    [GRID, ONES],
    image([[1, 5], [26, 34]]),
    **CONV | {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 0, 0, 0, 0]},
)
DILATED = {"strides": [1, 1, 1, 1], "padding": "VALID", "dilations": [1, 3, 2, 1]}
case("Conv2D", [GRID, ONES], image([[28, 32]]), **DILATED)
for name in ("_FusedConv2D", "FusedDepthwiseConv2dNative"):
    RELU, PRELU = ({"fused_ops": ["BiasAdd", last], **CONV} for last in ("Relu", "Prelu"))
    case(name, [GRID, ONES, [-20.0]], image([[0, 0], [22, 30]]), num_args=1, **RELU)
    case(name, [GRID, ONES, [-20.0], [0.5]], image([[-5, -1], [22, 30]]), num_args=2, **PRELU)
    case(name, [GRID, -ONES, [0.5]], -SUMS / 2, num_args=1, fused_ops=["NoOp", "Prelu"], **CONV)
    LEAKY = {"fused_ops": ["BiasAdd", "LeakyRelu"], "leakyrelu_alpha": 0.5, **CONV}
    case(name, [GRID, ONES, [-20.0]], image([[-5, -1], [22, 30]]), num_args=1, **LEAKY)
case("Conv1D", [GRID[:, 0], ONES[0]], [[[1.0], [5.0]]], stride=2, padding="VALID")
STEPS_3D = {"strides": [1, 1, 1, 1, 1], "padding": "VALID", "data_format": "NDHWC"}
case(
    "Conv3D",
    [CUBE, np.ones((2, 1, 2, 1, 1), np.float32)],
    floats([10, 18]).reshape(1, 1, 2, 1, 1),
    dilations=[1, 1, 1, 1, 1],
    **STEPS_3D,
)
case("Conv2DBackpropInput", [[1, 4, 4, 1], ONES, SUMS], SUMS.repeat(2, 1).repeat(2, 2), **CONV)
case("Dilation2D", [GRID, ONES[..., 0]], image([[6, 8], [14, 16]]), rates=[1, 1, 1, 1], **HALVING)
POOL = {"ksize": [1, 2, 2, 1], **HALVING}
case("AvgPool", [GRID], SUMS / 4, **POOL)
case("MaxPool", [GRID], image([[5, 7], [13, 15]]), **POOL)
case(
    "MaxPool",
    [GRID],
    image([[10, 11], [14, 15]]),
    **POOL | {"ksize": [1, 3, 3, 1], "padding": "SAME"},
)
BY_PLANE = {"ksize": [1, 1, 2, 2], "strides": [1, 1, 2, 2], "data_format": "NCHW"}
case("MaxPool", [GRID.reshape(1, 1, 4, 4)], [[[[5.0, 7], [13, 15]]]], **POOL | BY_PLANE)
CORNERS = image([[0, 2], [8, 10]])
case(
    "MaxPoolWithArgmax",
    [-GRID],
    -CORNERS,
    CORNERS.astype(int),
    include_batch_in_index=False,
    **POOL,
)
case("AvgPool3D", [CUBE], (CUBE[:, :1] + 2), ksize=[1, 2, 1, 1, 1], **STEPS_3D)
case("MaxPool3D", [CUBE], CUBE[:, :, :, 1:], ksize=[1, 1, 1, 2, 1], **STEPS_3D)

RAMP = image([[0, 4]])
case("ResizeBilinear", [RAMP, [1, 3]], image([[0, 2, 4]]), align_corners=True)
case("ResizeBilinear", [RAMP, [1, 4]], image([[0, 1, 3, 4]]), half_pixel_centers=True)
case("ResizeNearestNeighbor", [RAMP, [1, 4]], image([[0, 0, 4, 4]]))
case(
    "CropAndResize",
    [GRID, floats([[0, 0, 1, 2]]), [0], [2, 3]],
    image([[0, 3, -1], [12, 15, -1]]),
    method="bilinear",
    extrapolation_value=-1.0,
)
case(
    "ImageProjectiveTransformV3",
    [GRID, floats([[1, 0, 3, 0, 1, 1, 0, 0]]), [1, 2], -1.0],
    image([[7, -1]]),
    interpolation="NEAREST",
    fill_mode="CONSTANT",
)

SIGNAL = floats([1, 2, 0, -1])
case("FFT", [Z], np.fft.fft(Z))
case("IFFT", [Z], np.fft.ifft(Z))
case("RFFT", [SIGNAL, [4]], np.fft.rfft(SIGNAL))
case("RFFT", [SIGNAL, [6]], np.fft.rfft(SIGNAL, 6))
case("IRFFT", [np.fft.rfft(SIGNAL), [4]], SIGNAL)

# The first two overlap by a half, and the third lies apart.
BOXES = [floats([[0, 0, 1, 1], [0, 0, 1, 2], [5, 5, 6, 6]]), floats([0.8, 0.9, 0.3]), 3]
case("NonMaxSuppressionV2", [*BOXES, 0.4], [1, 2])
case("NonMaxSuppressionV3", [*BOXES, 0.6, 0.5], [1, 0])
case("NonMaxSuppressionV4", [*BOXES, 0.4, 0.0], [1, 2, 0], 2, pad_to_max_output_size=True)
case("NonMaxSuppressionV5", [*BOXES, 1.0, 0.5, 0.5], [1, 0], [0.9, 0.8 * math.exp(-0.25)], 2)
PADDED = {"pad_to_max_output_size": True}
case("NonMaxSuppressionV5", [*BOXES, 0.4, 0.0, 0.0], [1, 2, 0], [0.9, 0.3, 0], **PADDED)
case("Where", [X > 1], [[0, 2], [1, 0]])
case("ListDiff", [ints([5, 1, 5, 2]), ints([1])], [5, 5, 2], [0, 2, 3])
case("Unique", [ints([5, 1, 5, 2])], [5, 1, 2], [0, 1, 0, 2])
case("UniqueV2", [ints([[1, 2, 1], [3, 4, 3]]), [1]], [[1, 2], [3, 4]], [0, 1, 0])
case("RaggedRange", [ints([0, 5]), ints([2, 8]), ints([1, 2])], [0, 2, 4], [0, 1, 5, 7])
case("RaggedGather", [ints([0, 1, 3]), Y, ints([1, 0])], [0, 2, 3], [-4.0, 1.0, 2.0])
case(
    "RaggedTensorToTensor",
    [[-1, -1], Y, 9.0, ints([0, 1, 3])],
    [[2.0, 9.0], [-4.0, 1.0]],
    row_partition_types=["ROW_SPLITS"],
)
case(
    "SparseFillEmptyRows",
    [ints([[1, 1]]), floats([5]), [2, 2], -1.0],
    *([[0, 0], [1, 1]], [-1.0, 5.0], [True, False], [1]),
)
case("SparseReshape", [ints([[1, 1]]), [2, 3], [3, -1]], [[2, 0]], [3, 2])
case("SparseSegmentSum", [X, ints([0, 1, 1]), ints([0, 0, 1])], [X[0] + X[1], X[1]])
case("SparseSegmentMean", [X, ints([0, 1, 1]), ints([0, 0, 1])], [X.mean(0), X[1]])

REPLACE = {"pattern": "A+", "rewrite": "B", "replace_global": False}
case("StaticRegexReplace", [texts(["aAA-A"])], [b"aB-A"], **REPLACE)
case("StaticRegexReplace", [texts(["ab"])], [b"aab"], pattern="(a)", rewrite=r"\1\1")
case(
    "StringNGrams",
    [texts(["a", "b"]), ints([0, 2])],
    *([b"L|a", b"a|b", b"b|R"], [0, 3]),
    separator="|",
    ngram_widths=[2],
    left_pad="L",
    right_pad="R",
    pad_width=-1,
    preserve_short_sequences=False,
)
case(
    "StringSplit",
    [texts(["a,,b"]), b","],
    *([[0, 0], [0, 1], [0, 2]], [b"a", b"", b"b"], [1, 3]),
    skip_empty=False,
)
case(
    "StringSplitV2",
    [texts(["a<>b<><>c", "<"]), b"<>"],
    *([[0, 0], [0, 1], [0, 2], [0, 3], [1, 0]], [b"a", b"b", b"", b"c", b"<"], [2, 4]),
)
case(
    "StringSplitV2",
    [texts([" a \t b c", "", "d "]), b""],
    *([[0, 0], [0, 1], [2, 0], [2, 1]], [b"a", b"b c", b"d", b""], [3, 2]),
    maxsplit=1,
)
case("StringLower", [texts([["AÉ".encode()]])], [["aÉ".encode()]])
case("StringLower", [texts(["AÉ".encode()])], ["aé".encode()], encoding="utf-8")
# The example in TensorFlow's documentation of this op.
case("StringToHashBucketFast", [texts(["Hello", "TensorFlow", "2.x"])], [0, 2, 2], num_buckets=3)
