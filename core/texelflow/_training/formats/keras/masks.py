"""Since Keras 3.8, MultiHeadAttention takes the masks off the very tensors that it is given.

So a layer that reads one of them later, such as the residual sum, gets no mask from it. The weights
were trained that way.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from texelflow._base.order import CycleError, in_order
from texelflow._base.tree import map_leaves
from texelflow._training.formats.calls import Call, Reference, leaves_in_order
from texelflow._training.formats.entries import Json, built_in_class
from texelflow.layers._attention import MultiHeadAttention
from texelflow.layers._layer import ENDS_MASKS

#: A layer's key, and the number of one of its calls.
_Node = tuple[str, int]


def _running_order(calls: Mapping[str, list[Call]], ends: Sequence[Reference]) -> list[_Node]:
    """Keras first runs the calls that lie furthest from the outputs."""

    def makers(tree: Any) -> Iterator[_Node]:
        for x in leaves_in_order(tree):
            if isinstance(x, Reference) and 0 <= x.call < len(calls.get(x.layer, ())):
                yield x.layer, x.call

    def feeders(node: _Node) -> Iterator[_Node]:
        call = calls[node[0]][node[1]]
        return makers([call.args, call.kwargs])

    depths: dict[_Node, int] = {}
    deepest: dict[str, int] = {}
    try:
        nodes = in_order(makers(ends), feeders)
    except CycleError:
        return []  # Building the model reports it.
    for node in reversed(nodes):
        deepest[node[0]] = depths[node] = max(depths.get(node, 0), deepest.get(node[0], 0))
        for feeder in feeders(node):
            depths[feeder] = max(depths.get(feeder, 0), depths[node] + 1)
    return sorted(depths, key=lambda node: -depths[node])


def end_spent_masks(
    entries: dict[str, Json], calls: dict[str, list[Call]], ends: Sequence[Reference]
) -> None:
    """Make each later reader take such a tensor from a new layer, at which its mask ends."""
    spent: set[Reference] = set()

    def unmasked(x: Any) -> Any:
        if not isinstance(x, Reference) or x not in spent:
            return x
        key = f"{x.layer} (unmasked {x.call}, {x.output})"
        config = {"name": key, "activation": "linear", ENDS_MASKS: True}
        entries[key], calls[key] = {"class_name": "Activation", "config": config}, [Call([x], {})]
        return replace(x, layer=key, call=0, output=0)

    for key, number in _running_order(calls, ends):
        call = calls[key][number]
        calls[key][number] = Call(*map_leaves(unmasked, (call.args, call.kwargs)))
        if built_in_class(entries[key]) is MultiHeadAttention:
            given = [*call.args[:3], *map(call.kwargs.get, ("query", "value", "key"))]
            spent.update(x for x in given if isinstance(x, Reference))
