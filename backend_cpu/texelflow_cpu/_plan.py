"""Turns a traced graph into steps that reuse memory where nothing else can see it."""

import functools
from collections.abc import Callable, Mapping, Sequence, Set

import numpy as np

from texelflow.extend import NUMPY_DTYPES, Array, Graph, Node, PassInfo, Plan, Trait, last_uses
from texelflow.kernels.slicing import Slicing
from texelflow_cpu._chain import Chain, can_chain, can_end_chain
from texelflow_cpu._table import BUFFER, bound, quietly, reports_progress, run_call

Step = Callable[[dict[int, Array]], None]

# A smaller tensor gains nothing from a chain.
_SMALLEST_CHAIN = 1024
_LONG_ROW = 128


def _chains(node: Node) -> bool:
    return can_chain(node.call) and node.call.outputs[0].size >= _SMALLEST_CHAIN


def _is_slice(node: Node) -> bool:
    """One with rows so long that a chain reads them sooner in place than from a copy."""
    return isinstance(node.call.kernel, Slicing) and node.call.outputs[0].shape[-1:] >= (_LONG_ROW,)


def _joins(group: Sequence[Node], node: Node) -> bool:
    last, shape = group[-1], group[-1].call.outputs[0].shape
    if _chains(node) and node.call.outputs[0].shape == shape:
        return _chains(last) or (last.outputs[0] in node.inputs and reports_progress(last.call))
    return _chains(last) and node.inputs == last.outputs and can_end_chain(node.call)


def _groups(nodes: Sequence[Node]) -> list[list[Node]]:
    """Runs of elementwise nodes of one shape, each with any convolution before and reduction after.

    Every other node is alone. A slice that would break a run, as in a stencil, goes before it.
    """
    groups: list[list[Node]] = []
    for node in nodes:
        if groups and _is_slice(node) and not any(node.inputs[0] in n.outputs for n in groups[-1]):
            groups.insert(-1, [node])
            continue
        if not (groups and _joins(groups[-1], node)):
            groups.append([])
        groups[-1].append(node)
    return groups


def _alone(node: Node) -> Step:
    call, inputs, output = node.call, node.inputs, node.outputs[0]
    function, dtype = bound(call), NUMPY_DTYPES[call.outputs[0].dtype]

    def one(slots: dict[int, Array]) -> None:
        slots[output] = np.asarray(function(*[slots[slot] for slot in inputs]), dtype)

    def several(slots: dict[int, Array]) -> None:
        outputs = run_call(call, [slots[slot] for slot in inputs])
        slots.update(zip(node.outputs, outputs, strict=True))

    return several if call.kernel.several_outputs else one


def _step(
    group: Sequence[Node],
    needed: Set[int],
    spare: Set[int],
    constants: Mapping[int, Array],
    slices: Set[int],
) -> Step:
    first, *others = group
    if _chains(first):
        return Chain(group, needed, spare, constants, slices)
    if not others:
        return _alone(first)
    # The first node is still reading its inputs while the chain writes.
    chain, function = Chain(others, needed, spare - set(first.inputs), constants), bound(first.call)

    def step(slots: dict[int, Array]) -> None:
        produce = functools.partial(function, *[slots[slot] for slot in first.inputs])
        chain.follow(produce, first.outputs[0], slots)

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
        slices = {node.outputs[0] for node in graph.nodes if _is_slice(node)}
        touched = ([s for node in group for s in node.inputs + node.outputs] for group in groups)
        for group, finished in zip(groups, last_uses(touched, set(graph.outputs)), strict=True):
            made = {s: y for n in group for s, y in zip(n.outputs, n.call.outputs, strict=True)}
            needed = made.keys() - finished
            spare = unshared.intersection(finished)
            self._steps.append((_step(group, needed, spare, self._constants, slices), finished))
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
