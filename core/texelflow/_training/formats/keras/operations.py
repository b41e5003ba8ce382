"""Ops between layers, from `keras.ops` or TensorFlow, as entries of the layer `SymbolicOp`."""

import re
from collections.abc import Mapping
from typing import Any

from texelflow._base.tree import map_leaves
from texelflow._graphs.errors import ModelError
from texelflow._training.formats.calls import (
    Call,
    Reference,
    decoded,
    has_keras3_calls,
    references_in,
)
from texelflow._training.formats.entries import Json, name_of
from texelflow._training.formats.keras import keras_ops, tf_ops  # noqa: F401
from texelflow.layers._literals import to_json
from texelflow.layers._operations import OPERATIONS
from texelflow.layers._registry import LAYERS

_TF_LAYERS = ("TFOpLambda", "SlicingOpLambda")
_OP_MODULE = re.compile(r"keras\.(src\.)?(ops|activations)\b")
_MAX_INLINED = 1000


def op_name(entry: Mapping[str, Any]) -> str | None:
    """Its key in OPERATIONS, or the one that it would have. None if the entry is a layer."""
    kind, config = entry["class_name"], entry["config"]
    if kind in _TF_LAYERS and kind not in LAYERS:
        return "tf." + str(config.get("function")).removeprefix("compat.v1.").rpartition(".")[2]
    if "module" in entry:
        return f"keras.{kind}" if _OP_MODULE.match(str(entry["module"])) else None
    # The converter drops the module, and some ops are named as layers are.
    if f"keras.{kind}" not in OPERATIONS or "trainable" in config or not has_keras3_calls(entry):
        return None
    if getattr(LAYERS.find(kind), "__name__", None) != kind:
        return f"keras.{kind}"
    arguments = [node.get("args") for node in entry["inbound_nodes"] if isinstance(node, dict)]
    is_binary = any(isinstance(args, list) and len(args) > 1 for args in arguments)
    is_op = (
        is_binary
        or config.keys() & {"newshape", "keepdims"}
        or (kind == "Average" and "axis" in config)
    )
    return (
        f"keras.{kind}"
        if is_op or (kind in ("Concatenate", "Softmax", "ReLU") and "dtype" not in config)
        else None
    )


def settings_of(entry: Mapping[str, Any]) -> Json:
    """What an op's config adds to the keywords of its calls."""
    if entry["class_name"] in _TF_LAYERS:
        return {}
    try:
        return dict(decoded(entry["config"]))
    except ValueError as error:
        raise ModelError(f"the op {name_of(entry)!r} has a bad setting: {error}") from None


def op_entry(name: str, op: str, call: Call) -> Json:
    """With its one call, as inputs and options, under "calls"."""
    inputs: list[Reference] = []

    def written(x: Any) -> Any:
        if not isinstance(x, Reference):
            return x
        inputs.append(x)
        return {"input": len(inputs) - 1}

    args = [to_json(x, written) for x in call.args]
    kwargs = {key: to_json(x, written) for key, x in call.kwargs.items() if key != "name"}
    config = {"name": name, "op": op, "args": args, "kwargs": kwargs}
    return {
        "class_name": "SymbolicOp",
        "name": name,
        "config": config,
        "calls": [(inputs, {})] * bool(inputs),
    }


def with_shapes_inlined(
    ops: Mapping[str, str], calls: Mapping[str, list[Call]]
) -> dict[str, list[Call]]:
    """The ops' calls, each with whatever it takes from `tf.shape` as a formula.

    A symbol has no values, so the op that needs a length must work it out itself.
    """
    formulas: dict[Reference, Json] = {}
    inlined: dict[str, list[Call]] = {key: [] for key in ops}
    for key, op in ops.items():  # Keras lists an op after those that it reads.
        for i, call in enumerate(calls[key]):
            given = call.args, call.kwargs
            args, kwargs = map_leaves(
                lambda x: formulas.get(x, x) if type(x) is Reference else x, given
            )
            if len(references_in((args, kwargs))) > _MAX_INLINED:
                raise ModelError(f"the arithmetic on shapes before {key!r} is too long")
            inlined[key].append(Call(args, kwargs))
            if op == "tf.shape" or (
                op.startswith("tf.") and formulas.keys() >= {*references_in(given)}
            ):
                formulas[Reference(key, i, 0)] = {
                    tf_ops.FORMULA: op,
                    "args": args,
                    "kwargs": kwargs,
                }
    return inlined
