"""A loaded ONNX model."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from texelflow._base.forks import computed_once
from texelflow._base.frames import callers_level
from texelflow._base.text import printable_errors
from texelflow._base.tree import flatten, unflatten
from texelflow._formats.onnx.graph import Source
from texelflow._formats.onnx.interface import OnnxInterface
from texelflow._formats.onnx.program import Builder
from texelflow._formats.onnx.reader import read_source
from texelflow._formats.onnx.rewrites import in_float32, rewrite, uses_doubles
from texelflow._formats.onnx.values import NoElement, TensorSequence
from texelflow._graphs.model import BaseGraphModel
from texelflow._graphs.table import Store
from texelflow._runtime.context import active_backend
from texelflow._runtime.tensor import Tensor, read_together


def load_onnx(given: Path | bytes) -> "OnnxModel":
    with printable_errors():
        source = read_source(given)
        rewrite(source)
        model = OnnxModel(source)
        if isinstance(given, Path):
            model._origin = given.absolute()
        return model


class OnnxModel(BaseGraphModel):
    """An ONNX model. Only `tx.load_model` makes one."""

    _format = "onnx"
    _interface: OnnxInterface
    #: What it was loaded from, for the file of a layers model that holds it.
    _origin: Path | bytes = b""

    def __init__(self, _source: Source, /) -> None:
        self._source, self._uses_doubles = _source, uses_doubles(_source)
        built = Builder(_source)
        interface = OnnxInterface(_source, built.program.main, built.ports)
        super().__init__(built.program, interface, Store(_source.weights))

    @property
    def metadata(self) -> dict[str, str]:
        """The file's own keys and values, such as the names of its classes."""
        return dict(self._source.metadata["custom_metadata_map"])

    def predict(self, inputs: Any = (), outputs: str | Sequence[str] | None = None) -> Any:
        """Run on one input, a list, or a dict by name. Gives an array, or a dict of several.

        `outputs` names outputs, values or nodes to return instead: one name gives an array, and a
        list of names a dict. Arrays have the dtypes that the file declares, and text is `str`.
        """
        result = self(inputs, outputs)
        single = outputs if isinstance(outputs, str) else self.outputs[0].name
        named = result if isinstance(result, dict) else {single: result}
        parts = {name: flatten(y) for name, y in named.items() if y is not None}
        arrays = iter(read_together([x for tensors, _ in parts.values() for x in tensors]))
        for name, (tensors, structure) in parts.items():
            declared = [self._interface.as_declared(name, next(arrays)) for _ in tensors]
            named[name] = unflatten(structure, declared)
        return named if named is result else named[single]

    def __call__(self, inputs: Any = (), outputs: str | Sequence[str] | None = None) -> Any:
        """Like `predict`, but gives tensors, and works inside `grad` and `jit`."""
        if (symbols := self._on_symbols(inputs, outputs)) is not None:
            return symbols
        if self._uses_doubles and "float64" not in active_backend().dtypes:
            return self._without_float64()(_without_doubles(inputs), outputs)
        return super().__call__(inputs, outputs)

    def _without_float64(self) -> "OnnxModel":
        if not self._uses_doubles:
            return self
        self._in_float32.max_iterations = self.max_iterations
        return self._in_float32

    @computed_once
    def _in_float32(self) -> "OnnxModel":
        warnings.warn(
            "the model has float64, which GPU backends lack, so it computes in float32 there; "
            "the backend 'cpu' keeps all the digits",
            stacklevel=callers_level(),
        )
        return OnnxModel(in_float32(self._source))

    def count_params(self) -> int:
        """The number of values in all the file's weights."""
        return self._source.parameters

    def _op_counts(self) -> dict[str, int]:
        return dict(self._source.op_counts)

    def _output(self, name: str, value: Any) -> Any:
        if isinstance(value, TensorSequence):
            return list(value.items)
        return None if isinstance(value, NoElement) else super()._output(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            OnnxModel,
            (self._source,),
            {"max_iterations": self.max_iterations, "_origin": self._origin},
        )


def _without_doubles(value: Any) -> Any:
    """An input refuses a float64 tensor in place of a float32 one, though it narrows an array."""
    if isinstance(value, dict):
        return {name: _without_doubles(x) for name, x in value.items()}
    if isinstance(value, list | tuple):
        return [_without_doubles(x) for x in value]
    is_double = isinstance(value, Tensor) or hasattr(value, "astype")
    return value.astype("float32") if is_double and value.dtype == "float64" else value
