"""The passes in their order: rewrites, then decomposition into the backend's own kernels."""

import contextlib
from collections.abc import Sequence
from typing import Any

from texelflow._base.kernel import Trait
from texelflow._runtime.context import Tensors
from texelflow._runtime.dispatch import UnsupportedKernelError
from texelflow._runtime.graph import Node
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.passes.merge import merged
from texelflow._transforms.passes.sink import sunk, worth_sinking
from texelflow._transforms.passes.walk import rewritten
from texelflow._transforms.recording import Recording
from texelflow.kernels.shape import Transpose


def lowered(recording: Recording, outputs: Sequence[Tensor]) -> list[Tensor]:
    """The same outputs from native calls alone."""
    outputs = _improved(recording, outputs)
    if _is_native(recording, outputs):
        return outputs
    # Decompositions bring transposes, reshapes and pads of their own.
    return _decomposed(recording, _improved(recording, _decomposed(recording, outputs)))


def _improved(recording: Recording, outputs: Sequence[Tensor]) -> list[Tensor]:
    nodes = recording.live_nodes(outputs)
    transposes = any(isinstance(node.call.kernel, Transpose) for node in nodes)
    sinking = worth_sinking(nodes) if transposes else ()

    def rule(node: Node, inputs: Tensors) -> Any:
        kernel = node.call.kernel
        if not (kernel.__module__.startswith("texelflow.") or Trait.ELEMENTWISE in kernel.traits):
            return None  # A user's subclass may mean something else than its base.
        # A backend need only run the kernels that the function itself calls.
        with contextlib.suppress(UnsupportedKernelError):
            return (node in sinking and sunk(node, inputs)) or merged(node, inputs)
        return None

    return rewritten(recording, outputs, rule)


def _decomposed(recording: Recording, outputs: list[Tensor]) -> list[Tensor]:
    def rule(node: Node, inputs: Tensors) -> Any:
        call = node.call
        return call.function(call.kernel, *inputs) if call.route == "decomposed" else None

    while not _is_native(recording, outputs):
        outputs = rewritten(recording, outputs, rule)
    return outputs


def _is_native(recording: Recording, outputs: Sequence[Tensor]) -> bool:
    return all(node.call.route != "decomposed" for node in recording.live_nodes(outputs))
