"""Turns a traced graph into steps that reuse memory where nothing else can see it."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from texelflow.extend import Array, Graph, Node, Replay
from texelflow.kernels.conv import Convolution
from texelflow.kernels.matmul import BatchMatMul
from texelflow.kernels.reduce import Reduction
from texelflow.kernels.resize import ResizeBilinear
from texelflow.kernels.shape import PadV2
from texelflow.kernels.slicing import Concat
from texelflow_cpu._chain import Chain, can_chain
from texelflow_cpu._table import run_call

Step = Callable[[dict[int, Array]], None]

# These always write a new array, and never return a view of an input.
_COPYING = (Convolution, BatchMatMul, Reduction, ResizeBilinear, PadV2, Concat)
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


def planned(graph: Graph[Array]) -> Replay[Array]:
    constants = {slot: data for slot, (_, data) in graph.constants.items()}
    groups = _groups(graph.nodes)
    last_use = {s: i for i, group in enumerate(groups) for n in group for s in n.inputs + n.outputs}
    last_use |= dict.fromkeys(graph.outputs, len(groups))
    copying = {id(n): _chains(n) or isinstance(n.call.kernel, _COPYING) for n in graph.nodes}
    unshared = {slot for node in graph.nodes if copying[id(node)] for slot in node.outputs}
    unshared -= {slot for node in graph.nodes if not copying[id(node)] for slot in node.inputs}
    finished: dict[int, set[int]] = defaultdict(set)
    for slot, i in last_use.items():
        finished[i].add(slot)

    steps: list[tuple[Step, set[int]]] = []
    for i, group in enumerate(groups):
        needed = {slot for node in group for slot in node.outputs} - finished[i]
        chain = _chains(group[0]) and Chain(group, needed, finished[i] & unshared, constants)
        steps.append((chain or _alone(group[0]), finished[i]))

    def replay(inputs: Sequence[Array]) -> Sequence[Array]:
        slots = constants | dict(zip(graph.inputs, inputs, strict=True))
        for step, done in steps:
            step(slots)
            for slot in done:
                slots.pop(slot, None)
        return [slots[slot] for slot in graph.outputs]

    return replay
