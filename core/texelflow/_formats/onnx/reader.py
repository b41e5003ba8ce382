"""From a file to a `Source`: names are made distinct, and functions take their calls' places."""

from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from texelflow._base.dtypes import DType
from texelflow._formats.files import reading
from texelflow._formats.foreign import refuse_placeholder
from texelflow._formats.onnx.elements import STRING, declared_dtype, is_widened, onnx
from texelflow._formats.onnx.functions import (
    LocalFunctions,
    all_nodes,
    domain_of,
    kind_of,
    schema_of,
    standard_function,
)
from texelflow._formats.onnx.graph import Body, Declared, Names, Op, Source
from texelflow._formats.onnx.table import ONNX_OPS
from texelflow._formats.onnx.tensors import TensorReader
from texelflow._graphs.errors import ModelError
from texelflow._graphs.topology import MAX_NESTING, acyclic_order
from texelflow._runtime.tensor import Tensor, from_host

#: No protobuf message is larger.
MAX_FILE_BYTES = 2**31

_CONSTANT_DTYPES: dict[str, DType] = {
    "value_float": "float32",
    "value_int": "int64",
    "value_string": "string",
}


def read_source(given: Path | bytes) -> Source:
    path, shown = (given, given) if isinstance(given, Path) else (None, "the model")
    model = _parsed(given, shown)
    if not model.HasField("graph") or not model.opset_import:
        part = "opset" if model.HasField("graph") else "graph"
        raise ModelError(f"{shown} is truncated, or is no ONNX model: it has no {part}")
    with reading("the graph"):
        return _Reader(model, TensorReader(path)).source()


def _parsed(given: Path | bytes, shown: object) -> Any:
    if isinstance(given, Path):
        if given.stat().st_size >= MAX_FILE_BYTES:
            raise ModelError(f"{shown} is past ONNX's limit of 2 GiB; save it with external data")
        given = given.read_bytes()
    refuse_placeholder(given[:64], shown)
    parse = onnx.ModelProto.FromString
    try:
        return parse(given)
    except Exception as error:  # Each of protobuf's parsers has a kind of its own.
        raise ModelError(f"{shown} is truncated, damaged, or no ONNX model ({error})") from None


def _declared(name: str, proto: Any) -> Declared:
    def described(proto: Any) -> Declared:
        which = proto.WhichOneof("value")
        if which in ("sequence_type", "optional_type"):
            inner = described(getattr(proto, which).elem_type)
            word = "seq" if which == "sequence_type" else "optional"
            return inner._replace(type=f"{word}({inner.type})")
        if which != "tensor_type":
            return Declared(name, (which or "").removesuffix("_type"))
        element, shape = proto.tensor_type.elem_type, proto.tensor_type.shape
        text = f"tensor({onnx.TensorProto.DataType.Name(element).lower()})"
        dims = tuple(
            x.dim_value if x.HasField("dim_value") and x.dim_value >= 0 else x.dim_param or None
            for x in shape.dim
        )
        return Declared(name, text, element, dims if proto.tensor_type.HasField("shape") else None)

    with reading(f"the type of {name!r}"):
        return described(proto)


@dataclass(frozen=True)
class _Scope:
    #: From the file's names to the distinct ones.
    values: ChainMap[str, str]
    opsets: Mapping[str, int]
    #: Within a function: the call's name and attributes.
    prefix: str = ""
    attributes: Mapping[str, Any] | None = None
    depth: int = 0

    def find(self, name: str, reader: object) -> str:
        if name and name not in self.values:
            raise ModelError(f"{reader} has a dangling input: no value is named {name!r}")
        return name and self.values[name]


def _opsets(proto: Any) -> dict[str, int]:
    return {domain_of(entry): entry.version for entry in proto.opset_import}


class _Reader:
    def __init__(self, model: Any, tensors: TensorReader) -> None:
        self._model, self._tensors, self._functions = model, tensors, LocalFunctions(model)
        self._names, self._weights = Names(), dict[str, Tensor]()
        #: The types of the values that a wider dtype holds, as far as the file states them.
        self._narrow: dict[str, int] = {}

    def source(self) -> Source:
        model, graph = self._model, self._model.graph
        main = self._body(graph, _Scope(ChainMap(), _opsets(model)))
        if not main.outputs:
            raise ModelError("the graph has no outputs")
        # Before IR version 4, every weight had to be listed as an input.
        listed = [x for x in graph.input if x.name in self._weights and model.ir_version >= 4]
        metadata = {
            "producer_name": model.producer_name,
            "graph_name": graph.name,
            "domain": model.domain,
            "description": model.doc_string,
            "graph_description": graph.doc_string,
            "version": model.model_version,
            "custom_metadata_map": {entry.key: entry.value for entry in model.metadata_props},
        }
        return Source(
            main,
            self._weights,
            self._names,
            [_declared(x.name, x.type) for x in listed],
            dict(Counter(map(kind_of, all_nodes(graph.node))).most_common()),
            sum(weight.size for weight in self._weights.values()),
            metadata,
        )

    def _declare(self, names: Iterable[str], scope: _Scope) -> None:
        for name in filter(None, names):
            if name in scope.values.maps[0]:
                raise ModelError(f"the graph has more than one value named {name!r}")
            scope.values[name] = self._names.new(scope.prefix + name)

    def _body(self, graph: Any, outer: _Scope) -> Body:
        if outer.depth > MAX_NESTING:
            raise ModelError(f"the graph {graph.name!r} lies within more than {MAX_NESTING} others")
        scope = replace(outer, values=outer.values.new_child(), depth=outer.depth + 1)
        dense, sparse = graph.initializer, graph.sparse_initializer
        given = [*(x.name for x in dense), *(x.values.name for x in sparse)]
        inputs = [x for x in graph.input if x.name not in given] if given else graph.input
        self._declare([*(x.name for x in inputs), *given, *_results(graph.node)], scope)
        for x in dense:
            self._weights[scope.values[x.name]] = self._tensors.dense(x, x.name)
            self._note_type(scope.values[x.name], x.data_type)
        for x in sparse:
            self._weights[scope.values[x.values.name]] = self._tensors.sparse(x, x.values.name)
        arguments = [_declared(scope.values[x.name], x.type) for x in inputs]
        for argument in arguments:
            self._note_type(argument.name, argument.element)
        ops = [op for node in graph.node for op in self._ops(node, scope)]
        if unknown := [y.name for y in graph.output if y.name not in scope.values]:
            raise ModelError(f"the graph has a dangling output: no value is named {unknown[0]!r}")
        outputs = [_declared(scope.values[y.name], y.type) for y in graph.output]
        return Body(arguments, outputs, _in_running_order(ops))

    def _note_type(self, name: str, code: int) -> None:
        if code and is_widened(declared_dtype(code)):
            self._narrow[name] = code

    def _ops(self, node: Any, scope: _Scope) -> list[Op]:
        name = scope.prefix + (node.name or next(filter(None, node.output), node.op_type))
        outputs = [scope.find(y, name) for y in node.output]
        op = Op(name, kind_of(node), [], outputs, opset=scope.opsets.get(domain_of(node), 0))
        op.inputs = [scope.find(x, op) for x in node.input]
        if not op.opset and not domain_of(node):
            raise ModelError(f"{op} is of the default domain, whose opset the model does not give")
        with reading(str(op)):
            op.attrs = self._attributes(node.attribute, op, scope)
            function = self._functions.called_by(node)
            if function is None and op.kind == "Constant":
                [self._weights[outputs[0]]] = (_constant(*item) for item in op.attrs.items())
                self._note_type(outputs[0], node.attribute[0].t.data_type)
                return []
            if function is None and op.kind not in ONNX_OPS:
                function = standard_function(op.kind, op.opset)
            if function is not None:
                return self._inlined(function, op, scope)
            if op.kind == "Scan" and op.opset < 9:
                op.kind = "Scan.batched"
            if op.kind == "RoiAlign" and op.attrs.get("sampling_ratio", 0) > 0:
                op.kind = "RoiAlign.fixed"
            if op.kind == "Cast" and op.attrs.get("to") == STRING:
                op.kind = "Cast.text"
            return [self._with_stated_type(op)]

    def _with_stated_type(self, op: Op) -> Op:
        """Where an input gives only its type, which its tensor would not show."""
        if op.kind == "CastLike" and op.inputs[-1] in self._narrow:
            op.kind, op.attrs["to"] = "Cast", self._narrow[op.inputs.pop()]
        if op.kind.endswith("QuantizeLinear") and op.inputs[2:] and op.inputs[2] in self._narrow:
            op.attrs["output_dtype"] = self._narrow[op.inputs[2]]
        if op.kind.endswith("GatherBlockQuantized") and op.inputs[0] in self._narrow:
            op.attrs["packed"] = False
        return op

    def _attributes(self, protos: Iterable[Any], op: Op, scope: _Scope) -> dict[str, Any]:
        schema, found = schema_of(op.kind, op.opset), {}
        expected = schema.attributes if schema and protos else {}
        for proto in protos:
            if isinstance(proto.name, bytes):  # As protobuf gives what is not UTF-8.
                raise ModelError(f"{op} is damaged: it has an attribute named {proto.name!r}")
            if proto.ref_attr_name:
                if scope.attributes and proto.ref_attr_name in scope.attributes:
                    found[proto.name] = scope.attributes[proto.ref_attr_name]
            elif proto.name in expected and int(expected[proto.name].type) != proto.type:
                kind = expected[proto.name].type.name
                raise ModelError(f"the attribute {proto.name!r} of {op} must be of type {kind}")
            else:
                found[proto.name] = self._attribute(proto, op, scope)
        return found

    def _attribute(self, proto: Any, op: Op, scope: _Scope) -> Any:
        match proto.type:
            case proto.GRAPH:
                return self._body(proto.g, scope)
            case proto.TENSOR:
                return self._tensors.dense(proto.t, op.name)
            case proto.SPARSE_TENSOR:
                return self._tensors.sparse(proto.sparse_tensor, op.name)
            case proto.STRING:
                return proto.s.decode()
            case proto.STRINGS:
                return tuple(item.decode() for item in proto.strings)
            case proto.INT | proto.FLOAT:
                return onnx.helper.get_attribute_value(proto)
            case proto.INTS | proto.FLOATS:
                return (*proto.ints, *proto.floats)
        return None

    def _inlined(self, function: Any, call: Op, outer: _Scope) -> list[Op]:
        if len(call.inputs) > len(function.input) or len(call.outputs) > len(function.output):
            raise ModelError(f"{call} has more inputs or outputs than its function")
        actual = dict.fromkeys(function.input, "") | dict(
            zip(function.input, call.inputs, strict=False)
        )
        attributes = self._attributes(function.attribute_proto, call, outer) | call.attrs
        opsets = {**outer.opsets, **_opsets(function)}
        scope = _Scope(ChainMap(actual), opsets, f"{call.name}/", attributes, outer.depth)
        self._declare(_results(function.node), scope)
        ops = [op for node in function.node for op in self._ops(node, scope)]
        pairs = zip(function.output, call.outputs, strict=False)
        return ops + [Op(call.name, "Identity", [scope.find(x, call)], [y]) for x, y in pairs if y]


def _results(nodes: Iterable[Any]) -> list[str]:
    return [name for node in nodes for name in node.output]


def _constant(attribute: str, value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    return from_host(value, _CONSTANT_DTYPES[attribute.removesuffix("s")])


def _in_running_order(ops: list[Op]) -> list[Op]:
    """Files are meant to be in one already, but editing tools leave some that are not."""
    writers = {name: op for op in ops for name in op.outputs if name}
    return acyclic_order(
        ops, lambda op: [writers[x] for x in (*op.inputs, *op.captured()) if x in writers]
    )
