"""Rewrites of a traced graph that help every backend.

Tracing has already folded constants and shared repeated calls. Fusion is each backend's own work.
"""

from collections.abc import Sequence
from typing import Any

from texelflow._runtime.backend import Backend
from texelflow._runtime.dispatch import resolve
from texelflow._runtime.graph import Node
from texelflow.kernels.conv import Convolution, FusedConvolution
from texelflow.kernels.shape import PadV2


def without_dead_nodes(nodes: Sequence[Node], outputs: Sequence[int]) -> list[Node]:
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if needed.intersection(node.outputs):
            needed.update(node.inputs)
            kept.append(node)
    return kept[::-1]


def with_pads_folded(nodes: Sequence[Node], backend: Backend[Any]) -> list[Node]:
    """A convolution that follows zero padding pads by itself, which saves a copy of the image."""
    pads = {node.outputs[0]: node for node in nodes if _pads_space_with_zeros(node)}
    return [
        _padding_itself(node, pads[node.inputs[0]], backend)
        if isinstance(node.call.kernel, Convolution | FusedConvolution) and node.inputs[0] in pads
        else node
        for node in nodes
    ]


def _pads_space_with_zeros(node: Node) -> bool:
    k = node.call.kernel
    if not isinstance(k, PadV2) or k.constant_value or not node.call.inputs[0].size:
        return False
    return len(k.paddings) > 2 and k.paddings[0] == k.paddings[-1] == (0, 0)


def _padding_itself(conv: Node, pad: Node, backend: Backend[Any]) -> Node:
    k: Any = conv.call.kernel
    window = k.window(*(spec.shape for spec in conv.call.inputs[:2]))
    edges = zip(
        pad.call.kernel.attributes["paddings"][1:-1], window.before, window.after, strict=True
    )
    pairs = [(head + before, tail + after) for (head, tail), before, after in edges]
    kernel, specs = (
        k.replace(pad=pairs, dim_rounding_mode=None),
        (pad.call.inputs[0], *conv.call.inputs[1:]),
    )
    call = resolve(backend, kernel, specs)
    return (
        Node(call, (pad.inputs[0], *conv.inputs[1:]), conv.outputs)
        if call.route == "native"
        else conv
    )
