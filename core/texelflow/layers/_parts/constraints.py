"""What `texelflow.constraints` offers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow.layers._parts.configs import Configurable, Registry

__all__ = ["Constraint", "MaxNorm", "MinMaxNorm", "NonNeg", "UnitNorm", "get", "register"]

_CONSTRAINTS = Registry("constraint")
_Item = TypeVar("_Item", bound=Callable[..., Any])
_Axes = int | Sequence[int]


def register(item: _Item) -> _Item:
    """Decorate a Constraint subclass or a function of a tensor, for saving and loading."""
    _CONSTRAINTS.add(item)
    return item


def get(constraint: Any) -> Any:
    """The constraint that a name or a config describes. A callable stands for itself."""
    return _CONSTRAINTS.get(constraint)


class Constraint(Configurable):
    """Called with a weight's values, gives allowed ones. A subclass writes `__call__`."""

    _registry = _CONSTRAINTS

    def __call__(self, w: TensorLike) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(w)")


def _with_norms(w: TensorLike, axis: _Axes, wanted: Callable[[Tensor], TensorLike]) -> Tensor:
    norms = ops.sqrt(ops.sum(ops.square(w), axis, keepdims=True))
    return ops.multiply(w, ops.divide(wanted(norms), norms + 1e-7))


@register
@dataclass
class NonNeg(Constraint):
    """Raises negative values to zero."""

    def __call__(self, w: TensorLike) -> Tensor:
        return ops.relu(w)


@register
@dataclass
class MaxNorm(Constraint):
    """Shrinks the vectors along `axis` that are longer than `max_value`."""

    max_value: float = 2.0
    axis: _Axes = 0

    def __call__(self, w: TensorLike) -> Tensor:
        return _with_norms(w, self.axis, lambda norms: ops.minimum(norms, self.max_value))


@register
@dataclass
class UnitNorm(Constraint):
    """Scales the vectors along `axis` to length 1."""

    axis: _Axes = 0

    def __call__(self, w: TensorLike) -> Tensor:
        return _with_norms(w, self.axis, lambda norms: 1.0)


@register
@dataclass
class MinMaxNorm(Constraint):
    """Moves the lengths of the vectors along `axis` a share `rate` of the way into a range."""

    min_value: float = 0.0
    max_value: float = 1.0
    rate: float = 1.0
    axis: _Axes = 0

    def __call__(self, w: TensorLike) -> Tensor:
        def wanted(norms: Tensor) -> Tensor:
            return norms + self.rate * (ops.clip(norms, self.min_value, self.max_value) - norms)

        return _with_norms(w, self.axis, wanted)
