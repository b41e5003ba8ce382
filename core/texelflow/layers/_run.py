"""What travels beside the tensors while layers run: masks, logits and penalties."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from texelflow._ops import every as ops
from texelflow._runtime.context import CONTEXT
from texelflow._runtime.tensor import Tensor
from texelflow.kernels.fused import Activation
from texelflow.layers._parts import activations

Logits = tuple[Literal["softmax", "sigmoid"], Tensor]


@dataclass
class Notes:
    """What the layers of one pass through a model leave for its loss."""

    penalties: list[Tensor] = field(default_factory=list)
    logits: dict[int, Logits] = field(default_factory=dict)
    #: The first outputs of each layer by its id, if someone wants them.
    results: dict[int, Any] | None = None


def mask_of(x: Any) -> Tensor | None:
    """Which steps of a layer's output are real, as opposed to padding."""
    return x._mask if isinstance(x, Tensor) else None


def set_mask(x: Tensor, mask: Tensor | None) -> None:
    x._mask = mask


def with_mask(x: Tensor, mask: Tensor | None) -> Tensor:
    """The same values and logits as a new tensor, since x may be the caller's own."""
    y = ops.copy(x)
    set_mask(y, mask)
    return y if (logits := logits_of(x)) is None else set_logits(y, logits)


def logits_of(y: Tensor) -> Logits | None:
    notes: Notes | None = CONTEXT.get().notes
    return None if notes is None else notes.logits.get(y._serial)


def set_logits(y: Tensor, logits: Logits) -> Tensor:
    if (notes := CONTEXT.get().notes) is not None:
        notes.logits[y._serial] = logits
    return y


def activate(activation: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Apply an activation, and remember the logits from which a loss is computed stably."""
    y = activation(x)
    if activation is activations.softmax:
        return set_logits(y, ("softmax", x))
    return set_logits(y, ("sigmoid", x)) if activation is activations.sigmoid else y


def split_activation(activation: Any) -> tuple[Activation, Callable[[Tensor], Tensor]]:
    """The part that a product's kernel can apply, and the rest. Sigmoid must keep its logits."""
    fusable: list[Activation] = ["relu", "relu6", "elu"]
    for name in fusable:
        if activation is getattr(activations, name):
            return name, activations.linear
    return "linear", activation
