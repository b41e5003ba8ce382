"""A topology as a tree of entries: each a layer's class name, its config and perhaps its calls."""

import re
import reprlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from texelflow._graphs.errors import ModelError
from texelflow.layers._parts.configs import CUSTOM, is_built_in
from texelflow.layers._registry import LAYERS

Json = dict[str, Any]

MODELS = ("Model", "Functional", "Sequential")
RULES = ("initializer", "regularizer", "constraint")
_HOLD_LAYERS = ("layers", "layer", "backward_layer", "cell", "cells")


@dataclass
class Source:
    """Who wrote a file, and what loading it has found to warn of."""

    #: Its `keras_version`.
    writer: str
    #: Whether TensorFlow.js could load it. If so, so do we, and we warn where results differ.
    suits_tfjs: bool = True
    #: The release of Keras whose results count, or () for those of TensorFlow.js.
    keras: tuple[int, ...] = ()
    has_masks: bool = False
    #: Words for the settings that are dropped, and for those that only TensorFlow.js drops.
    ignored: list[str] = field(default_factory=list)
    unlike_tfjs: list[str] = field(default_factory=list)
    #: Whole warnings.
    notes: list[str] = field(default_factory=list)

    def ignore(self, entry: Mapping[str, Any], key: str, value: Any) -> None:
        """For a setting that may matter, and that nothing here honours."""
        if not self.suits_tfjs or self.writer == "texelflow":
            raise bad_setting(entry, key, value, "which is not supported")
        self.ignored.append(f"{key!r} of {name_of(entry)!r} ({reprlib.repr(value)})")


def _holds_layer(key: str, value: Any) -> bool:
    if not isinstance(value, dict) or key.endswith(RULES):
        return False
    return "class_name" in value and (key in _HOLD_LAYERS or str(value["class_name"]) in LAYERS)


def inner_entries(entry: Mapping[str, Any]) -> Iterator[Json]:
    for key, value in entry["config"].items():
        yield from (
            x for x in (value if isinstance(value, list) else [value]) if _holds_layer(key, x)
        )


def entries_of(entry: Json) -> Iterator[Json]:
    """A layer's entry, and those of all layers within it."""
    yield entry
    for inner in inner_entries(entry):
        yield from entries_of(inner)


def name_of(entry: Mapping[str, Any]) -> str:
    return str(entry["config"].get("name"))


def bad_setting(entry: Mapping[str, Any], key: str, value: Any, reason: str) -> ModelError:
    return ModelError(f"the layer {name_of(entry)!r} has {key}={reprlib.repr(value)}, {reason}")


def snake(text: str) -> str:
    """TensorFlow.js reads useBias and use_bias alike."""
    return re.sub("(?<=[a-z0-9])[A-Z]+", lambda match: f"_{match[0].lower()}", text)


def class_stem(class_name: str) -> str:
    """As Keras and TensorFlow.js spell it in a name: Conv2D is conv2d, and PReLU is p_re_lu."""
    return re.sub("(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", class_name).lower()


def built_in_class(entry: Mapping[str, Any]) -> Any:
    """The entry's class, unless that is unknown or the user's own."""
    found = LAYERS.find(entry["class_name"])
    return found if is_built_in(found) and not entry.get(CUSTOM) else None


def with_snake_keys(record: Mapping[str, Any]) -> Json:
    return {snake(key): value for key, value in record.items()}


def tidied(root: Any) -> Json:
    """A copy in which each entry has a class name, a config that is a dict, and a name."""
    return _tidied(root, "the model's topology", Counter())


def _tidied(given: Any, place: str, counts: Counter[str]) -> Json:
    entry = with_snake_keys(given) if isinstance(given, dict) else {}
    kind, config = entry.get("class_name"), entry.get("config")
    if not isinstance(kind, str):
        raise ModelError(f"{place} must have a class_name and a config, got {reprlib.repr(given)}")
    if isinstance(config, list) and kind == "Sequential":
        config = {"layers": config}
    if not isinstance(config, dict | None):
        what = entry.get("name") or kind
        raise ModelError(
            f"the config of {what!r}, {place}, must be a JSON object, got {reprlib.repr(config)}"
        )
    config = entry["config"] = dict(config or {})
    if config.get("name") in (None, ""):
        counts[kind] += 1  # As TensorFlow.js names it, and so its weights, in a new page.
        config["name"] = entry.get("name") or f"{class_stem(kind)}_{kind}{counts[kind]}"
    if not isinstance(config["name"], str):
        raise bad_setting(entry, "name", config["name"], "which must be text")
    if kind in MODELS and not isinstance(config.get("layers"), list):
        raise bad_setting(entry, "layers", config.get("layers"), "which must be a list")
    for key, value in config.items():
        where = f"{key} of {config['name']!r}"
        if isinstance(value, list):
            config[key] = [
                _tidied(x, f"item {i} in {where}", counts)
                if (key == "layers" and kind in MODELS) or _describes_layer(key, x)
                else x
                for i, x in enumerate(value)
            ]
        elif snake(key).endswith("activation") and (function := _function_in(value)):
            config[key] = function
        elif _describes_layer(key, value):
            config[key] = _tidied(value, where, counts)
    return entry


def _describes_layer(key: str, value: Any) -> bool:
    return isinstance(value, dict) and _holds_layer(snake(key), with_snake_keys(value))


def _function_in(value: Any) -> Any:
    """TensorFlow.js also reads an activation that is written as a class without settings."""
    record = with_snake_keys(value) if isinstance(value, dict) else {}
    return record.get("class_name") if record.get("config") == {} and CUSTOM not in record else None
