"""Records the kernels that a function runs, as a graph."""

from collections.abc import Callable, Sequence
from typing import Any

from texelflow._base.spec import Spec
from texelflow._base.tree import map_leaves
from texelflow._runtime.backend import Backend, host_backend
from texelflow._runtime.context import CONTEXT, Check, Tensors, run_in_context
from texelflow._runtime.graph import Call, Graph, Node
from texelflow._runtime.tensor import Tensor, TracingError
from texelflow._transforms.passes.rewrites import with_pads_folded, without_dead_nodes


class Trace:
    """Stands in for a backend. Kernels whose inputs are all constant never get here: they run."""

    def __init__(self, backend: Backend[Any]) -> None:
        self.backend = backend
        self.inputs: dict[int, Spec] = {}
        self.sources: list[Callable[[], Tensor]] = []
        self.sinks: dict[Callable[[Tensor], None], Tensor] = {}
        self.state: dict[object, Tensor] = {}
        self.new_variables: list[Any] = []
        self.nodes: list[Node] = []
        #: Checks, with the position of each of their inputs among the trace's own.
        self.checks: list[tuple[Check, list[int | None]]] = []
        self._positions: dict[int, int] = {}
        self._specs: list[Spec] = []
        self._constants: dict[int, Tensor] = {}
        self._constant_slots: dict[int, int] = {}
        self._recorded: dict[object, tuple[int, ...]] = {}

    def argument(self, spec: Spec) -> Tensor:
        if spec.dtype == "string":
            raise TracingError("string tensors live on the host, so they cannot enter jit")
        slot = self._new_slot(spec)
        self._positions[slot] = len(self.inputs)
        self.inputs[slot] = spec
        return self._stand_in(slot)

    def feed(self, source: Callable[[], Tensor], spec: Spec) -> Tensor:
        self.sources.append(source)
        return self.argument(spec)

    def emit(self, sink: Callable[[Tensor], None], value: Tensor) -> None:
        self.sinks[sink] = value

    def check_at_replay(self, check: Check, inputs: Sequence[Tensor]) -> None:
        positions = [self._positions.get(self.slot_of(x)) if x._traced else None for x in inputs]
        if any(position is not None for position in positions):
            self.checks.append((check, positions))

    def record(self, call: Call, inputs: Sequence[Tensor]) -> Tensors:
        if CONTEXT.get().backend is not self.backend:
            raise TracingError("a function under jit runs on one backend; switch outside it")
        slots = tuple(map(self.slot_of, inputs))
        key = (call.kernel, slots)
        if key not in self._recorded:  # Kernels are pure, so a repeat can share its outputs.
            self._recorded[key] = tuple(map(self._new_slot, call.outputs))
            self.nodes.append(Node(call, slots, self._recorded[key]))
        return tuple(map(self._stand_in, self._recorded[key]))

    def slot_of(self, x: Tensor) -> int:
        if x._traced is not None:
            trace, slot = x._traced
            if trace is not self:
                raise TracingError(
                    "a tensor from inside jit was kept and used after its trace ended"
                )
            return slot
        storage = id(x._copies)  # Shared by aliases, and kept alive through `_constants`.
        if storage not in self._constant_slots:
            slot = self._constant_slots[storage] = self._new_slot(x.spec)
            self._constants[slot] = x
        return self._constant_slots[storage]

    def graph(self, outputs: Sequence[Tensor]) -> Graph[Any]:
        """The nodes and constants that `outputs` depend on."""
        slots = tuple(map(self.slot_of, outputs))
        nodes = without_dead_nodes(with_pads_folded(self.nodes, self.backend), slots)
        needed = set(slots).union(*(node.inputs for node in nodes))
        constants = {slot: x for slot, x in self._constants.items() if slot in needed}
        return Graph(
            inputs=self.inputs,
            constants={slot: (x.spec, x._data_on(self.backend)) for slot, x in constants.items()},
            scalars={
                s: x._host for s, x in constants.items() if x.size == 1 and x._host is not None
            },
            nodes=tuple(nodes),
            outputs=slots,
        )

    def _new_slot(self, spec: Spec) -> int:
        self._specs.append(spec)
        return len(self._specs) - 1

    def _stand_in(self, slot: int) -> Tensor:
        return Tensor(self._specs[slot], traced=(self, slot))


def fresh(source: Callable[[], Tensor], spec: Spec) -> Tensor:
    """Call `source` now or, under `jit`, anew at every replay. It returns a tensor of `spec`."""
    recorder = CONTEXT.get().recorder
    return source() if recorder is None else recorder.feed(source, spec)


def result_specs(function: Callable[..., Any], *arguments: Any) -> Any:
    """The specs of the tensors that a function would return, given specs in place of tensors.

    Nothing is computed from the arguments, and no variable changes.
    """
    trace = Trace(host_backend())
    stand_ins = map_leaves(lambda x: trace.argument(x) if isinstance(x, Spec) else x, arguments)
    result = run_in_context(
        lambda: function(*stand_ins), backend=trace.backend, hooks=(), recorder=trace
    )
    return map_leaves(lambda y: y.spec if isinstance(y, Tensor) else y, result)
