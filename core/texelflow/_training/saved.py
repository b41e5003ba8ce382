"""How a model's training is written to its JSON and read back, and how TensorFlow.js writes it.

Ours stands under the key "texelflow", which TensorFlow.js ignores, and the optimizer's state in a
shard of its own, which a browser never fetches. docs/training.md describes the format.
"""

import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from texelflow._models.files import ModelFiles
from texelflow._models.layers_format import named_weights
from texelflow._models.weights import read_weights
from texelflow._spec import Array
from texelflow._training.folder import shard_name
from texelflow._training.losses import LOSSES, FunctionLoss, Loss
from texelflow._training.metrics import METRICS, Metric
from texelflow._training.optimizers import OPTIMIZERS, Optimizer
from texelflow._training.schedules import InverseTimeDecay
from texelflow._training.settings import snake_case
from texelflow._training.steps import SeedStream, Training, recurrent_states
from texelflow._training.trainable import Trainable
from texelflow._variable import Variable
from texelflow.layers._noise import Seeded

KEY = "texelflow"
VERSION = 1

Json = dict[str, Any]


def manifest_of(variables: Mapping[str, Variable], shards: dict[str, bytes]) -> list[Json]:
    """Describe the variables as one shard, and add that to `shards`."""
    arrays = {name: variable.numpy() for name, variable in variables.items()}
    data = b"".join(a.astype(a.dtype.newbyteorder("<")).tobytes() for a in arrays.values())
    shards[shard := shard_name(data)] = data
    entries = [
        {"name": name, "shape": list(array.shape), "dtype": array.dtype.name}
        for name, array in arrays.items()
    ]
    return [{"paths": [shard], "weights": entries}]


def _described(measure: Loss | Metric) -> Any:
    if isinstance(measure, Metric):
        automatic = measure.name in ("accuracy", "acc") and not METRICS.holds(type(measure))
        own = type(measure).__module__ == Metric.__module__
        return measure.name if automatic and own else METRICS.describe(measure)
    if isinstance(measure, FunctionLoss):
        if METRICS.holds(measure.function):
            return METRICS.describe(measure.function)
        return {**LOSSES.describe(measure.function), "is_loss": True}
    return {**LOSSES.describe(measure), "is_loss": True}


def _seeded(model: Trainable) -> list[Seeded]:
    """The layers that count their own draws."""
    return [x for x in model._walk() if isinstance(x, Seeded) and x.seed is not None]


def _running_state(model: Trainable, optimizer: Optimizer) -> dict[str, Variable]:
    carried = {f"recurrent_{i}": state for i, state in enumerate(recurrent_states(model))}
    return {"iterations": optimizer.iterations, **carried}


def describe_training(model: Trainable, shards: dict[str, bytes]) -> Json:
    training, objective = model._require_compiled(), model._compiled().objective
    optimizer = training.optimizer
    state = _running_state(model, optimizer) | {
        f"{name}/{kind}": slot
        for name, weight in named_weights(model).items()
        for kind, slot in optimizer._slots.get(weight, {}).items()
    }
    return {
        "optimizer": OPTIMIZERS.describe(optimizer),
        "loss": [loss and _described(loss) for loss in objective.losses],
        "loss_weights": objective.weights,
        "metrics": [[_described(metric) for metric in metrics] for metrics in objective.metrics],
        "random": asdict(training.random()),
        "draws": [layer._draws for layer in _seeded(model)],
        "state": manifest_of(state, shards),
    }


def restore_training(model: Trainable, files: ModelFiles, tfjs_state: Mapping[str, Array]) -> None:
    """A failure is kept until someone trains, so that it never stands in the way of `predict`."""
    document = files.document
    try:
        if KEY in document:
            _restore_ours(model, files, document[KEY])
        elif document.get("trainingConfig"):
            _restore_tfjs(model, document["trainingConfig"], tfjs_state)
    except (ValueError, TypeError, LookupError, AttributeError, OSError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        model._not_restored = f"Its saved training settings could not be restored: {reason}"
        if "unknown" in reason:
            model._not_restored += ". Register what is your own before loading"


def _restore_ours(model: Trainable, files: ModelFiles, ours: Json) -> None:
    if ours["version"] > VERSION:
        raise ValueError(f"they are in format {ours['version']}, which needs a newer texelflow")
    weights = named_weights(model)
    for name, weight in weights.items():
        weight.trainable = name not in ours["frozen"]
    if saved := ours.get("training"):
        seeds = SeedStream(**saved["random"])
        optimizer: Optimizer = OPTIMIZERS.get(saved["optimizer"])
        state = read_weights(files, saved["state"])
        for name, variable in _running_state(model, optimizer).items():
            variable.assign(state.pop(name))
        for key, values in state.items():
            name, _, kind = key.rpartition("/")
            optimizer._slots_of(weights[name])[kind].assign(values)
        # Set first, so that it can be passed to `compile` if the loss cannot be restored.
        model._training = Training(optimizer, None, None, None)
        losses = [_loss_of(loss) for loss in saved["loss"]]
        model.compile(
            optimizer, losses, loss_weights=saved["loss_weights"], metrics=saved["metrics"]
        )
        model._training.seeds = seeds
        for layer, draws in zip(_seeded(model), saved["draws"], strict=True):
            layer._draws = int(draws)


def _loss_of(saved: Json | None) -> Any:
    return saved and (LOSSES if saved.get("is_loss") else METRICS).get(saved)


_TFJS_SETTINGS = {"use_nesterov": "nesterov", "decay": "rho"}
_TFJS_SLOTS = {
    "momentum": "velocity",
    "rms": "square",
    "mg": "mean",
    "accumulator": "square",
    "accum_grad": "square",
    "accum_var": "change_square",
}


def _restore_tfjs(model: Trainable, config: Json, state: Mapping[str, Array]) -> None:
    kind, given = config["optimizer_config"]["class_name"], config["optimizer_config"]["config"]
    settings = {snake_case(key): value for key, value in given.items() if value is not None}
    rate = settings["learning_rate"]
    if kind == "Adamax" and (decay := settings.pop("decay", 0)):
        settings["learning_rate"] = InverseTimeDecay(rate, 1, decay)
    settings = {_TFJS_SETTINGS.get(key, key): value for key, value in settings.items()}
    optimizer = OPTIMIZERS.get(
        {"class_name": "SGD" if kind == "Momentum" else kind, "config": settings}
    )
    weights = named_weights(model)
    for key, values in state.items():
        name, _, slot = key.rpartition("/")
        if key == "iter":
            optimizer.iterations.assign(values)
            continue
        # TensorFlow.js numbers a variable whose name an earlier model in the process has used.
        slots = optimizer._slots_of(
            weights[name if name in weights else re.sub(r"_\d+$", "", name)]
        )
        if (ours := _TFJS_SLOTS.get(slot, slot)) in slots or slot != "momentum":
            # Its Momentum adds up gradients, and our SGD adds up steps.
            slots[ours].assign(values * np.float32(rate if kind == "Momentum" else 1))
    # It writes an empty object for a model without metrics.
    model.compile(optimizer, config["loss"], metrics=config.get("metrics") or None)
