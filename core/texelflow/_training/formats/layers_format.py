"""The topology and the weight names of a TensorFlow.js layers model."""

import copy
import itertools
import json
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from texelflow._base.dtypes import DTYPES, NUMERIC, all_dtypes, narrowing
from texelflow._base.interrupts import Switch
from texelflow._base.spec import Array
from texelflow._formats.files import reading
from texelflow._graphs.errors import ModelError
from texelflow._runtime.variable import Variable
from texelflow._training.formats.layers_gaps import gaps_in, numeric_differences
from texelflow.layers._layer import LAYERS, Layer, Renames
from texelflow.layers._network import Network
from texelflow.layers._weighted import ALLOWANCE, Allowance
from texelflow.layers._wiring import SHARED

# TensorFlow.js refuses a layer with an activity regularizer, though only training would use it.
_ACTIVITY, _HIDDEN_ACTIVITY = "activity_regularizer", "texelflow_activity_regularizer"
# Room for recurrent states, and to build a model far enough to list the weights that do not fit.
_SPARE_VALUES = 2**25


class _Slot(NamedTuple):
    """A weight, its name in TensorFlow.js, and the names of all the layers around it."""

    name: str
    variable: Variable
    owner: str
    lineage: tuple[str, ...]


def _entries(entry: Mapping[str, Any]) -> Iterator[Any]:
    """A layer's entry in a topology, and those of all layers within it."""
    yield entry
    config = entry.get("config") or {}
    config = {"layers": config} if isinstance(config, list) else config
    for key in ("layers", "layer", "backward_layer", "cell", "cells"):
        value = config.get(key)
        for inner in value if isinstance(value, list) else [value]:
            if isinstance(inner, dict) and "class_name" in inner:
                yield from _entries(inner)


def _renames(network: Network) -> Renames:
    """New names for inner layers that share one, since a weight's name holds only its layer's."""
    inner = (x for model in network._walk() if isinstance(model, Network) for x in model.layers)
    layers = {id(layer): layer for layer in inner}
    taken, used = {layer.name for layer in layers.values()}, set()
    renames = {}
    for key, layer in layers.items():
        if layer.name in used:
            options = (f"{layer.name}_{i}" for i in itertools.count(1))
            renames[key] = next(name for name in options if name not in taken)
            taken.add(renames[key])
        used.add(layer.name)
    return renames


def _slots(network: Network) -> list[_Slot]:
    renames = _renames(network)
    slots: dict[int, _Slot] = {}

    def visit(
        layer: Layer, scope: list[str], owner: str, lineage: tuple[str, ...], listed: bool
    ) -> None:
        """`listed` tells whether the topology lists the layers within this one by name."""
        lineage = (*lineage, layer.name)
        for leaf, weight in layer._own().items():
            slot = _Slot("/".join([*scope, leaf]), weight.variable, owner, lineage)
            slots.setdefault(id(weight.variable), slot)
        for key, part in layer._parts().items():
            if listed and layer._is_model:
                visit(part, [renames.get(id(part), part.name)], part.name, lineage, True)
            else:
                visit(part, [*scope, key] if key else scope, owner, lineage, listed and not key)

    visit(network, [network.name], network.name, (), True)
    return list(slots.values())


def named_weights(network: Network) -> dict[str, Variable]:
    """Each weight once, under the name that TensorFlow.js looks for."""
    slots = _slots(network)
    if repeated := [name for name, n in Counter(slot.name for slot in slots).items() if n > 1]:
        raise ValueError(f"several weights would be saved as {repeated}; rename their layers")
    return {slot.name: slot.variable for slot in slots}


def layers_by_path(layer: Layer, path: str = "") -> Iterator[tuple[str, Layer]]:
    """The layer and all within it, under paths such as /2/cell, which loading keeps."""
    yield path, layer
    for key, part in layer._parts().items():
        yield from layers_by_path(part, f"{path}/{key}")


def topology_of(network: Network) -> dict[str, Any]:
    """The `modelTopology` of a file. Warns of whatever TensorFlow.js would not reproduce."""
    network._require_built()
    topology = network._entry(_renames(network))
    entries = list(_entries(topology))
    for entry in reversed(entries):
        _require_json(entry)
        if _ACTIVITY in entry["config"]:
            entry["config"][_HIDDEN_ACTIVITY] = entry["config"].pop(_ACTIVITY)
    models = [entry for entry in entries if entry["class_name"] in ("Model", "Sequential")]
    listed = [x for model in models for x in model["config"]["layers"]]
    counts = Counter(x["config"]["name"] for x in listed if x["class_name"] != "InputLayer")
    for entry in listed:
        if counts[entry["config"]["name"]] > 1:
            entry["shared_object_id"] = entry["config"]["name"]
    if gaps := list(dict.fromkeys(gap for entry in entries for gap in gaps_in(entry))):
        warnings.warn(
            "texelflow will load this model, but TensorFlow.js 4.22 refuses or ignores "
            + "; ".join(gaps),
            stacklevel=3,
        )
    _warn_of_differences(network, "texelflow")
    return {**topology, "keras_version": "texelflow", "backend": "texelflow"}


def _warn_of_differences(network: Network, writer: str) -> None:
    for message in numeric_differences(network, writer):
        warnings.warn(message, stacklevel=5)


def _require_json(entry: Mapping[str, Any]) -> None:
    def refuse(value: Any) -> None:
        raise ValueError(
            f"the layer {entry['config'].get('name')!r} cannot be saved, since its config holds "
            f"{value!r}; register a function, as with tx.activations.register, or write get_config"
        )

    json.dumps({k: v for k, v in entry["config"].items() if k != "layers"}, default=refuse)


def network_from(
    topology: Mapping[str, Any], weights: Mapping[str, Array], keeps_dtypes: bool = False
) -> Network:
    """Build a model from a file's `modelTopology`, and give it the weights.

    The file alone decides whether its dtypes are narrowed, also within `all_dtypes`.
    """
    version = str(topology.get("keras_version", ""))
    if version.startswith("3."):
        raise ModelError(
            "this file was converted from Keras 3, whose layout TensorFlow.js cannot load either; "
            "convert the model with tf_keras, or to a graph model"
        )
    held = sum(array.size for array in weights.values())
    allowance = Allowance(held + _SPARE_VALUES)
    try:
        with Switch(ALLOWANCE, lambda _: allowance), Switch(SHARED, lambda _: {}):
            root = copy.deepcopy(topology.get("model_config", topology))
            if not keeps_dtypes:
                _narrow_dtypes(root)
            with all_dtypes() if keeps_dtypes else narrowing():
                network = _built(root, weights)
    except ModelError:
        raise
    except (ValueError, TypeError) as error:
        raise ModelError(f"cannot build the model: {error}") from error
    except (LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ModelError(f"the model's topology is damaged: {error!r}") from error
    _fill(_slots(network), weights)
    with reading("the layers' settings"):
        _warn_of_differences(network, version)
    return network


def _narrow_dtypes(root: Mapping[str, Any]) -> None:
    """Here and not in the layers, which would warn a user who never asked for them."""
    for entry in _entries(root):
        config = entry.get("config")
        if isinstance(config, dict) and config.get("dtype") in NUMERIC:
            config["dtype"] = DTYPES[config["dtype"]].narrowed


def _built(root: Mapping[str, Any], weights: Mapping[str, Array]) -> Network:
    entries = list(_entries(root))
    if unknown := sorted({x["class_name"] for x in entries if x["class_name"] not in LAYERS}):
        raise ModelError(
            f"the model uses unknown layers: {', '.join(unknown)}; write each as a subclass of "
            "tx.layers.Layer and decorate it with tx.layers.register before loading"
        )
    for entry in entries:
        if _HIDDEN_ACTIVITY in (config := entry.get("config") or {}):
            config[_ACTIVITY] = config.pop(_HIDDEN_ACTIVITY)
        if entry["class_name"] == "SeparableConv2D":  # TensorFlow.js forgets to write this.
            kernel = weights.get(f"{config.get('name')}/depthwise_kernel")
            config.setdefault("depth_multiplier", None if kernel is None else kernel.shape[-1])
    network = LAYERS.get(root)
    if not isinstance(network, Network):
        raise ModelError(f"the file holds a single {root['class_name']} layer, not a model")
    network._require_built()
    return network


def _best_name(slot: _Slot, names: Mapping[str, list[str]]) -> str | None:
    """Keras adds scopes, as in model/lstm/lstm_cell/kernel. The name with most in common wins."""
    leaf = slot.name.rpartition("/")[2]
    scores = {
        name: len({*parts[:-1]} & {*slot.lineage, *slot.name.split("/")})
        for name, parts in names.items()
        if parts[-1] == leaf and f"/{slot.owner}/" in f"/{name}"
    }
    best = [name for name, score in scores.items() if score == max(scores.values())]
    return best[0] if len(best) == 1 else None


def _fill(slots: list[_Slot], weights: Mapping[str, Array]) -> None:
    exact = {slot.name for slot in slots} & weights.keys()
    loose = {name: name.removesuffix(":0").split("/") for name in weights if name not in exact}
    names = [slot.name if slot.name in exact else _best_name(slot, loose) for slot in slots]
    claims = Counter(names)
    faults = {
        "missing": [
            s.name for s, n in zip(slots, names, strict=True) if n is None or claims[n] > 1
        ],
        "without a layer": [name for name in weights if name not in claims],
        "of the wrong shape": [
            f"{name} is {list(weights[name].shape)}, not {list(slot.variable.shape)}"
            for slot, name in zip(slots, names, strict=True)
            if name is not None and weights[name].shape != slot.variable.shape
        ],
    }
    if listed := [
        f"{kind}: {', '.join(items[:8])}" + f" and {len(items) - 8} more" * (len(items) > 8)
        for kind, items in faults.items()
        if items
    ]:
        raise ModelError(f"the weights do not fit the model; {'; '.join(listed)}")
    for slot, name in zip(slots, names, strict=True):
        slot.variable.assign(weights[str(name)].astype(slot.variable.dtype, copy=False))
