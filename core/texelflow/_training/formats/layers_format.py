"""The topology and the weight names that a model is saved with, as a TensorFlow.js layers model."""

import itertools
import json
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from texelflow._base.interrupts import Switch
from texelflow._runtime.variable import Variable
from texelflow._training.formats.entries import Source, entries_of
from texelflow._training.formats.layers_gaps import gaps_in, numeric_differences
from texelflow.layers._layer import Layer
from texelflow.layers._names import Renames
from texelflow.layers._network import Network
from texelflow.layers._registry import OBJECT_IDS, SHARED_ID
from texelflow.layers._wrappers import TimeDistributed

# TensorFlow.js refuses a layer with an activity regularizer, though only training would use it.
ACTIVITY, HIDDEN_ACTIVITY = "activity_regularizer", "texelflow_activity_regularizer"


class Slot(NamedTuple):
    """A weight, its name in TensorFlow.js, and the names of all the layers around it."""

    name: str
    variable: Variable
    owner: str
    lineage: tuple[str, ...]


def _renames(network: Network) -> Renames:
    """New names for inner layers that share one, since a weight's name holds only its layer's."""
    holders = (x for x in network._walk() if isinstance(x, Network | TimeDistributed))
    inner = (x for holder in holders for x in holder._parts().values())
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


def slots_of(network: Network) -> list[Slot]:
    renames = _renames(network)
    slots: dict[int, Slot] = {}

    def visit(
        layer: Layer, scope: list[str], owner: str, lineage: tuple[str, ...], listed: bool
    ) -> None:
        """`listed` tells whether the topology lists the layers within this one by name."""
        lineage = (*lineage, layer.name)
        for leaf, weight in layer._own().items():
            slot = Slot("/".join([*scope, leaf]), weight.variable, owner, lineage)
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
    slots = slots_of(network)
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
    with Switch(OBJECT_IDS, lambda _: {id(x): i for i, x in enumerate(network._walk())}):
        topology = network._entry(_renames(network))
    entries = list(entries_of(topology))
    counts = Counter(
        entry.get(SHARED_ID) for entry in entries if entry["class_name"] != "InputLayer"
    )
    for entry in entries:
        if counts[entry.get(SHARED_ID)] < 2:
            entry.pop(SHARED_ID, None)
    for entry in reversed(entries):
        _require_json(entry)
        if ACTIVITY in entry["config"]:
            entry["config"][HIDDEN_ACTIVITY] = entry["config"].pop(ACTIVITY)
    if gaps := list(dict.fromkeys(gap for entry in entries for gap in gaps_in(entry))):
        warnings.warn(
            "texelflow will load this model, but TensorFlow.js 4.22 refuses or ignores "
            + "; ".join(gaps),
            stacklevel=3,
        )
    for message in numeric_differences(network, Source("texelflow")):
        warnings.warn(message, stacklevel=3)
    return {**topology, "keras_version": "texelflow", "backend": "texelflow"}


def _require_json(entry: Mapping[str, Any]) -> None:
    def refuse(value: Any) -> None:
        raise ValueError(
            f"the layer {entry['config'].get('name')!r} cannot be saved, since its config holds "
            f"{value!r}; register a function, as with tx.activations.register, or write get_config"
        )

    json.dumps({k: v for k, v in entry["config"].items() if k != "layers"}, default=refuse)
