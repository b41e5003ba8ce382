"""What travels beside the tensors while layers run: masks, logits, penalties and the mode."""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor
from texelflow.kernels.fused import Activation
from texelflow.layers._parts import activations

Logits = tuple[Literal["softmax", "sigmoid"], Tensor]


@dataclass
class Run:
    """One call of an outermost layer."""

    training: bool = False
    penalties: list[Tensor] = field(default_factory=list)
    logits: dict[int, Logits] = field(default_factory=dict)


RUN: ContextVar[Run | None] = ContextVar("texelflow.layers", default=None)
_masks: dict[int, Tensor] = {}


@contextlib.contextmanager
def running(run: Run) -> Iterator[Run]:
    token = RUN.set(run)
    try:
        yield run
    finally:
        RUN.reset(token)


def mask_of(x: Any) -> Tensor | None:
    """Which steps of a layer's output are real, as opposed to padding."""
    return _masks.get(x._serial) if isinstance(x, Tensor) else None


def set_mask(x: Tensor, mask: Tensor) -> None:
    _masks[x._serial] = mask
    weakref.finalize(x, _masks.pop, x._serial, None)


def with_mask(x: Tensor, mask: Tensor) -> Tensor:
    """The same values and logits as a new tensor, since x may be the caller's own."""
    y = ops.copy(x)
    set_mask(y, mask)
    return y if (logits := logits_of(x)) is None else set_logits(y, logits)


def logits_of(y: Tensor) -> Logits | None:
    run = RUN.get()
    return None if run is None else run.logits.get(y._serial)


def set_logits(y: Tensor, logits: Logits) -> Tensor:
    if (run := RUN.get()) is not None:
        run.logits[y._serial] = logits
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
