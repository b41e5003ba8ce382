"""ONNX's Backend interface, as `onnx.backend.test.BackendTest` and other tools take it.

The device "CPU", which those pass by default, stands for the backend in use. Any other device is
the name of a backend.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from texelflow._formats.onnx.elements import onnx
from texelflow._runtime.backend import BackendError
from texelflow._runtime.registry import load_backend
from texelflow.onnx._session import InferenceSession

if TYPE_CHECKING:
    from onnx.backend import base
else:
    from texelflow._base.extras import import_extra

    base = import_extra("onnx.backend.base", "onnx", "texelflow.onnx.backend")

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class _Prepared(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs = [x.name for x in session.get_inputs()]
        self._results = base.namedtupledict("Outputs", [y.name for y in session.get_outputs()])

    def run(self, inputs: Any, **options: Any) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(self._inputs):
                raise ValueError(f"the model takes the inputs {self._inputs}, got {len(values)}")
            inputs = dict(zip(self._inputs, values, strict=True))
        return self._results(*self._session.run(None, inputs))


def supports_device(device: str) -> bool:
    try:
        return device == "CPU" or bool(load_backend(device))
    except (ValueError, BackendError):
        return False


def prepare(model: Any, device: str = "CPU", **options: Any) -> base.BackendRep:
    """From a ModelProto, a path or bytes, to an object whose `run` takes a list or a dict."""
    given = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return _Prepared(InferenceSession(given, providers=None if device == "CPU" else [device]))


def is_compatible(model: Any, device: str = "CPU", **options: Any) -> bool:
    """Whether `prepare` would accept it."""
    try:
        return bool(prepare(model, device))
    except (ValueError, BackendError):
        return False


def run_model(model: Any, inputs: Any, device: str = "CPU", **options: Any) -> tuple[Any, ...]:
    return prepare(model, device).run(inputs)


def run_node(
    node: Any,
    inputs: Sequence[Any] | Mapping[str, Any],
    device: str = "CPU",
    outputs_info: object = None,
    **options: Any,
) -> tuple[Any, ...]:
    """Run one NodeProto, at `opset_version` or else the latest."""
    helper, names = onnx.helper, filter(None, node.input)
    given = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
    types = {
        name: helper.np_dtype_to_tensor_dtype(np.asarray(x).dtype) for name, x in given.items()
    }
    graph = helper.make_graph(
        [node],
        node.op_type,
        [helper.make_tensor_value_info(name, code, None) for name, code in types.items()],
        [helper.make_empty_tensor_value_info(name) for name in node.output if name],
    )
    version = options.get("opset_version", onnx.defs.onnx_opset_version())
    opsets = [helper.make_opsetid(node.domain, version)]
    return run_model(helper.make_model(graph, opset_imports=opsets), given, device)
