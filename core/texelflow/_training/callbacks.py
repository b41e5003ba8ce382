"""Code that `fit` runs between batches and epochs."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from texelflow._base.fields import number_in, one_of, whole_number
from texelflow._base.text import printable
from texelflow._runtime.tensor import Tensor

Logs = dict[str, float]


class Callback:
    """Override any of the methods. Epochs and batches count from 0.

    `model` is the model being trained; set its `stop_training` to end after the present batch.
    `params` has "epochs", "steps" and "verbose".
    """

    model: Any
    params: dict[str, Any]

    def on_train_begin(self, logs: Logs) -> None: ...

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None: ...

    def on_train_batch_begin(self, batch: int, logs: Logs) -> None:
        self.on_batch_begin(batch, logs)

    def on_train_batch_end(self, batch: int, logs: Mapping[str, float]) -> None:
        """`logs` has the epoch's means so far. Looking into it waits for the device."""
        self.on_batch_end(batch, logs)

    def on_batch_begin(self, batch: int, logs: Logs) -> None:
        """Another name for `on_train_batch_begin`."""

    def on_batch_end(self, batch: int, logs: Mapping[str, float]) -> None:
        """Another name for `on_train_batch_end`."""

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        """What is added to `logs` reaches later callbacks and the history."""

    def on_train_end(self, logs: Logs) -> None: ...


def _require_events(names: Iterable[str]) -> None:
    known = [name for name in vars(Callback) if name.startswith("on_")]
    if unknown := sorted(set(names) - set(known)):
        raise TypeError(f"fit would never call {unknown}; it calls {known}")


def checked(callback: object) -> Callback:
    if not isinstance(callback, Callback):
        raise TypeError(f"{callback!r} is not a tx.callbacks.Callback; see LambdaCallback")
    kind = type(callback)
    _require_events(n for n in dir(kind) if n.startswith("on_") and callable(getattr(kind, n)))
    return callback


class LambdaCallback(Callback):
    """A callback made of functions, each named like the method that it stands for."""

    def __init__(self, **functions: Callable[..., Any] | None) -> None:
        _require_events(functions)
        vars(self).update({name: f for name, f in functions.items() if f is not None})


class History(Callback):
    """What `fit` returns: `history` has each figure's values, for the epochs in `epoch`."""

    def __init__(self) -> None:
        self.epoch: list[int] = []
        self.history: dict[str, list[float]] = {}

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self.epoch.append(epoch)
        for name, value in logs.items():
            self.history.setdefault(name, []).append(value)


class _Monitor(Callback):
    """Follows the best value of one figure."""

    monitor: str
    mode: Literal["auto", "min", "max"]
    min_delta: float = 0.0

    def __post_init__(self) -> None:
        one_of(("auto", "min", "max"), self.mode, "the mode")
        number_in("[0, inf)", self.min_delta, "min_delta")
        self.best: float | None = None

    def _improves(self, logs: Logs) -> bool:
        if self.monitor not in logs:
            needs = "; pass validation data to fit" if self.monitor.startswith("val_") else ""
            raise ValueError(
                f"{type(self).__name__} monitors {self.monitor!r}, "
                f"but the figures are {list(logs)}{needs}"
            )
        value, sign = logs[self.monitor], 1 if self._rises() else -1
        if math.isnan(value) or (
            self.best is not None and sign * (value - self.best) <= self.min_delta
        ):
            return False
        self.best = value
        return True

    def _rises(self) -> bool:
        if self.mode != "auto":
            return self.mode == "max"
        rises = self.model._compiled().objective.rises.get(self.monitor.removeprefix("val_"))
        if rises is None:
            raise ValueError(f"pass mode='min' or 'max' to say when {self.monitor!r} is better")
        return bool(rises)


@dataclass(eq=False)
class EarlyStopping(_Monitor):
    """Stops once `monitor` has not improved by more than `min_delta` for `patience` epochs.

    With `restore_best_weights`, the model ends with its best weights, stopped early or not.
    Afterwards `best` and `best_epoch` tell of those, and `stopped_epoch` is 0 if it did not stop.
    """

    monitor: str = "val_loss"
    _: KW_ONLY
    min_delta: float = 0.0
    patience: int = 0
    verbose: int = 0
    mode: Literal["auto", "min", "max"] = "auto"
    baseline: float | None = None
    restore_best_weights: bool = False
    start_from_epoch: int = 0

    def on_train_begin(self, logs: Logs) -> None:
        whole_number(self.patience, "patience", least=0)
        self.best, self._waited = self.baseline, 0
        self.best_epoch: int | None = None
        self.stopped_epoch = 0
        self._best_weights: list[Tensor] = []

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if epoch < self.start_from_epoch:
            return
        if self._improves(logs):
            self.best_epoch, self._waited = epoch, 0
            if self.restore_best_weights:
                self._best_weights = [weight.value for weight in self.model.weights]
            return
        self._waited += 1
        if self._waited >= self.patience:
            self.stopped_epoch, self.model.stop_training = epoch, True
            if self.verbose:
                figure = printable(self.monitor)
                print(f"Stopping after epoch {epoch + 1}: {figure} no longer improves")

    def on_train_end(self, logs: Logs) -> None:
        for weight, value in zip(self.model.weights, self._best_weights, strict=False):
            weight.assign(value)
        self._best_weights = []


@dataclass(eq=False)
class ReduceLROnPlateau(_Monitor):
    """Multiplies the learning rate by `factor` after `patience` epochs without improvement."""

    monitor: str = "val_loss"
    _: KW_ONLY
    factor: float = 0.1
    patience: int = 10
    verbose: int = 0
    mode: Literal["auto", "min", "max"] = "auto"
    min_delta: float = 0.0001
    cooldown: int = 0
    min_lr: float = 0.0

    def on_train_begin(self, logs: Logs) -> None:
        number_in("(0, 1)", self.factor, "ReduceLROnPlateau's factor")
        if callable(self.model.optimizer._rate):
            raise TypeError("ReduceLROnPlateau cannot change a learning rate that has a schedule")
        self.best, self._waited, self._resting = None, 0, 0

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        rate = logs["learning_rate"] = float(self.model.optimizer.learning_rate)
        self._resting = max(self._resting - 1, 0)
        if self._improves(logs) or self._resting:
            self._waited = 0
            return
        self._waited += 1
        if self._waited >= self.patience and rate > self.min_lr:
            self.model.optimizer.learning_rate = rate = max(rate * self.factor, self.min_lr)
            self._waited, self._resting = 0, self.cooldown
            if self.verbose:
                print(f"The learning rate is {rate:g} after epoch {epoch + 1}")


@dataclass(eq=False)
class ModelCheckpoint(_Monitor):
    """Saves the model after each epoch, or each best one.

    `filepath` is a folder, and may hold fields such as `{epoch}`, from 1, and `{val_loss:.2f}`.
    With `save_weights_only` it is a safetensors file.
    """

    filepath: str | os.PathLike[str]
    monitor: str = "val_loss"
    _: KW_ONLY
    verbose: int = 0
    save_best_only: bool = False
    mode: Literal["auto", "min", "max"] = "auto"
    save_weights_only: bool = False

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if self.save_best_only and not self._improves(logs):
            return
        try:
            folder = os.fspath(self.filepath).format(epoch=epoch + 1, **logs)
        except KeyError as error:
            raise ValueError(f"the filepath names {error}; the figures are {list(logs)}") from None
        if self.save_weights_only:
            os.makedirs(os.path.dirname(folder) or ".", exist_ok=True)
            self.model.save_weights(folder)
        else:
            self.model.save(folder)
        if self.verbose:
            print(f"Saved epoch {epoch + 1} to {printable(folder)}")


@dataclass(eq=False)
class LearningRateScheduler(Callback):
    """Before each epoch, sets the learning rate to `schedule(epoch, present rate)`."""

    schedule: Callable[[int, float], float]

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None:
        optimizer = self.model.optimizer
        optimizer.learning_rate = self.schedule(epoch, float(optimizer.learning_rate))

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        logs["learning_rate"] = float(self.model.optimizer.learning_rate)
