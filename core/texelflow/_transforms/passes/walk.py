"""What every pass does: record a trace's live nodes again, replacing some as it goes."""

from collections.abc import Callable, Sequence
from typing import Any

from texelflow._runtime.context import ORIGIN, Tensors
from texelflow._runtime.dispatch import as_tuple, dispatch
from texelflow._runtime.graph import Node
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.recording import Recording

#: From a node and its inputs as they now are, to its outputs, written in kernels. None keeps it.
Rule = Callable[[Node, Tensors], Any]


def rewritten(recording: Recording, outputs: Sequence[Tensor], rule: Rule) -> list[Tensor]:
    """The new outputs. Work that a rule leaves with constants alone is done at once."""
    new: dict[int, Tensor] = {}

    def current(slot: int) -> Tensor:
        return new[slot] if slot in new else recording.tensor_in(slot)

    nodes = recording.live_nodes(outputs)
    recording.forget_nodes()
    for node in nodes:
        ORIGIN.set(node.origin)
        inputs = tuple(map(current, node.inputs))
        if not any(x._traced for x in inputs):
            results = dispatch(node.call.kernel, inputs)
        elif (results := rule(node, inputs)) is None:
            results = recording.record(node.call, inputs)
        new.update(zip(node.outputs, as_tuple(results), strict=True))
    return [current(recording.slot_of(y)) for y in outputs]
