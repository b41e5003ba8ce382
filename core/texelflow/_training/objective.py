"""Pairs a model's outputs with losses and metrics, and names the figures that they give."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from texelflow._base.fields import number_in
from texelflow._base.spec import Array
from texelflow._graphs.tensor_info import TensorInfo
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor, as_tensor
from texelflow._training.labels import Tally, batch_tally, ratio, tallied, weighted
from texelflow._training.losses import FunctionLoss, Loss, as_loss
from texelflow._training.metrics import Metric, as_metric
from texelflow._transforms.reach import Guarded
from texelflow.layers._network import Forward
from texelflow.layers._parts.configs import is_built_in


def per_output(given: Any, names: Sequence[str], what: str) -> list[Any]:
    """From a list, from a dict by name that may leave some out, or from one value for all."""
    if isinstance(given, Mapping) and "class_name" not in given:
        if unknown := [name for name in given if name not in names]:
            raise ValueError(f"{what} names {unknown}, but the model's outputs are {list(names)}")
        return [given.get(name) for name in names]
    if not isinstance(given, list | tuple):
        return [given] * len(names)
    if len(given) != len(names):
        raise ValueError(f"{what} has {len(given)} items for the outputs {list(names)}")
    return list(given)


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [] if given is None else [given]


class Objective(Guarded):
    """What `compile` was given, for each output. An output without a loss is not trained."""

    def __init__(
        self,
        outputs: Sequence[TensorInfo],
        loss: Any,
        weights: Any,
        metrics: Any,
        weighted_metrics: Any = None,
    ) -> None:
        self.names = [output.name for output in outputs]
        self.shapes = [output.shape or () for output in outputs]
        self.losses = [
            None if item is None else as_loss(item) for item in per_output(loss, self.names, "loss")
        ]
        if not any(self.losses):
            raise ValueError("compile needs a loss, such as loss='mse'")
        if any(loss and loss.reduction == "none" for loss in self.losses):
            raise ValueError("compile needs a loss that gives one number, not reduction='none'")
        self.weights = [
            1.0 if weight is None else number_in("(-inf, inf)", weight, "a loss weight")
            for weight in per_output(weights, self.names, "loss_weights")
        ]
        self.metrics, self.weighted_metrics = self._chosen(metrics), self._chosen(weighted_metrics)
        self._name_figures()

    def _chosen(self, metrics: Any) -> list[list[Loss | Metric]]:
        if isinstance(metrics, list | tuple) and not any(
            isinstance(item, list | tuple) for item in metrics
        ):
            metrics = [metrics if loss else () for loss in self.losses]
        return [
            [as_metric(item, loss, shape) for item in _listed(items)]
            for items, loss, shape in zip(
                per_output(metrics, self.names, "metrics"), self.losses, self.shapes, strict=True
            )
        ]

    def _all_metrics(self) -> Iterator[tuple[int, Loss | Metric, bool]]:
        """Each with the number of its output, and whether it is weighted."""
        for i in range(len(self.names)):
            yield from ((i, metric, False) for metric in self.metrics[i])
            yield from ((i, metric, True) for metric in self.weighted_metrics[i])

    def _name_figures(self) -> None:
        several = len(self.names) > 1
        #: Each figure's name, in order, and whether higher is better, if that is known.
        self.rises: dict[str, bool | None] = {"loss": False}
        for name, loss in zip(self.names, self.losses, strict=True):
            if loss and several:
                self.rises[f"{name}_loss"] = False
        for i, metric, is_weighted in self._all_metrics():
            prefix = f"{self.names[i]}_" * several
            if is_weighted and prefix + metric.name in self.rises:
                prefix += "weighted_"
            if (name := prefix + metric.name) in self.rises:
                raise ValueError(f"two figures are named {name!r}; pass name= to a metric")
            self.rises[name] = _rises(metric)
        #: The number of tallies: the penalty's, the losses' and the metrics'.
        self.length = 1 + sum(map(bool, self.losses)) + len(list(self._all_metrics()))

    def measures(self, output: int) -> list[Loss | Metric]:
        return [
            *_listed(self.losses[output]),
            *self.metrics[output],
            *self.weighted_metrics[output],
        ]

    def __call__(
        self, forward: Forward, labels: Sequence[Any], weights: Sequence[Tensor | None]
    ) -> tuple[Tensor, Tensor]:
        """The loss of a batch, and its tallies laid end to end."""
        penalty = forward.penalty
        samples = next(len(y) for y in labels if y is not None)
        terms = [] if penalty is None else [penalty]
        tallies: list[Tally] = [
            (as_tensor(0.0 if penalty is None else penalty * samples), float(samples))
        ]
        for i, loss in enumerate(self.losses):
            if loss:
                values = loss._values(labels[i], forward.outputs[i], forward.logits[i])
                values, mask = weighted(values, weights[i]), forward.masks[i]
                if loss.reduction == "sum":
                    tallies.append((tallied(values, mask)[0], 1.0))
                else:
                    tallies.append(batch_tally(values, mask, samples))
                term = ratio(tallies[-1])
                terms.append(term if self.weights[i] == 1 else term * self.weights[i])
        for i, metric, is_weighted in self._all_metrics():
            y_true, y_pred, mask = labels[i], forward.outputs[i], forward.masks[i]
            counts = weights[i] if is_weighted else None
            if isinstance(metric, Metric):
                tallies.append(metric._tally(y_true, y_pred, mask, counts))
            else:
                values = metric._values(y_true, y_pred, forward.logits[i])
                tallies.append(batch_tally(values, mask, samples, counts))
        return sum(terms[1:], terms[0]), ops.stack([part for tally in tallies for part in tally])

    def figures(self, tallies: Array) -> dict[str, float]:
        """From the sum of any number of batches' tallies."""
        pairs = tallies.reshape(-1, 2).tolist()
        penalty, *means = (total / (count or 1) for total, count in pairs)
        weights = [w for w, loss in zip(self.weights, self.losses, strict=True) if loss]
        loss = penalty + sum(w * mean for w, mean in zip(weights, means, strict=False))
        shown = means if len(self.names) > 1 else means[1:]
        return dict(zip(self.rises, [loss, *shown], strict=True))


def _rises(metric: Loss | Metric) -> bool | None:
    if isinstance(metric, Loss):
        return None if isinstance(metric, FunctionLoss) else False
    return True if is_built_in(type(metric)) else None
