"""Finds each weight of a model among the names that Keras and TensorFlow.js give them."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from texelflow._base.spec import Array
from texelflow._graphs.errors import ModelError
from texelflow._runtime.variable import Variable
from texelflow._training.formats.layers_format import Slot, slots_of
from texelflow.layers._network import Network

#: For each slot, the name in the file that fills it.
_Names = list[str | None]


def fill_by_name(network: Network, weights: Mapping[str, Array]) -> None:
    slots = slots_of(network)
    by_leaf: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for name in weights:
        *scopes, leaf = name.removesuffix(":0").split("/")
        by_leaf[_kind(leaf)][name] = scopes
    if by_leaf and all(leaf.isdecimal() for leaf in by_leaf):
        slots = _numbered(slots, network)
    exact = {slot.name for slot in slots} & weights.keys()
    names = [s.name if s.name in exact else _best(s, by_leaf[_leaf(s)], exact) for s in slots]
    counts = Counter(names)
    names = [name if counts[name] == 1 else None for name in names]
    if None in names:
        options = [_possible(slot, by_leaf[_leaf(slot)], weights) for slot in slots]
        # A numbered scope may be another layer's own name, and then no match can be trusted.
        nothing: _Names = [None] * len(names)
        attempts = (_by_elimination(options, start) for start in (names, nothing))
        names = next((found for found in attempts if None not in found), names)
    fill([(s.variable, name or s.name) for s, name in zip(slots, names, strict=True)], weights)


def _kind(leaf: str) -> str:
    """Keras 3 calls a depthwise kernel just kernel, and numbers the weights that have no name."""
    is_unnamed = re.fullmatch(r"variable(_\d+)?|weight_0", leaf, re.IGNORECASE)
    return "variable" if is_unnamed else leaf.removeprefix("depthwise_")


def _leaf(slot: Slot) -> str:
    return _kind(slot.name.rpartition("/")[2])


def _numbered(slots: Sequence[Slot], network: Network) -> list[Slot]:
    """Under names such as dense/0, which count the weights of each of the model's own layers."""
    numbers = {
        id(weight): i
        for layer in network.layers
        for i, weight in enumerate([*layer.trainable_weights, *layer.non_trainable_weights])
    }
    return [
        slot._replace(name=f"{slot.name.rpartition('/')[0]}/{numbers.get(id(slot.variable))}")
        for slot in slots
    ]


def _best(slot: Slot, names: Mapping[str, list[str]], taken: set[str]) -> str | None:
    """Keras adds scopes, as in model/lstm/lstm_cell/kernel. The name with most in common wins."""
    known = {*slot.lineage, *slot.name.split("/")}
    scores = {
        name: len(known.intersection(scopes))
        for name, scopes in names.items()
        if f"/{slot.owner}/" in f"/{name}" and name not in taken
    }
    most = max(scores.values(), default=0)
    best = [name for name, score in scores.items() if score == most]
    return best[0] if len(best) == 1 else None


def _possible(slot: Slot, names: Mapping[str, list[str]], weights: Mapping[str, Array]) -> set[str]:
    """The names that fit in shape, and whose scope is the layer's with a number, or is missing."""
    owner = re.compile(rf"(^|/){re.escape(slot.owner)}(_\d+)?/")
    parts = set(slot.name.split("/")[1:-1])
    found = {
        name: len(parts.intersection(re.sub(r"_\d+$", "", x) for x in scopes) | parts & {*scopes})
        for name, scopes in names.items()
        if weights[name].shape == slot.variable.shape
        and (owner.search(name) or set(scopes) <= set(slot.lineage))
    }
    return {name for name, score in found.items() if score == max(found.values())}


def _by_elimination(options: Sequence[set[str]], start: _Names) -> _Names:
    """Fill each slot that has one name left, until none has."""
    names, taken, progress = list(start), set(start), True
    while progress:
        progress = False
        for i, possible in enumerate(options):
            if names[i] is None and len(left := possible - taken) == 1:
                names[i], progress = left.pop(), True
                taken.add(names[i])
    return names


def misfits(wanted: Sequence[tuple[Variable, str]], weights: Mapping[str, Array]) -> str:
    """Words for what keeps the variables and the weights of their names from pairing off."""
    used = {name for _, name in wanted}
    faults = {
        "missing": [name for _, name in wanted if name not in weights],
        "without a layer": [name for name in weights if name not in used],
        "of the wrong shape": [
            f"{name} is {list(weights[name].shape)}, not {list(variable.shape)}"
            for variable, name in wanted
            if name in weights and weights[name].shape != variable.shape
        ],
    }
    return "; ".join(
        f"{kind}: {', '.join(items[:8])}" + f" and {len(items) - 8} more" * (len(items) > 8)
        for kind, items in faults.items()
        if items
    )


def fill(wanted: Sequence[tuple[Variable, str]], weights: Mapping[str, Array]) -> None:
    """Give each variable the weight of its name, if that uses all of them and all fit."""
    if faults := misfits(wanted, weights):
        raise ModelError(f"the weights do not fit the model; {faults}")
    for variable, name in wanted:
        variable.assign(weights[name].astype(variable.dtype, copy=False))
