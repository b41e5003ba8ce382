"""Reads a layer's settings as leniently as TensorFlow.js does, and names those that are bad."""

import collections.abc
import functools
import inspect
import types
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from texelflow._base.dtypes import DTYPES, NUMERIC
from texelflow._graphs.errors import ModelError
from texelflow._training.formats.entries import (
    MODELS,
    RULES,
    Json,
    Source,
    bad_setting,
    built_in_class,
    inner_entries,
    name_of,
    snake,
    with_snake_keys,
)
from texelflow.layers._layer import DIALECT, ENDS_MASKS, Layer
from texelflow.layers._operations import SymbolicOp
from texelflow.layers._parts import activations, constraints, initializers, regularizers
from texelflow.layers._parts.configs import CUSTOM, Registry, is_built_in
from texelflow.layers._registry import LAYERS

_REGISTRIES: dict[str, Registry] = {
    "initializer": initializers._INITIALIZERS,
    "regularizer": regularizers._REGULARIZERS,
    "constraint": constraints._CONSTRAINTS,
}
# They change neither what a loaded model gives nor how it trains.
_IDLE = frozenset(
    {"batch_shape", "input_dtype", "input_d_type", "input_length", "rank", "implementation", "seed"}
    | {"sparse", "autocast", "dynamic", "use_cudnn", "lora_rank", "lora_alpha"}
)
_RATES = ("rate", "dropout", "recurrent_dropout")
_MOST_DROPPED = 1 - 1e-7
_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    types.NoneType: "null",
}


@functools.cache
def _parameters(kind: type) -> dict[str, Any]:
    """The annotation of each named parameter of a class."""
    fields = {name: field.type for name, field in getattr(kind, "__dataclass_fields__", {}).items()}
    parameters = inspect.signature(kind.__init__).parameters.values()  # type: ignore[misc]
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)][1:]
    return {p.name: fields.get(p.name, p.annotation) for p in named}


def respell(entry: Json) -> None:
    """Put the keys in snake case. A user's class keeps those that it may mean as they are."""
    kind = LAYERS.find(entry["class_name"])
    if kind is None or built_in_class(entry):
        entry["config"] = with_snake_keys(entry["config"])
    else:
        own = {*_parameters(kind), *_parameters(Layer)}
        entry["config"] = {
            snake(key) if key not in own and snake(key) in own else key: value
            for key, value in entry["config"].items()
        }


def mend(entry: Json, source: Source, keeps_dtypes: bool) -> None:
    """Leave only settings that the layer takes, and each in a form that it takes."""
    config, kind = entry["config"], built_in_class(entry)
    if not isinstance(entry.get("shared_object_id"), str | int | None):
        raise bad_setting(entry, "shared_object_id", entry["shared_object_id"], "which is no id")
    _mend_input(entry, keeps_dtypes)
    for key in [key for key in config if key.endswith(RULES) and config[key] is not None]:
        _mend_rule(entry, key, source, is_optional=kind is not None)
    if entry["class_name"] in MODELS or kind in (None, SymbolicOp):
        return
    # TensorFlow.js repeats a cell's settings beside it.
    repeated = {
        key for inner in inner_entries(entry) if "cell" in config for key in inner["config"]
    }
    for key, value in list(config.items()):
        if value is None or key in (DIALECT, ENDS_MASKS, *kind._idle_keys):
            continue
        if key in _parameters(kind) and key not in kind._fixed_keys:
            config[key] = _typed(entry, key, _parameters(kind)[key])
            continue
        del config[key]
        is_usual = value == kind._fixed_keys.get(key, False) or key in repeated
        if not (is_usual or key in _IDLE or key.endswith("initializer")):
            source.ignore(entry, key, value)
    if entry["class_name"].startswith("SimpleRNN") and not source.keras:
        config["activation"] = config.get("activation") or "tanh"
    if entry["class_name"] == "Cropping2D" and config.get("data_format", "") is None:
        source.unlike_tfjs.append(f"data_format=None of {name_of(entry)!r}, as channels_first")
    for key in (key for key in needed_settings(kind) if config.get(key) is None):
        if key not in ("rate", "stddev", *kind._nullable_keys):
            raise ModelError(f"the layer {name_of(entry)!r} lacks the setting {key}")
        config[key] = None if key in kind._nullable_keys else 0.0  # No noise.


def needed_settings(kind: type) -> list[str]:
    parameters = inspect.signature(kind.__init__).parameters  # type: ignore[misc]
    return [key for key in _parameters(kind) if parameters[key].default is inspect.Parameter.empty]


def _mend_input(entry: Json, keeps_dtypes: bool) -> None:
    """The settings that describe a model's input."""
    config = entry["config"]
    # A user's layer may mean something else by the other keys.
    is_ours = built_in_class(entry) is not None
    keys = ["batch_input_shape", "input_shape"] if is_ours else ["batch_input_shape"]
    if entry["class_name"] == "InputLayer" and config.get("input_shape") is None:
        config["batch_input_shape"] = config.get("batch_input_shape") or config.get("batch_shape")
    if config.get("batch_input_shape") is not None and is_ours:
        config.pop("input_shape", None)
    shapes = [key for key in keys if config.get(key) is not None]
    for key in shapes:
        if isinstance(config[key], list):  # A negative length is an open one.
            config[key] = [None if type(n) is int and n < 0 else n for n in config[key]]
    dtype = config.get("dtype")
    if dtype is None and is_ours:
        dtype = config.get("input_dtype") or config.get("input_d_type")
    if isinstance(dtype, dict):  # A precision policy of Keras; everything here is float32.
        dtype = None
    elif dtype in ("bfloat16", "mixed_bfloat16", "mixed_float16"):
        dtype = "float32"
    elif dtype is not None and not (isinstance(dtype, str) and dtype in DTYPES):
        if shapes:
            raise bad_setting(entry, "dtype", dtype, "which is no dtype")
        dtype = None
    # Narrowed here and not in the layers, which would warn a user who never asked for them.
    if config.get("dtype") is not None or (shapes and dtype):
        config["dtype"] = DTYPES[dtype].narrowed if dtype in NUMERIC and not keeps_dtypes else dtype


def _mend_rule(entry: Json, key: str, source: Source, is_optional: bool) -> None:
    """An initializer, a regularizer or a constraint. None of them changes a prediction."""
    config, rule = entry["config"], next(rule for rule in RULES if key.endswith(rule))
    given = config[key]
    if not is_optional and not (isinstance(given, dict) and "class_name" in with_snake_keys(given)):
        return  # A user's layer may mean anything by it.
    try:
        config[key] = _described(given, _REGISTRIES[rule])
        (regularizers.get if rule == "regularizer" else _REGISTRIES[rule].get)(config[key])
    except (ValueError, TypeError, AttributeError) as error:
        if rule == "initializer":
            config[key] = None if is_optional else "zeros"
        elif source.writer == "texelflow":
            raise ModelError(f"the layer {name_of(entry)!r}, {key}: {error}") from error
        else:
            config[key] = None
            source.notes.append(f"training will go without {key} of {name_of(entry)!r}: {error}")


def _described(given: Any, registry: Registry) -> Any:
    if not isinstance(given, dict):
        return given
    record = with_snake_keys(given)
    kind = registry.find(str(record.get("class_name")))
    if not (isinstance(kind, type) and is_built_in(kind)) or record.get(CUSTOM):
        return record
    if not isinstance(config := record.get("config") or {}, dict):
        raise TypeError("its config must be a JSON object")
    settings: Json = {"l1": 0.01, "l2": 0.01} if kind is regularizers.L1L2 else {}
    for key, value in with_snake_keys(config).items():
        if value is not None and (annotation := _parameters(kind).get(key)) is not None:
            settings[key] = value = snake(value) if isinstance(value, str) else _number(value)
            if not _conforms(annotation, value):
                raise TypeError(f"its {key} must be {_words(annotation)}")
    return {**record, "config": settings}


def _typed(entry: Mapping[str, Any], key: str, annotation: Any) -> Any:
    given = value = _number(entry["config"][key])
    if key.endswith("activation") and isinstance(value, str | list | int | float):
        if not isinstance(value, str) or value not in activations._ACTIVATIONS:
            advice = "which is unknown; register yours with tx.activations.register before loading"
            raise bad_setting(entry, key, value, advice)
    elif key in _RATES and type(value) in (int, float):
        return min(max(value, 0), _MOST_DROPPED)  # TensorFlow.js clips them.
    elif annotation is Any or not _conforms(annotation, value):
        is_choice = isinstance(value, str) and get_origin(annotation) is Literal
        value = snake(value) if is_choice else _whole(value)
    if _conforms(annotation, value):
        return value
    if key in ("seed", "unit_forget_bias", "unroll", "input_length"):
        return None
    raise bad_setting(entry, key, given, f"which must be {_words(annotation)}")


def _number(value: Any) -> Any:
    """Keras 2.2 wrote numpy's numbers as objects."""
    if isinstance(value, list):
        return list(map(_number, value))
    is_wrapped = isinstance(value, dict) and value.get("type") == "ndarray"
    return value.get("value") if is_wrapped else value


def _whole(value: Any) -> Any:
    """JavaScript does not tell 3.0 from 3."""
    if isinstance(value, list):
        return list(map(_whole, value))
    return (
        int(value) if isinstance(value, float) and value % 1 == 0 and abs(value) < 2**31 else value
    )


def _conforms(annotation: Any, value: Any) -> bool:
    """Whether a value from JSON has the type. What is not understood is left to the layer."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _conforms(arguments[0], value)
    if origin is Literal:
        return value in arguments
    if origin in (Union, types.UnionType):
        return any(_conforms(option, value) for option in arguments)
    if origin is collections.abc.Sequence:
        return isinstance(value, list | tuple) and all(_conforms(arguments[0], x) for x in value)
    if annotation is bool:
        return value in (True, False)
    if annotation in _WORDS:
        return type(value) in ((int, float) if annotation is float else (annotation,))
    is_layer = isinstance(annotation, type) and issubclass(annotation, Layer)
    return not is_layer or (isinstance(value, dict) and "class_name" in value)


def _words(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _words(arguments[0])
    if origin is Literal:
        return f"one of {list(arguments)}"
    if origin in (Union, types.UnionType):
        return " or ".join(map(_words, arguments))
    if origin is collections.abc.Sequence:
        return f"a list (each {_words(arguments[0])})"
    return _WORDS.get(annotation, "a layer")
