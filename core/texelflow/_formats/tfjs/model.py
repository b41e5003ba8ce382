"""A loaded graph model."""

from typing import Any

from texelflow._base.forks import ProcessLock
from texelflow._base.spec import Spec
from texelflow._formats.files import ModelFiles
from texelflow._formats.tfjs.interface import Signature
from texelflow._formats.tfjs.program import parse_program
from texelflow._formats.weights import read_weights
from texelflow._graphs.interpreter import Interpreter
from texelflow._graphs.model import BaseGraphModel
from texelflow._graphs.nodes import CONTROL, Port, Values
from texelflow._graphs.table import Store
from texelflow._runtime.context import changed_context
from texelflow._runtime.tensor import Tensor


class GraphModel(BaseGraphModel):
    """A TensorFlow.js graph model. Only `tx.load_model` makes one."""

    _format = "graph-model"

    def __init__(self, _files: ModelFiles, /) -> None:
        weights: dict[str, Tensor] = {}
        self._build(_files.document, weights)  # A bad graph is refused before its weights are read.
        arrays = read_weights(_files, _files.document.get("weightsManifest") or ())
        weights |= {name: Tensor(Spec.of(array), array) for name, array in arrays.items()}

    def _build(self, document: dict[str, Any], weights: dict[str, Tensor]) -> None:
        self._document = document
        program = parse_program(document)
        [initializer] = program.others
        signature = Signature(document, program.main, initializer)
        effects = [Port(name, CONTROL) for name in initializer.sinks()]
        wanted = [*signature.resources.values(), *effects]
        self._initializer = program.prepare(initializer, (), wanted)
        self._lock = ProcessLock()
        self._resource_ports = list(signature.resources)
        self._resources: Values | None = None
        super().__init__(program, signature, Store(weights), self._resource_ports)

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
