"""What a network gains by being a model: `compile`, `fit`, `evaluate` and `predict`."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from texelflow._base.fields import number_in, whole_number
from texelflow._base.spec import Array
from texelflow._graphs.tensor_info import TensorInfo
from texelflow._runtime.tensor import read_together
from texelflow._training.callbacks import Callback, History, Logs, checked
from texelflow._training.data import (
    Batch,
    Samples,
    Stream,
    coded_inputs,
    input_arrays,
    is_stream,
    unpacked,
)
from texelflow._training.objective import Objective
from texelflow._training.optimizers import OPTIMIZERS, Optimizer
from texelflow._training.progress import Progress, can_redraw, figures
from texelflow._training.steps import Descent, Evaluation, Steps, Training
from texelflow._training.traces import Traces
from texelflow.layers._coded import Coded
from texelflow.layers._network import Network

ClassWeights = Mapping[int, float] | None


class _Feed(NamedTuple):
    #: Takes the number of the epoch.
    batches: Callable[[int], Iterable[Batch]]
    length: int | None


class Trainable(Network):
    """The methods that `Model` and `Sequential` share."""

    #: A callback sets this to end `fit` after the present batch.
    stop_training = False
    _training: Training | None = None
    #: Why a loaded model could not be compiled as it was saved.
    _not_restored = ""
    _unguarded = (*Network._unguarded, "_metadata", "_traces", "stop_training")

    @property
    def optimizer(self) -> Optimizer:
        """The optimizer that the model was compiled or saved with."""
        if self._training is None:
            raise AttributeError(self._uncompiled())
        return self._training.optimizer

    @property
    def metrics_names(self) -> list[str]:
        """The names of the figures that `evaluate` gives, in order."""
        return list(self._compiled().objective.rises)

    def compile(
        self,
        optimizer: Optimizer | str = "rmsprop",
        loss: Any = None,
        *,
        loss_weights: Sequence[float] | Mapping[str, float] | None = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
    ) -> None:
        """Choose how to train. Each is an object or its name; a loss or metric may be a function.

        For several outputs, `loss` and `loss_weights` are lists, or dicts by output name, and
        `metrics` is one list for all, a list of lists, or a dict. So is `weighted_metrics`, in
        which each sample counts by its sample and class weight.
        """
        chosen = OPTIMIZERS.get(optimizer)
        if not isinstance(chosen, Optimizer):
            raise TypeError(f"pass an optimizer such as 'adam' or Adam(), not {optimizer!r}")
        # Report a mistake now, not in `fit`.
        if self._ends or not (isinstance(loss, Mapping) or isinstance(self, Coded)):
            outputs = self.outputs if self._ends else [TensorInfo("output", None, None)]
            Objective(outputs, loss, loss_weights, metrics, weighted_metrics)
        self._training = Training(chosen, loss, loss_weights, metrics, weighted_metrics)
        self._not_restored = ""
        vars(self).pop("_traces", None)

    def predict(self, x: Any, batch_size: int | None = None, verbose: Any = 0) -> Any:
        """The output as an array, or several outputs as a dict of arrays in the model's order.

        `x` is an array, or a list or a dict by name with one for each input. It is run in batches
        of `batch_size`, by default 32. `verbose` is there for Keras's sake; nothing is printed.
        """
        samples = self._samples(x)
        traces = self._kept()
        batches = samples.batches(samples.batch_size(batch_size))
        parts = [read_together(traces.predict(batch.inputs)) for batch in batches]
        if len({tuple(y.shape[1:] for y in part) for part in parts}) > 1:
            raise ValueError(
                "the shapes of the outputs differ from batch to batch; fix their lengths, as with "
                "output_sequence_length, or pass a batch_size that holds all the samples"
            )
        outputs = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        named: dict[str, Array] = dict(zip((y.name for y in traces.outputs), outputs, strict=True))
        return named if len(named) > 1 else named.popitem()[1]

    def train_on_batch(
        self,
        x: Any,
        y: Any,
        sample_weight: Any = None,
        class_weight: ClassWeights = None,
        return_dict: bool = False,
    ) -> Any:
        """Take one step. Returns the loss before it or, with `return_dict`, all the figures."""
        batch = self._labelled(x, y, sample_weight, class_weight).batch()
        descent = Descent(self._compiled())
        descent.add(batch)
        return descent.figures() if return_dict else descent.figures()["loss"]

    def evaluate(
        self,
        x: Any,
        y: Any = None,
        batch_size: int | None = None,
        *,
        verbose: int = 0,
        sample_weight: Any = None,
        steps: int | None = None,
        return_dict: bool = False,
    ) -> Any:
        """The loss, or a list in the order of `metrics_names` if there are more figures."""
        logs = self._figures_over(self._feed(x, y, sample_weight, batch_size, steps))
        if verbose:
            print(figures(logs))
        return logs if return_dict else list(logs.values()) if len(logs) > 1 else logs["loss"]

    def fit(
        self,
        x: Any,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        *,
        verbose: Literal["auto", 0, 1, 2] = "auto",
        callbacks: Iterable[Callback] | None = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool | None = None,
        class_weight: ClassWeights = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
    ) -> History:
        """Train for the epochs from `initial_epoch` up to `epochs`.

        `x` and `y` are arrays, or lists or dicts by name of them. Without `y`, `x` is an iterable
        of batches `(x, y)` or `(x, y, sample_weight)`. `validation_data` is one such tuple, or
        such an iterable; `validation_split` holds out that share from the end, before shuffling.
        Arrays are shuffled for each epoch, unless the model is stateful. `verbose` is 0 for
        silence, 1 for a progress bar, and 2 for a line per epoch. An epoch of `steps_per_epoch`
        goes on where the last one ended, whereas validation starts anew each time.
        """
        shuffle = not self.stateful if shuffle is None else shuffle
        if number_in("[0, 1)", validation_split, "validation_split") and validation_data is None:
            (x, y, sample_weight), validation_data = self._split(
                x, y, sample_weight, validation_split
            )
        feed = self._feed(
            x, y, sample_weight, batch_size, steps_per_epoch, class_weight, shuffle, goes_on=True
        )
        held_out = None
        if is_stream(validation_data):
            held_out = self._feed(validation_data, None, None, None, validation_steps)
        elif validation_data is not None:
            parts = unpacked(validation_data, "validation_data")
            held_out = self._feed(*parts, batch_size, validation_steps)
        numbers = range(
            whole_number(initial_epoch, "initial_epoch", 0), whole_number(epochs, "epochs", 0)
        )
        history, progress = History(), Progress(can_redraw() if verbose == "auto" else verbose == 1)
        listeners = [*map(checked, callbacks or ()), history, *([progress] if verbose else [])]
        for listener in listeners:
            listener.model = self
            listener.params = {"epochs": epochs, "steps": feed.length, "verbose": verbose}

        def notify(event: str, *arguments: Any) -> None:
            for listener in listeners:
                getattr(listener, event)(*arguments)

        try:
            self._run_epochs(numbers, feed, held_out, notify)
        finally:
            progress.clear()
        return history

    def _run_epochs(
        self, epochs: range, feed: _Feed, held_out: _Feed | None, notify: Callable[..., None]
    ) -> None:
        self.stop_training = False
        logs: Logs = {}
        notify("on_train_begin", {})
        for epoch in itertools.takewhile(lambda _: not self.stop_training, epochs):
            notify("on_epoch_begin", epoch, {})
            descent = None
            for number, batch in enumerate(feed.batches(epoch)):
                notify("on_train_batch_begin", number, {})
                descent = descent or Descent(self._compiled())
                descent.switch_to(self._compiled())
                descent.add(batch)
                notify("on_train_batch_end", number, descent.logs())
                if self.stop_training:
                    break
            logs = descent.figures() if descent else {}
            if held_out:
                logs |= {
                    f"val_{name}": value for name, value in self._figures_over(held_out).items()
                }
            notify("on_epoch_end", epoch, logs)
        notify("on_train_end", logs)

    def _figures_over(self, feed: _Feed) -> Logs:
        batches = iter(feed.batches(0))
        first = next(batches)  # It builds a model that has yet to learn its input's shape.
        evaluation = Evaluation(self._compiled())
        for batch in itertools.chain([first], batches):
            evaluation.add(batch)
        return evaluation.figures()

    def _split(self, x: Any, y: Any, weights: Any, share: float) -> list[tuple[Any, Any, Any]]:
        if y is None:
            raise ValueError("validation_split needs x and y as arrays; pass validation_data")
        samples = self._labelled(x, y, weights).on_host()
        cut = math.floor(len(samples) * (1 - share) + 1e-9)
        if not 0 < cut < len(samples):
            raise ValueError(f"{len(samples)} samples are too few for validation_split={share}")
        names = [output.name for output in self.outputs]
        return [
            (part.inputs, *(dict(zip(names, p, strict=True)) for p in (part.labels, part.weights)))
            for part in (samples.rows(slice(cut)), samples.rows(slice(cut, None)))
        ]

    def _feed(
        self,
        x: Any,
        y: Any,
        weights: Any,
        batch_size: int | None,
        steps: int | None,
        class_weight: ClassWeights = None,
        shuffle: bool = False,
        goes_on: bool = False,
    ) -> _Feed:
        """`goes_on` is for training, where an epoch of `steps` starts at the last one's end."""
        self._require_compiled()
        if y is None and is_stream(x):
            if weights is not None or batch_size is not None:
                raise ValueError("an iterable of batches brings its own weights and batch size")
            stream = Stream(x, steps, goes_on)
            return _Feed(
                lambda _: (self._labelled(*item, class_weight).batch() for item in stream),
                stream.length,
            )
        samples = self._labelled(x, y, weights, class_weight).on_host()
        size = samples.batch_size(batch_size)
        length = math.ceil(len(samples) / size)
        if steps is not None and whole_number(steps, "the number of steps") > length:
            raise ValueError(f"the data has {length} batches, too few for {steps} steps")

        def batches(epoch: int) -> Iterator[Batch]:
            order = None
            if shuffle:
                seed = self._require_compiled().random().draw()
                order = np.argsort(np.random.PCG64(seed).random_raw(len(samples)), kind="stable")
            first = 0 if shuffle else epoch * (steps or 0) % length
            return itertools.islice(samples.batches(size, order, first), steps)

        return _Feed(batches, steps or length)

    def _samples(self, x: Any) -> Samples:
        if isinstance(self, Coded):
            arrays = coded_inputs(self, x)
            return Samples(self._kept().inputs, arrays)
        if not self._ends:
            [first] = input_arrays([TensorInfo("input", None, None)], x)
            self.build((None, *first.shape[1:]))
        infos = self._kept().inputs
        return Samples(infos, input_arrays(infos, x))

    def _labelled(self, x: Any, y: Any, weights: Any, by_class: ClassWeights = None) -> Samples:
        self._require_compiled()
        samples, objective = self._samples(x), self._compiled().objective
        return samples.labelled(objective, y, weights).class_weighted(objective, by_class)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_traces"}

    def _kept(self) -> Traces:
        traces: Traces = vars(self).get("_traces") or vars(self).setdefault("_traces", Traces(self))
        return traces.refresh()

    def _compiled(self) -> Steps:
        training, traces = self._require_compiled(), self._kept()
        steps: Steps = traces.steps or Steps(traces.network, training, traces.halves)
        traces.steps = steps
        return steps

    def _require_compiled(self) -> Training:
        if self._training is None or self._not_restored:
            raise RuntimeError(self._uncompiled())
        return self._training

    def _uncompiled(self) -> str:
        advice = "the model is not compiled; call model.compile(optimizer, loss) first"
        return f"{advice}. {self._not_restored}" if self._not_restored else advice
