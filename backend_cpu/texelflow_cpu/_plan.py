"""Turns a traced graph into steps that reuse memory where nothing else can see it."""

from collections.abc import Callable, Sequence

import numpy as np

from texelflow.extend import Array, Graph, Node, PassInfo, Plan, Trait, last_uses
from texelflow_cpu._chain import Chain, can_chain
from texelflow_cpu._table import BUFFER, quietly, run_call

Step = Callable[[dict[int, Array]], None]

# A smaller tensor gains nothing from a chain.
_SMALLEST_CHAIN = 1024


def _chains(node: Node) -> bool:
    return can_chain(node.call) and node.call.outputs[0].size >= _SMALLEST_CHAIN


def _groups(nodes: Sequence[Node]) -> list[list[Node]]:
    """Runs of elementwise nodes of one shape, and every other node alone."""
    groups: list[list[Node]] = []
    shape = None
    for node in nodes:
        own = node.call.outputs[0].shape if _chains(node) else None
        if own is None or own != shape:
            groups.append([])
        groups[-1].append(node)
        shape = own
    return groups


def _alone(node: Node) -> Step:
    def step(slots: dict[int, Array]) -> None:
        outputs = run_call(node.call, [slots[slot] for slot in node.inputs])
        slots.update(zip(node.outputs, outputs, strict=True))

    return step


def _unshared(nodes: Sequence[Node]) -> set[int]:
    """The slots whose arrays are new, and of which no view is taken."""
    copying = [_chains(node) or Trait.COPIES in node.call.kernel.traits for node in nodes]
    pairs = list(zip(nodes, copying, strict=True))
    new = {slot for node, copies in pairs if copies for slot in node.outputs}
    return new - {slot for node, copies in pairs if not copies for slot in node.inputs}


class CpuPlan(Plan[Array]):
    def __init__(self, graph: Graph[Array]) -> None:
        self._inputs, self._outputs = graph.inputs, graph.outputs
        self._constants = {slot: data for slot, (_, data) in graph.constants.items()}
        self._steps: list[tuple[Step, list[int]]] = []
        self._passes: list[PassInfo] = []
        groups, unshared = _groups(graph.nodes), _unshared(graph.nodes)
        touched = ([s for node in group for s in node.inputs + node.outputs] for group in groups)
        for group, finished in zip(groups, last_uses(touched, set(graph.outputs)), strict=True):
            made = {s: y for n in group for s, y in zip(n.outputs, n.call.outputs, strict=True)}
            needed = made.keys() - finished
            spare = unshared.intersection(finished)
            chain = _chains(group[0]) and Chain(group, needed, spare, self._constants)
            self._steps.append((chain or _alone(group[0]), finished))
            self._passes.append(PassInfo(tuple(group), tuple(made[s] for s in sorted(needed))))

    def passes(self, inputs: Sequence[Array]) -> Sequence[PassInfo]:
        return self._passes

    @quietly
    def __call__(
        self, inputs: Sequence[Array], after_each: Callable[[], None] | None = None
    ) -> Sequence[Array]:
        np.setbufsize(BUFFER)
        slots = self._constants | dict(zip(self._inputs, inputs, strict=True))
        for step, finished in self._steps:
            step(slots)
            for slot in finished:
                slots.pop(slot, None)
            if after_each is not None:
                after_each()
        return [slots[slot] for slot in self._outputs]
