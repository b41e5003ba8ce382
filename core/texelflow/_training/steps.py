"""A model's traced steps, and the running of them over many batches."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from texelflow._ops import every as ops
from texelflow._ops._seeds import SeedStream, private_seeds, seed_tensor
from texelflow._runtime.tensor import Tensor, from_host
from texelflow._runtime.variable import Variable, journaled, restore, whole_or_undone
from texelflow._training.data import Batch
from texelflow._training.objective import Objective
from texelflow._training.optimizers import Optimizer
from texelflow._training.traces import Halves, TracedIfPossible
from texelflow._transforms.autodiff import grad
from texelflow._transforms.jit import jit
from texelflow._transforms.reach import Guarded
from texelflow.layers._flow import Flow
from texelflow.layers._network import Network
from texelflow.layers._recurrent import Loop

# Sums move from the device's float32 to the host's float64 this often, and the loss is checked.
STEPS_BETWEEN_READS = 100


@dataclass
class Training(Guarded):
    """The arguments of `compile`, and the source of the run's random numbers once it has begun."""

    optimizer: Optimizer
    loss: Any
    loss_weights: Any
    metrics: Any
    weighted_metrics: Any = None
    seeds: SeedStream | None = None

    _unguarded = ("seeds",)

    def random(self) -> SeedStream:
        self.seeds = self.seeds or SeedStream(int(seed_tensor(None).numpy()[0]) % 2**32)
        return self.seeds


class Steps:
    """Training and testing, for one set of outputs."""

    def __init__(self, network: Network, training: Training, halves: Halves = None) -> None:
        self.network, self.training = network, training
        self.objective = Objective(
            network.outputs,
            training.loss,
            training.loss_weights,
            training.metrics,
            training.weighted_metrics,
        )
        self.zeros = from_host(np.zeros(2 * self.objective.length, np.float32))
        first, rest = halves or (None, None)
        test = TracedIfPossible(functools.partial(_test, network, rest, self.objective))
        train = functools.partial(_train, network, rest, self.objective, training.optimizer)
        self.test = _after(first, test, training=False)
        self.train = _after(
            first, jit(train) if network._trains_under_jit else train, training=True
        )


def _after(first: Flow | None, step: Callable[..., Any], training: bool) -> Callable[..., Any]:
    if first is None:
        return step
    return lambda batch, sums: step(batch._replace(inputs=first.run(batch.inputs, training)), sums)


def recurrent_states(network: Network) -> list[Variable]:
    return [state for layer in network._walk() if isinstance(layer, Loop) for state in layer.states]


def _test(
    network: Network, rest: Flow | None, objective: Objective, batch: Batch, sums: Tensor
) -> Tensor:
    forward = network._forward(batch.inputs, False, rest)
    return sums + objective(forward, batch.labels, batch.weights)[1]


def _train(
    network: Network,
    rest: Flow | None,
    objective: Objective,
    optimizer: Optimizer,
    batch: Batch,
    sums: Tensor,
) -> Tensor:
    def loss(_: list[Variable]) -> tuple[Tensor, Tensor]:
        return objective(network._forward(batch.inputs, True, rest), batch.labels, batch.weights)

    weights = network.trainable_weights
    if not weights:
        raise ValueError("the model has no trainable weights")
    gradients, tallies = grad(loss, has_aux=True)(weights)
    optimizer.apply_gradients(zip(gradients, weights, strict=True))
    network.apply_constraints()
    return ops.add(sums, tallies)


class Evaluation:
    """The figures over the batches so far. Their sums stay on the device until they are read."""

    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self.count = 0
        self._on_device = steps.zeros
        self._on_host = np.zeros(steps.zeros.shape)

    def add(self, batch: Batch) -> None:
        self._on_device = self._step(batch)
        self.count += 1
        if self.count % STEPS_BETWEEN_READS == 0:
            self._on_host = self._on_host + self._on_device.numpy()
            self._on_device = self.steps.zeros
            self.figures()

    def _step(self, batch: Batch) -> Tensor:
        sums: Tensor = self.steps.test(batch, self._on_device)
        return sums

    def figures(self) -> dict[str, float]:
        return self.steps.objective.figures(self._on_host + self._on_device.numpy())

    def logs(self) -> Mapping[str, float]:
        """The figures as they are now, which are read only if someone looks."""
        return _LateFigures(self.steps.objective, self._on_host, self._on_device)


class _LateFigures(Mapping[str, float]):
    def __init__(self, objective: Objective, on_host: Any, on_device: Tensor) -> None:
        self._names = objective.rises
        self._read = functools.cache(lambda: objective.figures(on_host + on_device.numpy()))

    def __getitem__(self, name: str) -> float:
        return self._read()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(self._read())


class Descent(Evaluation):
    """Trains on each batch. A loss that is not finite raises, and undoes the unchecked steps."""

    def __init__(self, steps: Steps) -> None:
        super().__init__(steps)
        self._checked = 0
        # What the unchecked steps replaced. Tensors are immutable, so this copies nothing.
        self._before: dict[Variable, Tensor] = {}
        self._unchecked: Batch | None = None

    def switch_to(self, steps: Steps) -> None:
        """Go on with other steps, after a callback has changed the model."""
        if steps is not self.steps:
            self.figures()
            if list(steps.objective.rises) != list(self.steps.objective.rises):
                raise RuntimeError("the losses and metrics cannot change within an epoch")
            self.steps = steps

    def _step(self, batch: Batch) -> Tensor:
        self._unchecked, seeds = batch, self.steps.training.random()
        drawn, train = seeds.drawn, functools.partial(self.steps.train, batch, self._on_device)

        def step() -> Tensor:
            with private_seeds(seeds.draw()):
                sums: Tensor = journaled(train, self._before)
            return sums

        try:
            return whole_or_undone(step)
        except BaseException:
            seeds.drawn = drawn
            raise

    def figures(self) -> dict[str, float]:
        figures = super().figures()
        if not math.isfinite(figures["loss"]):
            restore(self._before)
            raise FloatingPointError(self._diagnosis(figures["loss"]))
        self._checked, self._before = self.count, {}
        return figures

    def _diagnosis(self, loss: float) -> str:
        first = int(self.steps.training.optimizer.iterations) + 1
        last = first + self.count - self._checked - 1
        where = f"step {first}" if first == last else f"one of the steps {first} to {last}"
        broken = [w.name for w in self.steps.network.weights if not np.isfinite(w.numpy()).all()]
        inputs = self._unchecked.inputs if self._unchecked else []
        if not all(np.isfinite(x.numpy()).all() for x in inputs if x.spec.kind != "string"):
            cause = "x holds NaN or infinity"
        elif broken:
            cause = f"The weight {broken[0]!r} was already not finite before that"
        else:
            cause = "Check x for NaN, scale the data, lower the learning rate, or set clipnorm"
        return (
            f"the loss became {'NaN' if math.isnan(loss) else 'infinite'} in {where}, so the "
            f"weights and the optimizer were put back to before step {first}. {cause}."
        )
