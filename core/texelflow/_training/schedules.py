"""Learning rates that depend on the step. They are written in ops, and run on the device."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from texelflow._base.fields import number_in
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow._training.settings import Fixed
from texelflow.layers._parts.configs import Registry

SCHEDULES = Registry("schedule")

_Item = TypeVar("_Item")


def register(schedule: _Item) -> _Item:
    """Decorate a schedule class or function, so that models that use it resume after loading."""
    SCHEDULES.add(schedule)
    return schedule


class LearningRateSchedule(Fixed):
    """A subclass writes `__call__`, in ops."""

    def __call__(self, step: TensorLike) -> Tensor:
        """The rate for the update that follows `step` earlier ones."""
        raise NotImplementedError


@dataclass(eq=False)
class _Periodic(LearningRateSchedule):
    initial_learning_rate: float
    decay_steps: float
    decay_rate: float
    staircase: bool = False

    def __post_init__(self) -> None:
        self._require("[0, inf)", "initial_learning_rate", "decay_rate")
        self._require("(0, inf)", "decay_steps")

    def _periods(self, step: TensorLike) -> Tensor:
        return (ops.floor_divide if self.staircase else ops.divide)(step, self.decay_steps)


@register
class ExponentialDecay(_Periodic):
    """initial_learning_rate * decay_rate ** (step / decay_steps). `staircase` rounds that down."""

    def __call__(self, step: TensorLike) -> Tensor:
        return self.initial_learning_rate * self.decay_rate ** self._periods(step)


@register
class InverseTimeDecay(_Periodic):
    """initial_learning_rate / (1 + decay_rate * step / decay_steps)."""

    def __call__(self, step: TensorLike) -> Tensor:
        return self.initial_learning_rate / (1 + self.decay_rate * self._periods(step))


@register
@dataclass(eq=False)
class PolynomialDecay(LearningRateSchedule):
    """Falls to `end_learning_rate` over `decay_steps`, in a straight line if `power` is 1."""

    initial_learning_rate: float
    decay_steps: float
    end_learning_rate: float = 0.0001
    power: float = 1.0

    def __post_init__(self) -> None:
        self._require("[0, inf)", "initial_learning_rate", "end_learning_rate")
        self._require("(0, inf)", "decay_steps", "power")

    def __call__(self, step: TensorLike) -> Tensor:
        left = ops.relu(self.decay_steps - as_tensor(step)) / self.decay_steps
        drop = self.initial_learning_rate - self.end_learning_rate
        return self.end_learning_rate + drop * left**self.power


@register
@dataclass(eq=False)
class CosineDecay(LearningRateSchedule):
    """Falls along half a cosine wave to `alpha` times its peak, over `decay_steps`.

    With `warmup_target`, it first rises to that peak in a straight line, over `warmup_steps`.
    """

    initial_learning_rate: float
    decay_steps: float
    alpha: float = 0.0
    warmup_target: float | None = None
    warmup_steps: float = 0

    def __post_init__(self) -> None:
        self._require("[0, inf)", "initial_learning_rate", "alpha", "warmup_target", "warmup_steps")
        self._require("(0, inf)", "decay_steps")
        if self.warmup_steps and self.warmup_target is None:
            raise ValueError("CosineDecay needs a warmup_target to go with its warmup_steps")

    def __call__(self, step: TensorLike) -> Tensor:
        step, start = as_tensor(step), self.initial_learning_rate
        peak = start if self.warmup_target is None else self.warmup_target
        done = ops.clip((step - self.warmup_steps) / self.decay_steps, 0.0, 1.0)
        rate = peak * (self.alpha + (1 - self.alpha) / 2 * (1 + ops.cos(math.pi * done)))
        if not self.warmup_steps:
            return rate
        rising = start + (peak - start) / self.warmup_steps * step
        return ops.where(step < self.warmup_steps, rising, rate)


@register
@dataclass(eq=False)
class PiecewiseConstantDecay(LearningRateSchedule):
    """values[i] up to and including step boundaries[i], and the last value after that."""

    boundaries: Sequence[int]
    values: Sequence[float]

    def __post_init__(self) -> None:
        boundaries = tuple(map(int, self.boundaries))
        values = tuple(number_in("[0, inf)", value, "a learning rate") for value in self.values)
        if len(values) != len(boundaries) + 1 or any(
            a >= b for a, b in itertools.pairwise(boundaries)
        ):
            raise ValueError("PiecewiseConstantDecay takes rising boundaries, and one value more")
        vars(self).update(boundaries=boundaries, values=values)

    def __call__(self, step: TensorLike) -> Tensor:
        rate = as_tensor(self.values[0])
        for boundary, value in zip(self.boundaries, self.values[1:], strict=True):
            rate = ops.where(as_tensor(step) > boundary, value, rate)
        return rate
