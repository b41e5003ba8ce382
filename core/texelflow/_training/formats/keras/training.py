"""How Keras writes the arguments of `compile`, and its optimizer's state."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from texelflow._base.spec import Array
from texelflow._base.text import printable
from texelflow._runtime.variable import Variable
from texelflow._training.formats.entries import Json
from texelflow._training.losses import LOSSES
from texelflow._training.metrics import METRICS
from texelflow._training.optimizers import OPTIMIZERS, SGD, Optimizer
from texelflow._training.schedules import SCHEDULES
from texelflow._training.steps import Training
from texelflow._training.trainable import Trainable
from texelflow.layers._parts.configs import Registry, is_built_in

# Settings without an effect in float32, or while the feature that they belong to is off.
_IDLE = (
    "name",
    "dtype",
    "fn",
    "ema_momentum",
    "loss_scale_factor",
    "jit_compile",
    "is_legacy_optimizer",
)
# The slots that Keras stores side by side for each weight. Others follow in runs of their own.
_PAIRS = (["m", "v"], ["square", "change_square"])


def restore_compiled(model: Trainable, topology: Json, weights: Mapping[str, Array]) -> None:
    """What cannot be restored waits for `fit`, since the model predicts without it."""
    config = (topology.get("model_config") or {}).get("compile_config")
    if str(topology.get("keras_version")).startswith("3."):
        config = config or topology.get("training_config")
    try:
        if config:
            _restore(model, config, weights)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        model._not_restored = f"Its Keras settings could not be restored: {printable(reason)}"


def _restore(model: Trainable, config: Json, weights: Mapping[str, Array]) -> None:
    saved = config.get("optimizer") or config["optimizer_config"]
    if isinstance(saved, dict) and saved["class_name"] == "LossScaleOptimizer":
        saved = saved["config"]["inner_optimizer"]
    optimizer = OPTIMIZERS.get(_described(saved, [OPTIMIZERS]))
    for prefix in ("optimizer/inner_optimizer/vars/", "optimizer/vars/"):
        if count := sum(name.startswith(prefix) for name in weights):
            state = [weights[f"{prefix}{i}"] for i in range(count)]
            _restore_state(optimizer, model.trainable_weights, state)
            break
    # Set first, so that it can be passed to `compile` if the loss cannot be restored.
    model._training = Training(optimizer, None, None, None)
    metrics = {
        key: _described(config[key], [METRICS, LOSSES])
        for key in ("metrics", "weighted_metrics")
        if config.get(key)
    }
    loss = _described(config["loss"], [LOSSES])
    model.compile(optimizer, loss, loss_weights=config.get("loss_weights"), **metrics)


def _described(saved: Any, registries: Sequence[Registry]) -> Any:
    """With each of Keras's objects in the form that the first registry to know it takes."""
    if isinstance(saved, list):
        return [_described(item, registries) for item in saved]
    if not isinstance(saved, dict):
        return saved
    if "class_name" not in saved:
        return {key: _described(item, registries) for key, item in saved.items()}
    kind, config = saved["class_name"], saved["config"]
    if kind == "__tuple__":
        return _described(config["value"], registries)
    if kind == "function":
        return config.rpartition(">")[2]
    kind = kind.rpartition(">")[2]
    found = next((item for registry in registries if (item := registry.find(kind))), None)
    if not isinstance(found, type) or not is_built_in(found):
        return {"class_name": kind, "config": config if isinstance(found, type) else {}}
    taken, settings = inspect.signature(found).parameters, {}
    for key, value in config.items():
        key = "threshold" if key == "thresholds" else key
        if value is None or (key, value) in (("reduction", "auto"), ("axis", -1)):
            continue
        if key in taken:
            settings[key] = _described(value, [SCHEDULES])
        elif value is not False and key not in _IDLE and (key, value) != ("label_smoothing", 0):
            raise ValueError(f"{kind} does not support {key}={value!r}")
    return {"class_name": kind, "config": settings}


def _restore_state(optimizer: Optimizer, weights: list[Variable], state: list[Array]) -> None:
    """It is the count of steps, perhaps the learning rate, and then the slots."""
    names = list(optimizer.initial_slots())
    runs = [names[:2], names[2:]] if names[:2] in _PAIRS else [[name] for name in names]
    places = [(weight, name) for run in runs for weight in weights for name in run]
    arrays = state[2 if len(state) == len(places) + 2 else 1 :]
    if not state[0]:
        return
    if [array.shape for array in arrays] != [weight.shape for weight, _ in places]:
        raise ValueError("the optimizer's state does not fit the weights that are trainable")
    optimizer.iterations.assign(int(state[0]))
    for (weight, name), array in zip(places, arrays, strict=True):
        # Its SGD adds up the steps, and ours what it subtracts.
        values = -array if isinstance(optimizer, SGD) else array
        optimizer._slots_of(weight)[name].assign(values.astype("float32"))
