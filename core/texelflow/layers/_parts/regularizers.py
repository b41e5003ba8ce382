"""What `texelflow.regularizers` offers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow.layers._parts.configs import Configurable, Registry

__all__ = ["L1", "L1L2", "L2", "Regularizer", "get", "l1", "l1_l2", "l2", "register"]

_REGULARIZERS = Registry("regularizer")
_Item = TypeVar("_Item", bound=Callable[..., Any])


def register(item: _Item) -> _Item:
    """Decorate a Regularizer subclass or a function of a tensor, for saving and loading."""
    _REGULARIZERS.add(item)
    return item


def get(regularizer: Any) -> Any:
    """The regularizer that a name or a config describes. A callable stands for itself."""
    return l1_l2() if regularizer in ("l1_l2", "l1l2") else _REGULARIZERS.get(regularizer)


class Regularizer(Configurable):
    """Called with a tensor, gives a scalar. A subclass writes `__call__`."""

    _registry = _REGULARIZERS

    def __call__(self, x: TensorLike) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(x)")


@register
@dataclass
class L1L2(Regularizer):
    """l1 * sum(|x|) + l2 * sum(x ** 2)."""

    l1: float = 0.0
    l2: float = 0.0

    def __call__(self, x: TensorLike) -> Tensor:
        terms = ((self.l1, ops.abs), (self.l2, ops.square))
        parts = [ops.sum(size(x)) * float(factor) for factor, size in terms if factor]
        return ops.add_n(parts) if parts else as_tensor(0.0)

    def _serialized(self) -> dict[str, Any]:
        if type(self) in (L1, L2):  # TensorFlow.js knows only the general form.
            return L1L2(self.l1, self.l2)._serialized()
        return super()._serialized()


@register
class L1(L1L2):
    """l1 * sum(|x|)."""

    def __init__(self, l1: float = 0.01) -> None:
        super().__init__(l1=l1)


@register
class L2(L1L2):
    """l2 * sum(x ** 2)."""

    def __init__(self, l2: float = 0.01) -> None:
        super().__init__(l2=l2)


def l1_l2(l1: float = 0.01, l2: float = 0.01) -> L1L2:
    """Both penalties, each 0.01 unless given."""
    return L1L2(l1, l2)


l1, l2 = L1, L2
