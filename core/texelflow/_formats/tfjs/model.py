"""A loaded graph model."""

from collections.abc import Mapping, Sequence
from typing import Any

from texelflow._base.forks import ProcessLock
from texelflow._base.spec import Spec
from texelflow._base.text import printable
from texelflow._formats.files import ModelFiles
from texelflow._formats.tfjs.differences import warn_of_differences
from texelflow._formats.tfjs.interface import Signature
from texelflow._formats.tfjs.program import parse_program
from texelflow._formats.weights import read_weights
from texelflow._graphs.interpreter import Interpreter
from texelflow._graphs.model import BaseGraphModel
from texelflow._graphs.nodes import CONTROL, Port, Values
from texelflow._graphs.table import Store
from texelflow._runtime.context import changed_context
from texelflow._runtime.tensor import Tensor


class _Outputs(dict[str, Any]):
    """Outputs by name, which their `structuredOutputKeys` find as well."""

    aliases: Mapping[str, str] = {}

    def __missing__(self, key: str) -> Any:
        return self[self.aliases[key]]

    def __contains__(self, key: object) -> bool:
        return key in self.aliases or super().__contains__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return super().get(self.aliases.get(key, key), default)


class GraphModel(BaseGraphModel):
    """A TensorFlow.js graph model. Only `tx.load_model` makes one."""

    _format = "graph-model"

    def __init__(self, _files: ModelFiles, /) -> None:
        weights: dict[str, Tensor] = {}
        self._build(_files.document, weights)  # A bad graph is refused before its weights are read.
        arrays = read_weights(_files, _files.document.get("weightsManifest") or ())
        weights |= {name: Tensor(Spec.of(array), array) for name, array in arrays.items()}
        warn_of_differences(self._program.all_nodes())

    def _build(self, document: dict[str, Any], weights: dict[str, Tensor]) -> None:
        self._document = document
        program = parse_program(document)
        [initializer] = program.others
        signature = Signature(document, program.main, initializer)
        effects = [Port(name, CONTROL) for name in initializer.sinks()]
        wanted = [*signature.resources.values(), *effects]
        self._initializer = program.prepare(initializer, (), wanted)
        self._aliases = {key: info.name for key, info in signature.aliases.items()}
        self._lock = ProcessLock()
        self._resource_ports = list(signature.resources)
        self._resources: Values | None = None
        super().__init__(program, signature, Store(weights), self._resource_ports)

    def predict(self, inputs: Any = (), outputs: str | Sequence[str] | None = None) -> Any:
        return self._aliased(super().predict(inputs, outputs), outputs)

    def __call__(self, inputs: Any = (), outputs: str | Sequence[str] | None = None) -> Any:
        return self._aliased(super().__call__(inputs, outputs), outputs)

    def _aliased(self, results: Any, asked: object) -> Any:
        if self._aliases and asked is None and isinstance(results, dict):
            results = _Outputs(results)
            results.aliases = self._aliases
        return results

    def summary(self) -> None:
        super().summary()
        for key, name in self._aliases.items():
            print(printable(f"The output {name} is also called {key}"))

    def _own_feeds(self) -> Values:
        """Run the initializer, once. Gives the inputs that it makes."""
        with self._lock.here():
            if self._resources is None:
                interpreter = Interpreter(self._program, self._store, self.max_iterations)
                with changed_context(hooks=(), recorder=None):
                    made = interpreter.run(self._initializer, {})
                self._resources = dict(zip(self._resource_ports, made, strict=False))
            return self._resources

    def __getstate__(self) -> tuple[Any, ...]:
        return self._document, self._store.weights, self.max_iterations

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        document, weights, max_iterations = state
        self._build(document, weights)
        self.max_iterations = max_iterations
