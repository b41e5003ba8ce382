"""Does at load what depends on weights alone, so that no trace repeats it or keeps a copy."""

import contextlib
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from texelflow._base.dtypes import DOUBLES, DTYPES, narrowing
from texelflow._formats.onnx.elements import DOUBLE, FLOAT
from texelflow._formats.onnx.graph import Body, Declared, Op, Source
from texelflow._formats.onnx.program import node_of
from texelflow._formats.onnx.table import ONNX_OPS, PREPARATIONS, preparing
from texelflow._formats.onnx.tensors import frozen
from texelflow._graphs.interpreter import MAX_FOLDED_SIZE, on_host
from texelflow._graphs.table import Store
from texelflow._runtime.dispatch import as_tuple
from texelflow._runtime.tensor import Tensor, from_host

#: Ops whose results are about as large as their first input, so a small file stays small.
_SIZE_KEEPING = {
    *("Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Slice", "Split"),
    *("Cast", "CastLike", "QuantizeLinear", "DequantizeLinear", "com.microsoft.DequantizeLinear"),
    *("Pack", "Unpack", "DequantizePacked"),
}
#: These are folded on a shape or the like, of up to this many elements in all.
_ARITHMETIC, _FEW = {"Concat", "Gather", "Add", "Sub", "Mul", "Div"}, 16
_TYPE_ATTRIBUTES = {"to", "dtype", "output_datatype", "output_dtype", "precision"}


def rewrite(source: Source) -> None:
    rewriter = _Rewriter(source)
    with on_host(), narrowing():
        rewriter.skip_identities()
        rewriter.fold()
        rewriter.join_neighbours()
        rewriter.add_preparations()
        rewriter.fold()


class _Rewriter:
    def __init__(self, source: Source) -> None:
        self._source, self._weights = source, source.weights
        self._overridable = {x.name for x in source.overridable}
        self._bodies = list(source.main.walk())

    def _is_fixed(self, *names: str) -> bool:
        return all(x in self._weights and x not in self._overridable for x in names if x)

    def _readers(self) -> Counter[str]:
        results = (y.name for body in self._bodies for y in body.outputs)
        inputs = (x for body in self._bodies for op in body.ops for x in op.inputs)
        return Counter([*results, *inputs, *self._overridable])

    def skip_identities(self) -> None:
        """Exporters give a weight its further names so."""
        same: dict[str, str] = {}
        results = {y.name for body in self._bodies for y in body.outputs}
        for body in self._bodies:
            for op in body.ops:
                op.inputs = [same.get(x, x) for x in op.inputs]
                is_copy = op.kind == "Identity" and len(op.inputs) == len(op.outputs) == 1
                if is_copy and self._is_fixed(*op.inputs) and op.outputs[0] not in results:
                    same[op.outputs[0]] = op.inputs[0]
            body.ops = [op for op in body.ops if same.keys().isdisjoint(op.outputs)]

    def fold(self) -> None:
        readers = self._readers()
        for body in self._bodies:
            body.ops = [op for op in body.ops if not self._folded(op, readers)]
        for name in self._weights.keys() - (+readers).keys():
            del self._weights[name]

    def _folded(self, op: Op, readers: Counter[str]) -> bool:
        if not (op.inputs and op.inputs[0] and self._is_fixed(*op.inputs)):
            return False
        inputs: list[Any] = [self._weights[x] if x else None for x in op.inputs]
        if op.kind in _SIZE_KEEPING or op.kind.removesuffix(preparing("")) in PREPARATIONS:
            # With another reader, the result would be held beside the weight, not in its place.
            worth_it = readers[op.inputs[0]] == 1 or inputs[0].size <= MAX_FOLDED_SIZE
            worth_it &= op.kind not in PREPARATIONS
        else:
            sizes = (x.size for x in inputs if x is not None)
            worth_it = op.kind in _ARITHMETIC and sum(sizes) <= _FEW
        if not worth_it or op.kind not in ONNX_OPS or (results := _results(op, inputs)) is None:
            return False
        self._weights.update((y, frozen(x)) for y, x in zip(op.outputs, results, strict=False) if y)
        for name in filter(None, op.inputs):
            readers[name] -= 1
            if not readers[name]:
                del self._weights[name]
        return True

    def join_neighbours(self) -> None:
        readers = self._readers()
        writers = {y: op for body in self._bodies for op in body.ops for y in op.outputs if y}
        gone = set()
        for op in writers.values():
            if op.kind == "Dropout":
                self._choose_dropout(op)
            elif op.kind == "BatchNormalization" and op.inputs and readers[op.inputs[0]] == 1:
                conv = writers.get(op.inputs[0])
                if conv and self._joined_batch_norm(conv, op, readers):
                    gone.add(conv)
            elif op.kind == "MatMul" and len(op.inputs) == 2 and op.inputs[1] in writers:
                # An embedding that also gives the logits stays one tensor.
                turn = writers[op.inputs[1]]
                weight = self._weights.get(turn.inputs[0]) if turn.kind == "Transpose" else None
                if weight is not None and weight.ndim == 2 and turn.attrs.get("perm") != (0, 1):
                    op.kind, op.inputs[1] = "MatMul.transposed", turn.inputs[0]
        for body in self._bodies:
            body.ops = [op for op in body.ops if op not in gone]

    def _choose_dropout(self, op: Op) -> None:
        mode = "".join(op.inputs[2:])
        if mode and not (self._is_fixed(mode) and not self._weights[mode]._read().any()):
            op.kind = "Dropout.training"

    def _joined_batch_norm(self, conv: Op, norm: Op, readers: Counter[str]) -> bool:
        """Turns `norm` into a convolution that does the work of both."""
        parts = [x for x in (*norm.inputs[1:], *conv.inputs[1:]) if x]
        if conv.kind != "Conv" or len(norm.inputs) != 5 or len(parts) not in (5, 6):
            return False
        trains = norm.attrs.get("training_mode") or any(norm.outputs[1:])
        if trains or not self._is_fixed(*parts) or readers[parts[4]] > 1:
            return False
        scale, offset, mean, variance, filter, *bias = (self._weights[x]._read() for x in parts)
        vectors = {x.shape for x in (scale, offset, mean, variance, *bias)}
        if filter.dtype not in (np.float32, np.float64) or vectors != {filter.shape[:1]}:
            return False
        with np.errstate(all="ignore"):
            factor = scale / np.sqrt(variance.astype(float) + norm.attrs.get("epsilon", 1e-5))
            shift = (sum(bias) - mean.astype(float)) * factor + offset
            self._weights[parts[4]] = frozen((filter.T * factor).T.astype(filter.dtype))
        bias_name = self._source.names.new(f"{norm.name}/bias")
        self._weights[bias_name] = frozen(shift.astype(filter.dtype))
        norm.name, norm.kind, norm.attrs = f"{conv.name}+{norm.name}", "Conv", conv.attrs
        norm.inputs, norm.outputs = [*conv.inputs[:2], bias_name], norm.outputs[:1]
        return True

    def add_preparations(self) -> None:
        """Those of weights go first in the main graph, where all their readers share them."""
        shared: dict[str, Op] = {}
        for body in self._bodies:
            ops = []
            for op in body.ops:
                if op.kind in PREPARATIONS:
                    step, takes = self._preparation(op), PREPARATIONS[op.kind].takes
                    if self._is_fixed(*step.inputs):
                        step = shared.setdefault(repr((step.kind, step.inputs, step.attrs)), step)
                    else:
                        ops.append(step)
                    op.inputs = [x for i, x in enumerate(op.inputs) if i not in takes]
                    op.inputs[takes[0] : takes[0]] = step.outputs
                ops.append(op)
            body.ops = ops
        self._source.main.ops[:0] = shared.values()

    def _preparation(self, op: Op) -> Op:
        (takes, gives), kind, name = PREPARATIONS[op.kind], preparing(op.kind), f"{op.name}/weights"
        its, own = (ONNX_OPS[each].attributes for each in (kind, op.kind))  # type: ignore[attr-defined]
        attrs = {key: value for key, value in op.attrs.items() if key in its}
        op.attrs = {key: value for key, value in op.attrs.items() if key in own or key not in its}
        inputs = ["".join(op.inputs[i : i + 1]) for i in takes]
        outputs = [self._source.names.new(name) for _ in range(gives)]
        return Op(name, kind, inputs, outputs, attrs, op.opset)


def _results(op: Op, inputs: list[Any]) -> list[Any] | None:
    """None for a bad node, which is reported if the model needs it."""
    with contextlib.suppress(ValueError, TypeError, LookupError, ArithmeticError, AttributeError):
        results = as_tuple(ONNX_OPS[op.kind](Store({}), node_of(op, op.name, {}), inputs))
        return [y._read() for y in results] if len(results) >= len(op.outputs) else None
    return None


def uses_doubles(source: Source) -> bool:
    main, attrs = source.main, [item for op in source.all_ops() for item in op.attrs.items()]
    tensors = [*source.weights.values(), *(x for _, x in attrs if isinstance(x, Tensor))]
    return (
        any(x.element == DOUBLE for x in (*main.inputs, *main.outputs))
        or any(x.spec.dtype in DOUBLES for x in tensors)
        or any(name in _TYPE_ATTRIBUTES and value == DOUBLE for name, value in attrs)
    )


def in_float32(source: Source) -> Source:
    """The same model, for a backend that lacks float64."""

    def declared(x: Declared) -> Declared:
        return x._replace(element=FLOAT) if x.element == DOUBLE else x

    def body(graph: Body) -> Body:
        ops = [replace(op, attrs={k: value(v, k) for k, v in op.attrs.items()}) for op in graph.ops]
        return Body([*map(declared, graph.inputs)], [*map(declared, graph.outputs)], ops)

    def value(x: Any, attribute: str = "") -> Any:
        if isinstance(x, Tensor) and x.spec.dtype in DOUBLES:
            return from_host(x._read(), DTYPES[x.spec.dtype].narrowed)
        if attribute in _TYPE_ATTRIBUTES and x == DOUBLE:
            return FLOAT
        return body(x) if isinstance(x, Body) else x

    weights = {name: value(x) for name, x in source.weights.items()}
    overridable = [*map(declared, source.overridable)]
    return replace(source, main=body(source.main), weights=weights, overridable=overridable)
