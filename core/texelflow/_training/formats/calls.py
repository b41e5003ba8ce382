"""The calls of a functional model's layers: reads them in Keras's two forms, and writes ours."""

import reprlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from texelflow._base.dtypes import DTYPES, NUMERIC
from texelflow._base.tree import flatten, map_leaves
from texelflow._graphs.errors import ModelError
from texelflow._training.formats.entries import (
    MODELS,
    Json,
    Source,
    bad_setting,
    built_in_class,
    name_of,
    snake,
)
from texelflow.layers._calls import positional_names, takes
from texelflow.layers._layer import WITHOUT_MASK
from texelflow.layers._recurrent import OverSteps
from texelflow.layers._registry import LAYERS
from texelflow.layers._wiring import LIST_OF_ONE

_CONSTANT = "_CONSTANT_VALUE"
_ANY_CALLS_OPTIONS = ("training", "mask", WITHOUT_MASK)


@dataclass(frozen=True)
class Reference:
    """One output of one call of a layer."""

    layer: str
    call: int
    output: int

    def listed(self) -> list[Any]:
        return [self.layer, self.call, self.output]


@dataclass
class Call:
    args: list[Any]
    kwargs: Json


def key_of(entry: Mapping[str, Any]) -> str:
    """The name by which other calls refer to the layer."""
    return str(entry.get("name") or name_of(entry))


def has_keras3_calls(entry: Mapping[str, Any]) -> bool:
    nodes = entry.get("inbound_nodes")
    return isinstance(nodes, list) and any(isinstance(x, dict) and "args" in x for x in nodes)


def _reference(value: Any) -> Reference:
    if not isinstance(value, list) or list(map(type, value[:3])) != [str, int, int]:
        raise ValueError(f"{reprlib.repr(value)} is no reference such as ['dense', 0, 0]")
    return Reference(*value[:3])


def _array(config: Mapping[str, Any]) -> Any:
    dtype = config["dtype"]
    return np.array(
        config["value"],
        DTYPES[dtype].narrowed if dtype in NUMERIC else dtype if dtype == "bool" else "float32",
    )


_LITERALS: dict[str, Callable[[Any], Any]] = {
    "__keras_tensor__": lambda config: _reference(config["keras_history"]),
    "__tuple__": lambda config: tuple(decoded(config["value"])),
    "__slice__": lambda config: slice(config["start"], config["stop"], config["step"]),
    "__ellipsis__": lambda _: Ellipsis,
    "__numpy__": _array,
    "__tensor__": _array,
    "__bytes__": lambda config: config["value"],
}


def decoded(value: Any) -> Any:
    """With the values that Keras writes as objects, such as arrays, made again."""
    if isinstance(value, list):
        return list(map(decoded, value))
    if not isinstance(value, dict):
        return value
    kind = str(value.get("class_name"))
    if kind == "__tuple__" and "items" in value:  # In an HDF5 file.
        return tuple(decoded(value["items"]))
    if kind not in _LITERALS:
        return {key: decoded(item) for key, item in value.items()}
    try:
        return _LITERALS[kind](value.get("config"))
    except (LookupError, TypeError, OverflowError):
        raise ValueError(f"its {kind} is incomplete") from None


def _with_references(value: Any, names: Collection[str]) -> Any:
    """Among Keras 2's keywords, a tensor is told from a list only by its form."""
    if isinstance(value, dict):
        return {key: _with_references(item, names) for key, item in value.items()}
    if not isinstance(value, list | tuple):
        return value
    if list(map(type, value)) == [str, int, int] and value[0] in names:
        return Reference(*value)
    return type(value)(_with_references(item, names) for item in value)


def _call(node: Any, names: Collection[str]) -> Call:
    if isinstance(node, dict) and "args" in node:
        args, kwargs = decoded(node["args"]), decoded(node.get("kwargs") or {})
        if not isinstance(args, list | tuple) or not isinstance(kwargs, dict):
            raise ValueError("args must be a list, and kwargs an object")
        return Call(list(args), kwargs)
    keywords: list[Any] = []

    def first_argument(tree: Any) -> Any:
        if isinstance(tree, dict):
            return {key: first_argument(branch) for key, branch in tree.items()}
        if isinstance(tree, list) and tree and not isinstance(tree[0], str):
            return list(map(first_argument, tree))
        is_constant = isinstance(tree, list) and len(tree) > 2 and tree[0] == _CONSTANT
        found = decoded(tree[2]) if is_constant else _reference(tree)
        keywords.append(tree[3] if len(tree) > 3 and tree[3] else {})
        return found

    first = first_argument(node)
    if not keywords or not isinstance(keywords[0], dict):
        raise ValueError("a call's keywords must be an object")
    return Call([first], _with_references(decoded(keywords[0]), names))


def calls_of(entry: Json, names: Collection[str]) -> list[Call]:
    nodes = entry.get("inbound_nodes") or []
    if not isinstance(nodes, list):
        raise bad_setting(entry, "inbound_nodes", nodes, "which must be a list")
    try:
        return [_call(node, names) for node in nodes if node]
    except ValueError as error:
        raise bad_setting(entry, "inbound_nodes", nodes, f"which is not valid: {error}") from None


def ends_of(model: Json, key: str, by_key: bool) -> list[tuple[str | None, Reference]]:
    """A model's inputs or outputs, with their keys if they are in a dict."""

    def found(tree: Any, name: str | None) -> Iterator[tuple[str | None, Reference]]:
        if isinstance(tree, dict):
            for each in sorted(tree) if by_key else tree:
                yield from found(tree[each], each)
        elif isinstance(tree, list | tuple) and not (tree and isinstance(tree[0], str)):
            for branch in tree:
                yield from found(branch, None)
        else:
            yield name, _reference(list(tree) if isinstance(tree, tuple) else tree)

    given = model["config"].get(key)
    try:
        return list(found(decoded(given), None))
    except ValueError as error:
        raise bad_setting(model, key, given, f"which is not valid: {error}") from None


def renumbered(reference: Reference, entries: Mapping[str, Json], is_end: bool) -> Reference:
    """Keras 3 counts a nested model's calls from 0, but from 1 where it gives an output."""
    if (entry := entries.get(reference.layer)) is None or not has_keras3_calls(entry):
        return reference
    if len(entry["inbound_nodes"]) == 1:  # Its first releases counted calls in other models too.
        return replace(reference, call=0)
    is_functional = entry["class_name"] in MODELS and entry["class_name"] != "Sequential"
    return replace(reference, call=reference.call - (is_end and is_functional))


def leaves_in_order(tree: Any) -> list[Any]:
    """The leaves, with those of a dict by their keys, as Keras takes them."""
    if isinstance(tree, dict):
        tree = [tree[key] for key in sorted(tree)]
    is_branch = isinstance(tree, list | tuple)
    return [leaf for branch in tree for leaf in leaves_in_order(branch)] if is_branch else [tree]


def inputs_and_options(entry: Json, call: Call, source: Source) -> tuple[list[Any], Json]:
    """The call as our format has it: a flat list of inputs, and all else by keyword."""
    kind, is_ours = LAYERS.find(entry["class_name"]), built_in_class(entry) is not None
    recurs = is_ours and issubclass(kind, OverSteps)
    names = ("sequences", "initial_state", "mask") if recurs else positional_names(kind.call)
    names = names or ("inputs",)
    options = {snake(key) if is_ours else key: value for key, value in call.kwargs.items()}
    options |= dict(zip(names, call.args, strict=False))
    first = next((key for key in (*names[:1], "inputs", "x") if key in options), None)
    if first is None or len(call.args) > len(names):
        raise ModelError(f"a call of {name_of(entry)!r} does not match its arguments {list(names)}")
    # Keras 3 fills in `mask` only if a single argument has tensors, so not beside initial states.
    holders = {key for key, value in options.items() if references_in(value)}
    lacks_mask = has_keras3_calls(entry) and len(holders) > 1 and "mask" not in holders
    inputs = leaves_in_order(given := options.pop(first))
    if recurs and (states := options.pop("initial_state", None)) is not None and len(inputs) == 1:
        inputs += leaves_in_order(states)
    if isinstance(options.get("mask"), dict):
        options["mask"] = leaves_in_order(options["mask"])
    # Until Keras 3.16, a model's own flag replaced the one that was recorded for a call.
    if (3,) <= source.keras < (3, 16):
        options.pop("training", None)
    for key in list(options) if is_ours else ():
        is_idle = all(x is None for x in flatten(options[key])[0])
        is_lost = key == "mask" and not references_in(options[key])
        if is_idle or is_lost or not (key in _ANY_CALLS_OPTIONS or takes(kind.call, key)):
            value = options.pop(key)
            if not is_idle:
                source.ignore(entry, f"{key} in a call", value)
    if has_keras3_calls(entry) and not is_ours and isinstance(given, list) and len(given) == 1:
        options[LIST_OF_ONE] = True
    if lacks_mask and source.has_masks and takes(kind.call, "mask"):
        options[WITHOUT_MASK] = True
    return inputs, options


def references_in(tree: Any) -> list[Reference]:
    return [x for x in flatten(tree)[0] if isinstance(x, Reference)]


def node_of(inputs: list[Reference], options: Json) -> list[Any]:
    def plain(x: Any) -> Any:
        return x.listed() if isinstance(x, Reference) else x.tolist() if hasattr(x, "tolist") else x

    keywords = map_leaves(plain, options)
    return [[*x.listed(), keywords] for x in inputs]
