"""A graph of layers, to and from the lists of names and numbers that describe it in a config."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from texelflow._base.order import in_order
from texelflow._base.tree import flatten, map_leaves
from texelflow.layers._input import InputLayer
from texelflow.layers._layer import Layer
from texelflow.layers._names import Renames
from texelflow.layers._parts.configs import is_built_in, serialized
from texelflow.layers._registry import layer_from
from texelflow.layers._symbols import Application, Symbol, source_of, symbols_in

# An option of ours in a config, which cannot otherwise tell one input from a list of one.
LIST_OF_ONE = "texelflow_list_of_one"


def uses_in_order(outputs: Sequence[Symbol], last_input_first: bool = False) -> list[Application]:
    """The uses of layers that the outputs depend on, each after those that feed it."""
    step = -1 if last_input_first else 1
    return in_order(map(source_of, outputs), lambda use: map(source_of, use.reads[::step]))


def _first_node(layer: Layer) -> int:
    """A nested model's node 0 is its own graph, so that its uses count from 1."""
    return int(layer._is_model)


def wiring_config(
    layers: Sequence[Layer],
    uses: Sequence[Application],
    inputs: Sequence[Symbol],
    outputs: Sequence[Symbol],
    renames: Renames,
) -> dict[str, Any]:
    entries: dict[int, dict[str, Any]] = {}
    nodes: dict[Application, int] = {}

    def reference(x: Symbol) -> list[Any]:
        return [entries[id(source_of(x).layer)]["name"], nodes[source_of(x)], x._position]

    for use in uses:
        if id(use.layer) not in entries:
            entry = use.layer._entry(renames)
            entries[id(use.layer)] = {"name": entry["config"]["name"], **entry, "inbound_nodes": []}
        inbound = entries[id(use.layer)]["inbound_nodes"]
        nodes[use] = _first_node(use.layer) + len(inbound)
        leaves = flatten(use.inputs)[0]
        if leaves and not isinstance(use.inputs, Symbol) and list(use.inputs) != leaves:
            raise ValueError(
                f"a file cannot hold the nested inputs of {use.layer.name!r}; use a list"
            )
        options = serialized(
            map_leaves(lambda x: reference(x) if isinstance(x, Symbol) else x, use.options)
        )
        if len(leaves) == 1 and use.inputs is not leaves[0] and not is_built_in(use.layer):
            options[LIST_OF_ONE] = True
        if leaves:
            inbound.append([[*reference(x), options] for x in leaves])
    return {
        "layers": [entries[id(layer)] for layer in layers],
        "input_layers": list(map(reference, inputs)),
        "output_layers": list(map(reference, outputs)),
    }


def _references(tree: Any) -> Iterator[Sequence[Any]]:
    """Each [layer, node, output, options?] within lists and dicts."""
    if isinstance(tree, list) and tree and isinstance(tree[0], str):
        yield tree
    elif isinstance(tree, list | dict):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from _references(branch)
    else:
        raise ValueError(f"expected a reference such as ['dense', 0, 0], got {tree!r}")


def wire(config: Mapping[str, Any]) -> tuple[list[Symbol], list[Symbol], list[str]]:
    """Build the layers of a functional config, and give its inputs, outputs and layer names."""
    entries = {entry.get("name") or entry["config"]["name"]: entry for entry in config["layers"]}
    if len(entries) < len(config["layers"]):
        raise ValueError("two layers of one model have the same name")
    layers = {name: layer_from(entry) for name, entry in entries.items()}
    nodes = {
        name: deque(list(_references(node)) for node in entry.get("inbound_nodes") or ())
        for name, entry in entries.items()
    }
    ends = [list(_references(config[key])) for key in ("input_layers", "output_layers")]

    def reads(node: list[Sequence[Any]]) -> list[Sequence[Any]]:
        found = list(node)
        _resolved([r[3:] for r in node[:1]], layers, found.append)
        return found

    groups = (*nodes.values(), ends)
    wanted = {(r[0], r[1]) for group in groups for node in group for r in reads(node)}
    # Keras counts from 0 for a nested Sequential that had no input shape of its own.
    counts = {name: _first_node(x) * ((name, 0) not in wanted) for name, x in layers.items()}
    made: dict[tuple[Any, ...], Symbol] = {
        (name, 0, 0): layer.output
        for name, layer in layers.items()
        if isinstance(layer, InputLayer)
    }
    while any(nodes.values()):
        before = len(made)
        for name, waiting in nodes.items():
            while waiting and all(tuple(r[:3]) in made for r in reads(waiting[0])):
                node = waiting.popleft()
                inputs = [made[tuple(r[:3])] for r in node]
                layer, options = layers[name], _options(name, node, layers, made)
                listed = options.pop(LIST_OF_ONE, False) or layer._takes_list or len(inputs) > 1
                outputs = layer(inputs if listed else inputs[0], **options)
                made |= {(name, counts[name], i): y for i, y in enumerate(flatten(outputs)[0])}
                counts[name] += 1
        if len(made) == before:
            stuck = [name for name, waiting in nodes.items() if waiting]
            raise ValueError(f"the inputs of the layers {stuck} are missing or form a cycle")
    if missing := [r[:3] for end in ends for r in end if tuple(r[:3]) not in made]:
        raise ValueError(f"the model's inputs and outputs {missing} do not exist")
    inputs, outputs = ([made[tuple(r[:3])] for r in end] for end in ends)
    return inputs, outputs, list(layers)


def _resolved(value: Any, layers: Mapping[str, Layer], find: Callable[[Any], Any]) -> Any:
    """A call's options, in which a symbol stands as [layer, node, output], as in Keras 2."""
    if isinstance(value, dict):
        return {key: _resolved(item, layers, find) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    if list(map(type, value)) == [str, int, int] and value[0] in layers:
        return find(value)
    return [_resolved(item, layers, find) for item in value]


def _options(
    name: str,
    node: Sequence[Sequence[Any]],
    layers: Mapping[str, Layer],
    made: Mapping[tuple[Any, ...], Symbol],
) -> dict[str, Any]:
    given = node[0][3] if len(node[0]) > 3 and node[0][3] else {}
    given = _resolved(given, layers, lambda reference: made[tuple(reference)])
    options = {key: value for key, value in given.items() if value is not None}
    if len(node) > 1:
        options.pop("initial_state", None)  # These are among the inputs too.
    if all(x is None for x in flatten(options.get("mask"))[0]):
        options.pop("mask", None)
    lost = [
        key for key in ("mask", "initial_state") if key in options and not symbols_in(options[key])
    ]
    if lost := lost + ["constants"] * ("constants" in options):
        raise ValueError(f"the layer {name!r} gets {lost} by keyword; not supported")
    return options
