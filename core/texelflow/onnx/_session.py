"""`InferenceSession`."""

import contextlib
import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from texelflow._base.text import printable_errors
from texelflow._formats.foreign import onnx_file
from texelflow._formats.onnx.graph import Declared
from texelflow._formats.onnx.model import load_onnx
from texelflow._runtime.context import backend, get_backend
from texelflow._runtime.registry import load_backend
from texelflow.onnx._settings import SessionOptions

_Providers = Sequence[str | tuple[str, Any]] | None


@dataclass(frozen=True)
class NodeArg:
    """An input or an output."""

    name: str
    #: Such as "tensor(float)".
    type: str
    #: An open length is its name, or None.
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _described(values: Iterable[Declared]) -> list[NodeArg]:
    return [NodeArg(x.name, x.type, [] if x.is_sequence else list(x.dims or ())) for x in values]


class InferenceSession:
    """An ONNX model behind onnxruntime's interface. It runs on the backend in use at each call.

    `providers` may name one of texelflow's backends instead. onnxruntime's own providers, and all
    options, are accepted and have no effect.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: object = None,
        providers: _Providers = None,
        provider_options: object = None,
        **options: object,
    ) -> None:
        if isinstance(path_or_bytes, bytes | bytearray | memoryview):
            self._model = load_onnx(bytes(path_or_bytes))
        else:
            with printable_errors():
                file = onnx_file(Path(path_or_bytes)) or Path(path_or_bytes)
            self._model = load_onnx(file)
        self._options, self._source = sess_options or SessionOptions(), self._model._source
        self.set_providers(providers)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
    ) -> list[Any]:
        """An array for each name, or for each output if there are no names."""
        if isinstance(output_names, str):
            raise TypeError(f"output_names is a list or None; did you mean [{output_names!r}]?")
        names = list(output_names or (y.name for y in self._source.main.outputs))
        with backend(self._backend) if self._backend else contextlib.nullcontext():
            results = self._model.predict(dict(input_feed), names)
        return [results[name] for name in names]

    def get_inputs(self) -> list[NodeArg]:
        return _described(self._source.main.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return _described(self._source.main.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default."""
        return _described(self._source.overridable)

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**copy.deepcopy(self._source.metadata))

    def get_providers(self) -> list[str]:
        """The name of the backend that a call would run on."""
        return [self._backend or get_backend()]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in self.get_providers()}

    def disable_fallback(self) -> None:
        """Has no effect, since a session never moves to another backend."""

    def get_session_options(self) -> Any:
        return self._options

    def set_providers(self, providers: _Providers = None, provider_options: object = None) -> None:
        """The first name that is not one of onnxruntime's providers must be a backend's."""
        given = [providers] if isinstance(providers, str) else providers or ()
        names = (each if isinstance(each, str) else each[0] for each in given)
        own = (name for name in names if not name.endswith("ExecutionProvider"))
        self._backend = next((load_backend(name).name for name in own), None)
