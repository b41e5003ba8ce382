"""Losses. Each reduces the last axis, and gives one value per sample."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal, TypeVar

from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow._training.labels import Labels, Measure, last_mean, ratio, tallied, weighted
from texelflow.layers._parts.configs import Registry

LOSSES = Registry("loss")

# How close to 0 or 1 a probability, and how close to 0 a divisor, is taken to be at most.
_EPSILON = 1e-7

_Item = TypeVar("_Item")


def register(loss: _Item) -> _Item:
    """Decorate a loss class or function, so that models that use it resume after loading."""
    LOSSES.add(loss)
    return loss


@dataclass(eq=False)
class Loss(Measure):
    """The base of all losses. A subclass writes `call`.

    `reduction` is "sum_over_batch_size" for the mean of the weighted values, "sum", or "none".
    """

    _: KW_ONLY
    reduction: Literal["sum_over_batch_size", "sum", "none"] = "sum_over_batch_size"

    _labels: ClassVar[Labels] = "anything"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reduction not in (known := ("sum_over_batch_size", "sum", "none")):
            raise ValueError(f"the reduction must be one of {known}, got {self.reduction!r}")

    def __call__(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike | None = None
    ) -> Tensor:
        values = weighted(self._values(*self._operands(y_true, y_pred)), sample_weight)
        if self.reduction == "none":
            return values
        return values.sum() if self.reduction == "sum" else ratio(tallied(values, None))


class FunctionLoss(Loss):
    def __init__(self, function: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__(name=getattr(function, "__name__", "function").strip("<>"))
        self.function = function

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return self.function(y_true, y_pred)


def as_loss(description: Any) -> Loss:
    loss = LOSSES.get(description)
    if not callable(loss):
        raise TypeError(f"a loss or metric is a name, an object or a function, not {loss!r}")
    return loss if isinstance(loss, Loss) else FunctionLoss(loss)


class _Regression(Loss):
    _labels = "numbers"


class MeanSquaredError(_Regression):
    """The mean of (y_pred - y_true)²."""

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return last_mean(ops.squared_difference(y_pred, y_true))


class MeanAbsoluteError(_Regression):
    """The mean of |y_pred - y_true|."""

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return last_mean(abs(y_pred - y_true))


class MeanAbsolutePercentageError(_Regression):
    """The mean of 100 |y_pred - y_true| / |y_true|."""

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return 100 * last_mean(abs(y_pred - y_true) / ops.maximum(abs(y_true), _EPSILON))


class MeanSquaredLogarithmicError(_Regression):
    """The mean of (log(1 + y_pred) - log(1 + y_true))², with negative values taken as 0."""

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        true, predicted = (ops.log1p(ops.maximum(y, _EPSILON)) for y in (y_true, y_pred))
        return last_mean(ops.squared_difference(predicted, true))


@dataclass(eq=False)
class Huber(_Regression):
    """Half the squared error up to an error of `delta`, and a straight line beyond."""

    delta: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("(0, inf)", "delta")

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        error = y_pred - y_true
        slope = ops.clip(error, -self.delta, self.delta)
        return last_mean(slope * (error - 0.5 * slope))


class LogCosh(_Regression):
    """The mean of log(cosh(y_pred - y_true))."""

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        error = y_pred - y_true
        # The first form is exact for small errors, and the second cannot overflow.
        near = ops.log1p(2 * ops.square(ops.sinh(0.5 * ops.clip(error, -1.0, 1.0))))
        far = abs(error) + ops.softplus(-2 * abs(error)) - math.log(2)
        return last_mean(ops.where(abs(error) < 1, near, far))


class Poisson(_Regression):
    """The mean of y_pred - y_true log(y_pred)."""

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return last_mean(y_pred - y_true * ops.log(y_pred + _EPSILON))


class CosineSimilarity(_Regression):
    """Minus the cosine of the angle between the two vectors, or 0 if either is zero."""

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        true, predicted = (
            y * ops.rsqrt(ops.maximum(ops.square(y).sum(-1, keepdims=True), 1e-12))
            for y in (y_true, y_pred)
        )
        return -(true * predicted).sum(-1)


def _shortfall(y_true: Tensor, y_pred: Tensor) -> Tensor:
    return ops.relu(1 - ops.where(y_true == 0, -1, y_true) * y_pred)


class Hinge(Loss):
    """The mean of max(0, 1 - y_true y_pred). Labels are -1 or 1, and 0 stands for -1."""

    _labels = "signs"

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return last_mean(_shortfall(y_true, y_pred))


class SquaredHinge(Loss):
    """Like Hinge, with each term squared."""

    _labels = "signs"

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return last_mean(ops.square(_shortfall(y_true, y_pred)))


class CategoricalHinge(Loss):
    """max(0, 1 + the highest other score, or 0, - the right score), for one-hot labels."""

    _labels = "probabilities"

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return ops.relu(1 + ((1 - y_true) * y_pred).max(-1) - (y_true * y_pred).sum(-1))


class KLDivergence(Loss):
    """The sum of y_true log(y_true / y_pred)."""

    _labels = "probabilities"

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return self._from_log(y_true, ops.log(ops.clip(y_pred, _EPSILON, 1.0)))

    def _values(self, y_true: Tensor, y_pred: Tensor, logits: Any = None) -> Tensor:
        if logits is None or logits[0] != "softmax" or type(self) is not KLDivergence:
            return super()._values(y_true, y_pred)
        return self._from_log(self._aligned(y_true, y_pred), ops.log_softmax(logits[1]))

    def _from_log(self, y_true: Tensor, log_pred: Tensor) -> Tensor:
        return _expectation(y_true, ops.log(ops.where(y_true > 0, y_true, 1)) - log_pred)


def _expectation(probabilities: Tensor, values: Tensor) -> Tensor:
    """An impossible outcome adds nothing, even where its value is infinite."""
    return (probabilities * ops.where(probabilities == 0, 0, values)).sum(-1)


@dataclass(eq=False)
class _Crossentropy(Loss):
    from_logits: bool = False

    _labels: ClassVar[Labels] = "probabilities"
    _activation: ClassVar[str] = "softmax"

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return self._of_logits(y_true, y_pred if self.from_logits else self._logits_of(y_pred))

    def _values(self, y_true: Tensor, y_pred: Tensor, logits: Any = None) -> Tensor:
        if self._activation == "softmax" and y_pred.shape[-1:] == (1,):
            raise ValueError(
                f"{self.name} is always 0 with one class; use binary_crossentropy for one output"
            )
        if logits is not None and self.from_logits:
            raise ValueError(
                f"{self.name} has from_logits=True, but the model ends in a {logits[0]}; "
                "leave out one of the two"
            )
        own_call = type(self).call is not _Crossentropy.call
        if logits is None or logits[0] != self._activation or own_call:
            return super()._values(y_true, y_pred)
        return self._of_logits(self._aligned(y_true, y_pred), logits[1])

    def _logits_of(self, probabilities: Tensor) -> Tensor:
        return ops.log(ops.maximum(probabilities, _EPSILON))

    def _of_logits(self, y_true: Tensor, logits: Tensor) -> Tensor:
        raise NotImplementedError


@dataclass(eq=False)
class _Smoothable(_Crossentropy):
    label_smoothing: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("[0, 1]", "label_smoothing")

    def _smoothed(self, y_true: Tensor, classes: int) -> Tensor:
        share = self.label_smoothing
        return y_true * (1 - share) + share / classes if share else y_true


class BinaryCrossentropy(_Smoothable):
    """For independent yes-or-no labels, and probabilities or, with `from_logits`, log-odds."""

    _activation = "sigmoid"

    def _logits_of(self, probabilities: Tensor) -> Tensor:
        return super()._logits_of(probabilities) - super()._logits_of(1 - probabilities)

    def _of_logits(self, y_true: Tensor, logits: Tensor) -> Tensor:
        y = self._smoothed(y_true, 2)
        return last_mean(y * ops.softplus(-logits) + (1 - y) * ops.softplus(logits))


class CategoricalCrossentropy(_Smoothable):
    """For one-hot labels, and probabilities or, with `from_logits`, scores before a softmax."""

    def _of_logits(self, y_true: Tensor, logits: Tensor) -> Tensor:
        return -_expectation(self._smoothed(y_true, logits.shape[-1]), ops.log_softmax(logits))


class SparseCategoricalCrossentropy(_Crossentropy):
    """CategoricalCrossentropy for labels that are class numbers."""

    _labels = "classes"

    def _of_logits(self, y_true: Tensor, logits: Tensor) -> Tensor:
        count = logits.shape[-1]
        values = -_expectation(ops.one_hot(y_true.astype("int32"), count), ops.log_softmax(logits))
        # Labels that the host could not check must not pass for a perfect 0.
        return ops.where((y_true >= 0) & (y_true < count), values, math.nan)


_OTHER_NAMES: dict[type[Loss], list[str]] = {
    MeanSquaredError: ["mse"],
    MeanAbsoluteError: ["mae"],
    MeanAbsolutePercentageError: ["mape"],
    MeanSquaredLogarithmicError: ["msle"],
    Huber: ["huber_loss"],
    LogCosh: [],
    Poisson: [],
    CosineSimilarity: ["cosine", "cosine_proximity"],
    Hinge: [],
    SquaredHinge: [],
    CategoricalHinge: [],
    KLDivergence: ["kld", "kullback_leibler_divergence"],
    BinaryCrossentropy: ["bce"],
    CategoricalCrossentropy: [],
    SparseCategoricalCrossentropy: [],
}
for _loss, _names in _OTHER_NAMES.items():
    LOSSES.add(_loss, *_names)
