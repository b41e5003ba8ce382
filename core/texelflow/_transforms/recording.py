"""Kernel calls as nodes between numbered slots, and the tensors that stand in for those."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, Self, TypeVar

from texelflow._base.kernel import Kernel
from texelflow._base.spec import Spec
from texelflow._runtime.backend import Backend
from texelflow._runtime.context import CONTEXT, ORIGIN, Tensors
from texelflow._runtime.graph import Call, Graph, Node
from texelflow._runtime.tensor import Tensor, TracingError

_Kernel = TypeVar("_Kernel", bound=Kernel)


class Recording:
    """Kernels whose inputs are all constant never get here: they run."""

    def __init__(self, backend: Backend[Any]) -> None:
        self.backend = backend
        self.inputs: dict[int, Spec] = {}
        self._specs: list[Spec] = []
        self._constants: dict[int, Tensor] = {}
        self._constant_slots: dict[int, int] = {}
        self._nodes: dict[object, Node] = {}
        self._writers: dict[int, Node] = {}
        self._earlier: Recording | None = None

    def record(self, call: Call, inputs: Sequence[Tensor]) -> Tensors:
        if CONTEXT.get().backend is not self.backend:
            raise TracingError("a function under jit runs on one backend; switch outside it")
        slots = tuple(map(self.slot_of, inputs))
        key = (call.kernel, slots)
        if key not in self._nodes:  # Kernels are pure, so a repeat can share its outputs.
            node = Node(call, slots, tuple(map(self._new_slot, call.outputs)), ORIGIN.get())
            self._nodes[key] = node
            self._writers.update(dict.fromkeys(node.outputs, node))
        return tuple(map(self.tensor_in, self._nodes[key].outputs))

    def continued(self, given: Sequence[int]) -> Self:
        """A recording that goes on from this one's stand-ins, with these slots as its inputs."""
        later = type(self)(self.backend)
        later._earlier, later._specs = self, self._specs.copy()
        later._constants, later._constant_slots = (
            self._constants.copy(),
            self._constant_slots.copy(),
        )
        later.inputs = {slot: self._specs[slot] for slot in given}
        later._nodes = {
            key: node
            for key, node in self._nodes.items()
            if later.inputs.keys().isdisjoint(node.outputs)
        }
        return later

    @contextlib.contextmanager
    def scratch(self) -> Iterator[None]:
        """Afterwards, bring back the nodes that a block forgets."""
        nodes, writers = self._nodes, self._writers
        yield
        self._nodes, self._writers = nodes, writers

    def forget_nodes(self) -> None:
        self._nodes, self._writers = {}, {}

    def slot_of(self, x: Tensor) -> int:
        if x._traced is not None:
            recording, slot = x._traced
            if recording is not self and recording is not self._earlier:
                raise TracingError(
                    "a tensor from inside jit was kept and used after its trace ended"
                )
            return slot
        storage = id(x._copies)  # Shared by aliases, and kept alive through `_constants`.
        if storage not in self._constant_slots:
            slot = self._constant_slots[storage] = self._new_slot(x.spec)
            self._constants[slot] = x
        return self._constant_slots[storage]

    def tensor_in(self, slot: int) -> Tensor:
        if slot in self._constants:
            return self._constants[slot]
        return Tensor(self._specs[slot], traced=(self, slot))

    def writer_of(self, slot: int) -> tuple[Kernel, list[Tensor]] | None:
        if (node := self._writers.get(slot)) is None:
            return None
        return node.call.kernel, list(map(self.tensor_in, node.inputs))

    def live_nodes(self, outputs: Sequence[Tensor]) -> list[Node]:
        """Those that `outputs` depend on, in the order in which they were called."""
        needed, kept = set(map(self.slot_of, outputs)), []
        for node in reversed(self._nodes.values()):
            if not needed.isdisjoint(node.outputs):
                needed.update(node.inputs)
                kept.append(node)
        return kept[::-1]

    def snapshot(self, outputs: Sequence[Tensor]) -> Graph[Tensor]:
        """The nodes and constants that `outputs` depend on at present."""
        slots, nodes = tuple(map(self.slot_of, outputs)), self.live_nodes(outputs)
        needed = set(slots).union(*(node.inputs for node in nodes))
        constants = {slot: x for slot, x in self._constants.items() if slot in needed}
        return Graph(
            inputs=dict(self.inputs),
            constants={slot: (x.spec, x) for slot, x in constants.items()},
            scalars={
                s: x._host for s, x in constants.items() if x.size == 1 and x._host is not None
            },
            nodes=tuple(nodes),
            outputs=slots,
        )

    def _new_slot(self, spec: Spec) -> int:
        self._specs.append(spec)
        return len(self._specs) - 1


def _writer(x: Tensor, kind: type[Kernel]) -> tuple[Any, list[Tensor]] | None:
    if x._traced is None:
        return None
    owner: Any = x._traced[0]  # A recording, or the slots of `vmap` or `scan`.
    found = owner.writer_of(x._traced[1])
    return found if found and type(found[0]) is kind else None


def made_by(x: Tensor, kind: type[_Kernel]) -> tuple[_Kernel, Tensor] | None:
    """The kernel that made a stand-in, and its first input, if that is exactly of this kind."""
    return (found := _writer(x, kind)) and (found[0], found[1][0])


def inputs_of(x: Tensor, kind: type[Kernel]) -> list[Tensor] | None:
    return (found := _writer(x, kind)) and found[1]
