"""Rewrites the graph of a functional model, whoever wrote it, as our own format has it."""

from typing import Any

from texelflow._base.tree import map_leaves
from texelflow._graphs.errors import ModelError
from texelflow._training.formats.calls import (
    Call,
    Reference,
    calls_of,
    ends_of,
    inputs_and_options,
    key_of,
    node_of,
    references_in,
    renumbered,
)
from texelflow._training.formats.entries import Json, Source, name_of
from texelflow._training.formats.keras.masks import end_spent_masks
from texelflow._training.formats.keras.operations import (
    op_entry,
    op_name,
    settings_of,
    with_shapes_inlined,
)


def rewrite_graph(model: Json, source: Source, is_outermost: bool) -> None:
    config = model["config"]
    entries = {key_of(entry): entry for entry in config["layers"]}
    if len(entries) < len(config["layers"]):
        raise ModelError(f"two layers of {name_of(model)!r} have the same name")
    # A list of inputs for a converted Keras 2 model follows the file.
    keyed = bool(source.keras) and not source.suits_tfjs
    starts, ends = (
        [
            (name, renumbered(x, entries, True))
            for name, x in ends_of(model, key, keyed or not is_outermost)
        ]
        for key in ("input_layers", "output_layers")
    )
    calls = {key: _calls(entry, entries) for key, entry in entries.items()}
    if source.keras >= (3, 8) and source.has_masks:
        end_spent_masks(entries, calls, [x for _, x in ends])
    ops = {key: op for key, entry in entries.items() if (op := op_name(entry))}
    for key in ops:
        calls[key] = [Call(x.args, settings_of(entries[key]) | x.kwargs) for x in calls[key]]
    calls |= with_shapes_inlined(ops, calls)
    added: list[Json] = []
    moved: dict[tuple[str, int], str] = {}
    for key, entry in entries.items():
        if key in ops:  # Each call has constants of its own, and so becomes a layer of its own.
            moved |= {(key, i): f"{key} (call {i})" for i in range(1, len(calls[key]))}
            made = [
                op_entry(moved.get((key, i), key), ops[key], x) for i, x in enumerate(calls[key])
            ]
            entry.update(made[0] if made else op_entry(key, ops[key], Call([], {})))
            added += made[1:]
        else:
            parts = [inputs_and_options(entry, call, source) for call in calls[key]]
            entry["calls"] = [(_symbolic(key, inputs, added), options) for inputs, options in parts]
    config["layers"] = [*entries.values(), *added]

    def final(x: Any) -> Any:
        is_moved = isinstance(x, Reference) and (x.layer, x.call) in moved
        return Reference(moved[x.layer, x.call], 0, x.output) if is_moved else x

    for entry in config["layers"]:
        entry["name"] = key_of(entry)
        entry["inbound_nodes"] = [node_of(*map_leaves(final, call)) for call in entry.pop("calls")]
    ends = [(name, final(x)) for name, x in ends]
    if keyed and is_outermost:
        ends = _named_by_keys(config, starts, ends)
    config["input_layers"] = [x.listed() for _, x in starts]
    config["output_layers"] = [x.listed() for _, x in ends]


def _calls(entry: Json, entries: dict[str, Json]) -> list[Call]:
    def numbered(x: Any) -> Any:
        return renumbered(x, entries, False) if isinstance(x, Reference) else x

    return [
        Call(*map_leaves(numbered, (x.args, x.kwargs))) for x in calls_of(entry, entries.keys())
    ]


def _symbolic(key: str, inputs: list[Any], added: list[Json]) -> list[Reference]:
    """A layer takes only symbols, so a constant among its inputs comes from an op."""
    if not (found := references_in(inputs)):
        raise ModelError(f"a call of {key!r} gets no tensor from another layer")
    for i, x in enumerate(inputs):
        if not isinstance(x, Reference):
            name = f"{key} (constant {len(added)})"
            added.append(op_entry(name, "keras.constant", Call([x, found[0]], {})))
            inputs[i] = Reference(name, 0, 0)
    return inputs


_Ends = list[tuple[str | None, Reference]]


def _named_by_keys(config: Json, starts: _Ends, ends: _Ends) -> _Ends:
    """Our inputs and outputs are named after their layers, so a dict's keys become those names."""
    entries = {key_of(entry): entry["config"] for entry in config["layers"]}
    inputs = {x.layer: name for name, x in starts if x.layer in entries}
    for key, name in inputs.items():
        entries[key]["name"] = name or entries[key]["name"]
    names = [entries[key]["name"] for key in inputs]
    named: _Ends = []
    for name, x in ends:
        is_first = next(y for _, y in ends if y.layer == x.layer) is x
        if name is not None and not (is_first and entries.get(x.layer, {}).get("name") == name):
            key = f"{name} (output {len(named)})"
            names.append(name + "_output" * (name in names))
            passing = {"name": names[-1], "activation": "linear"}
            node = node_of([x], {})
            config["layers"].append(
                {
                    "class_name": "Activation",
                    "name": key,
                    "config": passing,
                    "inbound_nodes": [node],
                }
            )
            x = Reference(key, 0, 0)
        named.append((name, x))
    for key, layer in entries.items():
        if key not in inputs and layer["name"] in names:
            layer["name"] += "_layer"
    return named
