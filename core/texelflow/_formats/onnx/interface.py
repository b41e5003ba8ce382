"""An ONNX model's inputs and outputs, and how callers' values become the graph's and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from texelflow._base.spec import Array
from texelflow._formats.onnx.elements import declared_dtype, holding, is_widened, widened
from texelflow._formats.onnx.graph import Source
from texelflow._formats.onnx.values import NoElement, TensorSequence
from texelflow._graphs.model import Interface
from texelflow._graphs.nodes import Port
from texelflow._graphs.tensor_info import TensorInfo
from texelflow._graphs.topology import Topology
from texelflow._runtime.tensor import Tensor


class OnnxInterface(Interface):
    """A value is known by its own name, or by that of the node whose first output it is."""

    def __init__(self, source: Source, graph: Topology, ports: Mapping[str, Port]) -> None:
        super().__init__(graph)
        self._ports, main = ports, source.main
        self._taken = {x.name: x for x in (*main.inputs, *source.overridable)}
        self._given = {y.name: y for y in main.outputs}
        self.inputs = {x.info: ports[x.name] for x in main.inputs}
        self.outputs = {y.info: ports[y.name] for y in main.outputs}
        self.axis_names = {
            x.name: {axis: n for axis, n in enumerate(x.dims or ()) if isinstance(n, str)}
            for x in main.inputs
        }

    def find(self, name: str, declared: Mapping[TensorInfo, Port]) -> Port | None:
        return self._ports.get(name) or super().find(name, declared)

    def describe(self, name: str, port: Port) -> TensorInfo:
        if name in self._taken:
            return self._taken[name].info
        if self.graph.nodes[port.node].op == "Constant":
            raise ValueError(f"{name!r} is a weight, which the file does not let an input replace")
        return super().describe(name, port)

    def accept(self, info: TensorInfo, value: Any) -> Any:
        declared = self._taken.get(info.name)
        if declared is None:  # Nothing says which dtype a value within the graph has.
            is_array = isinstance(value, np.ndarray | np.generic) and value.dtype.kind != "f"
            return _tensor(info._replace(dtype=holding(value.dtype)) if is_array else info, value)
        if value is None and declared.type.startswith("optional"):
            return NoElement()
        if declared.is_sequence:
            # Exporters give the shape of the first item, and onnxruntime does not hold it to that.
            return TensorSequence(tuple(_tensor(info._replace(shape=None), x) for x in value))
        return _tensor(info, value)

    def as_declared(self, name: str, array: Array) -> Array:
        """An output in the dtype of the file, where its tensor has another."""
        if array.dtype == object:
            texts = [item.decode(errors="surrogateescape") for item in array.flat]
            return np.array(texts, object).reshape(array.shape)
        code = self._given[name].element if name in self._given else 0
        if code and (is_widened(dtype := declared_dtype(code)) or dtype == np.float64):
            return array.astype(dtype, copy=False)
        return array


def _tensor(info: TensorInfo, value: Any) -> Tensor:
    return info._accept(widened(value) if isinstance(value, np.ndarray) else value)
