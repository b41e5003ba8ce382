"""How a model's training is written to its JSON and read back, and how TensorFlow.js writes it.

Ours stands under the key "texelflow", which TensorFlow.js ignores, and the optimizer's state in a
shard of its own, which a browser never fetches. docs/training.md describes the format.
"""

import re
import warnings
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from texelflow._base.dtypes import BASIC
from texelflow._base.fields import whole_number
from texelflow._base.spec import Array
from texelflow._base.text import printable
from texelflow._formats.files import ModelFiles, reading
from texelflow._formats.weights import read_weights
from texelflow._graphs.errors import ModelError
from texelflow._ops._seeds import SeedStream
from texelflow._runtime.variable import Variable
from texelflow._training.folder import shard_name
from texelflow._training.formats.layers_format import layers_by_path, named_weights
from texelflow._training.formats.layers_gaps import training_differences
from texelflow._training.losses import LOSSES, FunctionLoss, Loss
from texelflow._training.metrics import METRICS, Metric
from texelflow._training.optimizers import OPTIMIZERS, Optimizer
from texelflow._training.schedules import InverseTimeDecay
from texelflow._training.settings import snake_case
from texelflow._training.steps import Training, recurrent_states
from texelflow._training.trainable import Trainable
from texelflow.layers._noise import Seeded
from texelflow.layers._parts.configs import MissingCodeError, is_built_in

KEY = "texelflow"
#: In 2, the dtypes of layers are not narrowed. A model gets the lowest version that holds it.
VERSION = 2

Json = dict[str, Any]


def manifest_of(variables: Mapping[str, Variable], shards: dict[str, bytes]) -> list[Json]:
    """Describe the variables as one shard, and add that to `shards`."""
    for name, variable in variables.items():
        if variable.spec.dtype not in BASIC:
            raise TypeError(
                f"cannot save {name!r}, since the layers format has no {variable.spec.dtype} "
                "weights; pickle the model, which keeps them"
            )
    arrays = {name: variable.numpy() for name, variable in variables.items()}
    data = b"".join(a.astype(a.dtype.newbyteorder("<")).tobytes() for a in arrays.values())
    shards[shard := shard_name(data)] = data
    entries = [
        {"name": name, "shape": list(array.shape), "dtype": array.dtype.name}
        for name, array in arrays.items()
    ]
    return [{"paths": [shard], "weights": entries}]


def _described(measure: Loss | Metric, is_metric: bool = False) -> Any:
    if isinstance(measure, Metric):
        automatic = measure.name in ("accuracy", "acc") and not METRICS.holds(type(measure))
        return (
            measure.name if automatic and is_built_in(type(measure)) else METRICS.describe(measure)
        )
    if isinstance(measure, FunctionLoss):
        if METRICS.holds(measure.function) or (is_metric and not LOSSES.holds(measure.function)):
            return METRICS.describe(measure.function)
        return {**LOSSES.describe(measure.function), "is_loss": True}
    return {**LOSSES.describe(measure), "is_loss": True}


def _seeded(model: Trainable) -> list[Seeded]:
    """The layers that count their own draws."""
    return [x for x in model._walk() if isinstance(x, Seeded) and x.seed is not None]


def _running_state(model: Trainable, optimizer: Optimizer) -> dict[str, Variable]:
    carried = {f"recurrent_{i}": state for i, state in enumerate(recurrent_states(model))}
    return {"iterations": optimizer.iterations, **carried}


def describe_ours(model: Trainable, shards: dict[str, bytes], include_optimizer: bool) -> Json:
    dtypes = {layer.dtype for layer in model._walk()} | {info.dtype for info in model.inputs}
    ours: Json = {
        "version": 1 if dtypes <= {*BASIC, None} else 2,
        "frozen": [name for name, weight in named_weights(model).items() if not weight.trainable],
        "frozen_layers": [path for path, layer in layers_by_path(model) if not layer.trainable],
    }
    if include_optimizer and model._not_restored:
        warnings.warn(f"the model is saved uncompiled. {model._not_restored}", stacklevel=3)
    elif include_optimizer and model._training:
        ours["training"] = _describe_training(model, shards)
    return ours


def _describe_training(model: Trainable, shards: dict[str, bytes]) -> Json:
    training, objective = model._require_compiled(), model._compiled().objective
    optimizer = training.optimizer
    state = _running_state(model, optimizer) | {
        f"{name}/{kind}": slot
        for name, weight in named_weights(model).items()
        for kind, slot in optimizer._slots.get(weight, {}).items()
    }
    weighted = [[_described(m, is_metric=True) for m in own] for own in objective.weighted_metrics]
    return {
        "optimizer": OPTIMIZERS.describe(optimizer),
        "loss": [loss and _described(loss) for loss in objective.losses],
        "loss_weights": objective.weights,
        "metrics": [[_described(m, is_metric=True) for m in own] for own in objective.metrics],
        **({"weighted_metrics": weighted} if any(weighted) else {}),
        "random": asdict(training.random()),
        "draws": [layer._draws for layer in _seeded(model)],
        "state": manifest_of(state, shards),
    }


def require_known_version(document: Json) -> None:
    if KEY in document:
        with reading(f"the key {KEY!r} of the model"):
            version = whole_number(document[KEY]["version"], "its version")
        if version > VERSION:
            raise ModelError(
                f"the model was saved in format {version}, and this texelflow reads up to format "
                f"{VERSION}; upgrade texelflow"
            )


def keeps_dtypes(document: Json) -> bool:
    return KEY in document and document[KEY]["version"] >= 2


def restore_training(model: Trainable, files: ModelFiles, tfjs_state: Mapping[str, Array]) -> None:
    """Damage to what we saved raises. What is only absent or unsupported waits for `fit`."""
    document, faults = files.document, (ValueError, TypeError, LookupError, AttributeError)
    try:
        if KEY in document:
            _restore_frozen(model, document[KEY])
            if "training" in document[KEY]:
                _restore_ours(model, files, document[KEY]["training"])
        elif document.get("trainingConfig"):
            _restore_tfjs(model, document["trainingConfig"], tfjs_state)
            if gaps := "; ".join(training_differences(model)):
                warnings.warn(f"training differs from TensorFlow.js's: here {gaps}", stacklevel=4)
    except (*faults, ArithmeticError, OSError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        reason = printable(reason)
        if KEY in document and not isinstance(error, MissingCodeError | OSError):
            raise ModelError(
                f"the model's training settings are damaged: {reason}. To load it without them, "
                f"delete the key {KEY!r} from its JSON"
            ) from error
        model._not_restored = f"Its saved training settings could not be restored: {reason}"


def _restore_frozen(model: Trainable, ours: Json) -> None:
    def flags(key: str, parts: Mapping[str, Any]) -> list[tuple[Any, bool]]:
        if not isinstance(ours[key], list):
            raise TypeError(f"{key} must be a list of names")
        return [(part, name not in ours[key]) for name, part in parts.items()]

    for weight, trainable in flags("frozen", named_weights(model)):
        weight.trainable = trainable
    # Outer layers come first, since each hands its flag on to those within.
    for layer, trainable in flags("frozen_layers", dict(layers_by_path(model))):
        layer.trainable = trainable


def _restore_ours(model: Trainable, files: ModelFiles, saved: Json) -> None:
    for shard in (path for group in saved["state"] for path in group["paths"]):
        try:
            files.size(shard)
        except ModelError as error:  # A copy of only what a browser fetches is a whole model.
            raise FileNotFoundError(error) from None
    seeds = SeedStream(**saved["random"])
    optimizer = OPTIMIZERS.get(dict(saved["optimizer"]))
    state, weights = read_weights(files, saved["state"]), named_weights(model)
    variables = _running_state(model, optimizer)
    for name in {key.rpartition("/")[0] for key in state.keys() - variables.keys()}:
        slots = optimizer._slots_of(weights[name])
        variables |= {f"{name}/{kind}": slot for kind, slot in slots.items()}
    if odd := sorted(state.keys() ^ variables.keys()):
        raise ValueError(f"the saved state and the optimizer disagree on {odd[:4]}")
    for name, variable in variables.items():
        variable.assign(state[name])
    for layer, draws in zip(_seeded(model), saved["draws"], strict=True):
        layer._draws = whole_number(draws, "a count of draws", 0)
    # Set first, so that it can be passed to `compile` if the loss cannot be restored.
    model._training = Training(optimizer, None, None, None)
    losses = [_loss_of(loss) for loss in saved["loss"]]
    model.compile(
        optimizer,
        losses,
        loss_weights=saved["loss_weights"],
        metrics=saved["metrics"],
        weighted_metrics=saved.get("weighted_metrics"),
    )
    model._training.seeds = seeds


def _loss_of(saved: Json | None) -> Any:
    return None if saved is None else (LOSSES if saved.get("is_loss") else METRICS).get(saved)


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
