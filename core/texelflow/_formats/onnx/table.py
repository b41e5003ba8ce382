"""The table of ONNX's ops, and what their functions share.

A function takes a node's inputs by position, with None for one that is left out, and its attributes
as keywords. It may also ask for `opset`, and for `outputs`, which is how many the node has.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from texelflow._base.dtypes import KEPT_DTYPES, DType
from texelflow._base.forks import computed_once
from texelflow._base.spec import Array
from texelflow._graphs.errors import ModelError
from texelflow._graphs.nodes import Node
from texelflow._graphs.table import Contents, GraphOp, OpTable
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor, from_host
from texelflow._transforms.tape import needs_gradient

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Value = TypeVar("_Value")

Ints = Sequence[int]


class OnnxOp(GraphOp):
    @computed_once
    def attributes(self) -> dict[str, bool]:
        """Whether each is required."""
        return {p.name: p.default is p.empty for p in self._parameters if p.kind == p.KEYWORD_ONLY}

    def keywords_for(self, node: Node) -> Mapping[str, Any]:
        return node.attrs

    def verify(self, contents: Contents, node: Node) -> None:
        """An attribute that the function does not know could change what the node means."""
        for name in node.attrs.keys() - self.attributes.keys():
            raise ModelError(
                f"{node} has the unsupported attribute {name!r}; if the model's opset is below 7, "
                "raise it with onnx.version_converter"
            )
        for name, required in self.attributes.items():
            if required and name not in node.attrs:
                raise ModelError(f"{node} lacks the attribute {name!r}")
        super().verify(contents, node)


_CLASSICAL = (
    "ArrayFeatureExtractor Binarizer CastMap CategoryMapper DictVectorizer FeatureVectorizer "
    "Imputer LabelEncoder LinearClassifier LinearRegressor Normalizer OneHotEncoder SVMClassifier "
    "SVMRegressor Scaler TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor ZipMap"
)
_ADVICE = {
    **{
        f"ai.onnx.ml.{name}": "the ai.onnx.ml ops are classical learning, which onnxruntime runs"
        for name in _CLASSICAL.split()
    },
    "com.microsoft.nchwc.Conv": "onnxruntime tuned this file for one CPU, so use the original",
}

ONNX_OPS = OpTable(_ADVICE, OnnxOp)
onnx_op, plain_ops = ONNX_OPS.op, ONNX_OPS.plain


class Preparation(NamedTuple):
    takes: tuple[int, ...]
    gives: int


#: For an op, the step that brings its weights into the form that it computes with.
PREPARATIONS: dict[str, Preparation] = {}


def preparing(kind: str) -> str:
    return f"{kind}.weights"


def prepares(*kinds: str, takes: Ints, gives: int = 1) -> Callable[[_Function], _Function]:
    """Decorate a step on the inputs at these positions, which runs at load if they are weights.

    The op gets its results in their place, at the first of the positions. Each gets the attributes
    that it names. The results may not have many more elements than the first input.
    """
    PREPARATIONS.update(dict.fromkeys(kinds, Preparation(tuple(takes), gives)))
    return onnx_op(*map(preparing, kinds))


def cast(x: Tensor, dtype: DType) -> Tensor:
    return x if x.spec.dtype == dtype else x.astype(KEPT_DTYPES[dtype])


def int64(values: Any) -> Tensor:
    return from_host(values, "int64")


def integers(given: Tensor | None, otherwise: Ints | None = None) -> list[int]:
    """The values of an input that earlier opsets had as an attribute, or none."""
    return list(otherwise or ()) if given is None else [int(n) for n in given._read().flat]


def on_the_host(x: Tensor) -> Array | None:
    """Its values, where an op may take a shortcut by them."""
    return None if x._host is None or needs_gradient(x) else x._host


def chosen(what: str, value: object, choices: Mapping[Any, _Value]) -> _Value:
    if value not in choices:
        raise ValueError(f"{what} must be one of {list(choices)}, got {value!r}")
    return choices[value]


def channels_last(x: Tensor) -> Tensor:
    """Within a trace this cancels against `channels_first`, also across the ops between them."""
    x.spec.require(min_ndim=3)
    return ops.transpose(x, (0, *range(2, x.ndim), 1))


def channels_first(y: Tensor) -> Tensor:
    return ops.transpose(y, (0, y.ndim - 1, *range(1, y.ndim - 1)))


def along(vector: Tensor, axis: int, rank: int) -> Tensor:
    """In a shape that broadcasts along one axis of a tensor of this rank."""
    return vector.reshape(vector.size, *(1,) * (rank - 1 - axis % rank))
