"""What losses and metrics share: the labels that they take, and weighted sums of their values."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from texelflow._base.dtypes import working_float
from texelflow._base.spec import Array, Shape
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor, host_dtype, tensor
from texelflow._training.settings import Fixed, snake_case

Labels = Literal["anything", "numbers", "probabilities", "signs", "classes"]
OpenShape = Sequence[int | None]
#: A sum, and what to divide it by. Those of batches add up to that of the whole data.
Tally = tuple[Tensor, Tensor | float]


def _fits(shape: Shape, wanted: OpenShape) -> bool:
    return len(shape) == len(wanted) and all(
        n in (None, m) for n, m in zip(wanted, shape, strict=True)
    )


@dataclass(eq=False)
class Measure(Fixed):
    """Compares labels with predictions."""

    _: KW_ONLY
    name: str = ""

    _labels: ClassVar[Labels] = "numbers"

    def __post_init__(self) -> None:
        if not isinstance(self.name, str | None):
            raise TypeError(f"a name is a string, got {self.name!r}")
        vars(self)["name"] = self.name or snake_case(type(self).__name__)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        """One value for each sample, or for each step of each sample, from float32 tensors."""
        raise NotImplementedError

    def _label_shape(self, given: Shape, output: OpenShape) -> Shape:
        """The shape that `call` gets. A last axis of 1 may come or go; nothing is broadcast."""
        wanted = tuple(output[:-1] if self._labels == "classes" else output)
        for shape in (given, (*given, 1), given[:-1] if given[-1:] == (1,) else given):
            if _fits(shape, wanted):
                return shape
        if self._labels == "anything":
            return given
        hint = ""
        if self._labels == "classes" and _fits(given, output):
            hint = "; for one-hot labels, use the variant without 'sparse'"
        elif self._labels == "probabilities" and _fits(given, output[:-1]):
            hint = "; for class numbers, use sparse_categorical_crossentropy or tx.one_hot"
        raise ValueError(f"{self.name} needs labels of shape {wanted}, got {given}{hint}")

    def _check(self, labels: Array, output: OpenShape) -> None:
        self._label_shape(labels.shape, output)
        if self._labels == "anything":
            return
        if self._labels == "classes":
            count = output[-1] or np.inf
            good = (labels >= 0) & (labels < count) & (labels == np.floor(labels))
            wanted = f"whole numbers from 0 to {count - 1}"
        elif self._labels == "probabilities":
            good, wanted = (labels >= 0) & (labels <= 1), "between 0 and 1"
        elif self._labels == "signs":
            good, wanted = np.isin(labels, (-1, 0, 1)), "-1 or 1, or else 0 or 1"
        else:
            good, wanted = np.isfinite(labels), "finite"
        if not good.all():
            position = [int(i) for i in np.argwhere(~good)[0]]
            raise ValueError(
                f"{self.name} needs labels that are {wanted}, "
                f"got {labels[tuple(position)]:g} at {position}"
            )

    def _aligned(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return y_true.reshape(self._label_shape(y_true.shape, y_pred.shape))

    def _values(self, y_true: Tensor, y_pred: Tensor, logits: Any = None) -> Tensor:
        """`logits` is the name of the activation that gave `y_pred` and its input, if known."""
        return tensor(
            self.call(self._aligned(y_true, y_pred), y_pred), working_float(y_pred.spec.dtype)
        )

    def _operands(self, y_true: TensorLike, y_pred: TensorLike) -> tuple[Tensor, Tensor]:
        y_pred = tensor(y_pred, working_float(host_dtype(y_pred, "float32")))
        labels = as_tensor(y_true, y_pred.spec.dtype)
        if labels._host is not None:
            self._check(labels._host, y_pred.shape)
        return labels.astype(y_pred.dtype), y_pred


def _spread(factor: Tensor, values: Tensor, what: str) -> Tensor:
    """Line the factor up with the first axes of the values."""
    shape = factor.shape
    if len(shape) == values.ndim + 1 and shape[-1] == 1:
        shape = shape[:-1]
    if len(shape) > values.ndim or any(
        n not in (1, m) for n, m in zip(shape, values.shape, strict=False)
    ):
        raise ValueError(
            f"{what} of shape {factor.shape} does not fit a loss or metric of shape {values.shape}"
        )
    return factor.reshape(*shape, *(1,) * (values.ndim - len(shape)))


def weighted(values: Tensor, weights: TensorLike | None) -> Tensor:
    if weights is None:
        return values
    return values * _spread(
        tensor(weights, working_float(values.spec.dtype)), values, "a sample weight"
    )


def tallied(values: Tensor, mask: Tensor | None, weights: Tensor | None = None) -> Tally:
    """The sum and the number of the values that the mask keeps, each counted by its weight."""
    if weights is not None:
        counts = weighted(ops.ones_like(values), weights)
        return tallied(values * counts, mask)[0], tallied(counts, mask)[0]
    # Values with fewer axes come from a function that has reduced the masked axis itself.
    if mask is None or mask.ndim > values.ndim:
        return values.sum(), float(values.size)
    keep = ops.broadcast_to(_spread(mask.astype("bool"), values, "a mask"), values.shape)
    return ops.where(keep, values, 0).sum(), keep.astype("float32").sum()


def batch_tally(
    values: Tensor, mask: Tensor | None, samples: int, weights: Tensor | None = None
) -> Tally:
    """Like `tallied`, but one value for a whole batch counts once for each of its samples."""
    if values.ndim or weights is not None:
        return tallied(values, mask, weights)
    return values * samples, float(samples)


def ratio(tally: Tally) -> Tensor:
    total, count = tally
    return ops.divide_no_nan(total, count) if isinstance(count, Tensor) else total / (count or 1)


def last_mean(x: Tensor) -> Tensor:
    """The mean along the last axis, unless that is the only one and so holds the samples."""
    return x.mean(-1) if x.ndim > 1 else x
