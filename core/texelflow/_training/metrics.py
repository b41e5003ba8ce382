"""Metrics. They hold no state: each gives a sum and a count, which a model adds up over batches."""

from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from texelflow._base.fields import whole_number
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow._training.labels import (
    Labels,
    Measure,
    OpenShape,
    Tally,
    batch_tally,
    last_mean,
    ratio,
    tallied,
)
from texelflow._training.losses import (
    LOSSES,
    BinaryCrossentropy,
    Hinge,
    Loss,
    SquaredHinge,
    as_loss,
)
from texelflow._training.losses import CosineSimilarity as CosineLoss
from texelflow.layers._parts.configs import Registry

METRICS = Registry("metric")

_Item = TypeVar("_Item")


def register(metric: _Item) -> _Item:
    """Decorate a metric class or function, so that models that use it resume after loading."""
    METRICS.add(metric)
    return metric


class Metric(Measure):
    """The base of all metrics. A subclass writes `call`, and the metric is the mean of that."""

    _labels: ClassVar[Labels] = "anything"

    def __call__(self, y_true: TensorLike, y_pred: TensorLike) -> Tensor:
        return ratio(self._tally(*self._operands(y_true, y_pred), None, None))

    def _tally(
        self, y_true: Tensor, y_pred: Tensor, mask: Tensor | None, weights: Tensor | None
    ) -> Tally:
        return batch_tally(
            self._values(y_true, y_pred), mask, len(y_pred) if y_pred.ndim else 1, weights
        )


def as_metric(description: Any, loss: Loss | None, output: OpenShape) -> Metric | Loss:
    """Any loss is a metric too. "accuracy" is the kind that suits the loss and the output."""
    if description in ("accuracy", "acc"):
        scores = isinstance(loss, Hinge | SquaredHinge) or getattr(loss, "from_logits", False)
        if isinstance(loss, BinaryCrossentropy) or len(output) < 2 or output[-1] == 1:
            return BinaryAccuracy(0.0 if scores else 0.5, name=description)
        return _ClassAccuracy(name=description)
    name = description.get("class_name") if isinstance(description, dict) else description
    only_a_loss = isinstance(name, str) and name in LOSSES and name not in METRICS
    if only_a_loss or (isinstance(description, dict) and description.get("is_loss")):
        metric = LOSSES.get(description)
    else:
        metric = METRICS.get(description)
    metric = metric if isinstance(metric, Metric) else as_loss(metric)
    if isinstance(description, str):
        vars(metric)["name"] = description
    return metric


@dataclass(eq=False)
class _Thresholded(Metric):
    threshold: float = 0.5

    _labels: ClassVar[Labels] = "numbers"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("(-inf, inf)", "threshold")

    def _answers(self, y_true: Tensor, y_pred: Tensor) -> tuple[Tensor, Tensor]:
        return self._aligned(y_true, y_pred) > 0.5, y_pred > self.threshold


@register
class BinaryAccuracy(_Thresholded):
    """The share of predictions that lie above `threshold` just where the label is 1."""

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return last_mean(ops.equal(*self._answers(y_true, y_pred)).astype("float32"))


def _share(part: Tensor, whole: Tensor, mask: Tensor | None, weights: Tensor | None) -> Tally:
    return tallied(part.astype("float32"), mask, weights)[0], tallied(
        whole.astype("float32"), mask, weights
    )[0]


@register
class Precision(_Thresholded):
    """Of the predictions above `threshold`, the share whose label is 1."""

    def _tally(
        self, y_true: Tensor, y_pred: Tensor, mask: Tensor | None, weights: Tensor | None
    ) -> Tally:
        true, predicted = self._answers(y_true, y_pred)
        return _share(true & predicted, predicted, mask, weights)


@register
class Recall(_Thresholded):
    """Of the labels that are 1, the share whose prediction lies above `threshold`."""

    def _tally(
        self, y_true: Tensor, y_pred: Tensor, mask: Tensor | None, weights: Tensor | None
    ) -> Tally:
        true, predicted = self._answers(y_true, y_pred)
        return _share(true & predicted, true, mask, weights)


class _ClassAccuracy(Metric):
    """For one-hot labels and class numbers alike."""

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return ops.argmax(y_pred, -1) == self._classes(y_true, y_pred)

    def _classes(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        if y_true.shape == y_pred.shape:
            return ops.argmax(y_true, -1)
        return SparseCategoricalAccuracy(name=self.name)._aligned(y_true, y_pred).astype("int32")


@register
class CategoricalAccuracy(_ClassAccuracy):
    """The share of samples whose highest score is at the 1 of their one-hot label."""

    _labels = "probabilities"


@register
class SparseCategoricalAccuracy(_ClassAccuracy):
    """The share of samples whose highest score is at their class number."""

    _labels = "classes"


@dataclass(eq=False)
class _TopK(_ClassAccuracy):
    k: int = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["k"] = whole_number(self.k, "k")

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        classes = ops.expand_dims(self._classes(y_true, y_pred), -1)
        positions = ops.arange(y_pred.shape[-1])
        own = ops.where(positions == classes, y_pred, 0).sum(-1, keepdims=True)
        # Ties go to the first class, as in argmax, so that equal scores do not all count as hits.
        ahead = (y_pred > own) | ((y_pred == own) & (positions < classes)) | ops.isnan(own)
        return ahead.sum(-1) < self.k


@register
class TopKCategoricalAccuracy(_TopK):
    """The share of samples whose one-hot label is among their `k` highest scores."""

    _labels = "probabilities"


@register
class SparseTopKCategoricalAccuracy(_TopK):
    """The share of samples whose class number is among their `k` highest scores."""

    _labels = "classes"


@register
class CosineSimilarity(Metric):
    """The cosine of the angle between label and prediction. The loss of this name is minus that."""

    _labels = "numbers"

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return -CosineLoss().call(y_true, y_pred)
