"""The classes that a file's layers load as, and the ids that keep a shared layer one."""

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, TypeVar

from texelflow.layers._parts.configs import Registry
from texelflow.layers._tfjs import TFJS_LAYERS
from texelflow.layers._weighted import Weighted

LAYERS = Registry("layer", reserved=TFJS_LAYERS)
#: The key of an entry that tells which of those in a file are one layer.
SHARED_ID = "shared_object_id"
#: While a model is saved, its value for each layer, by the layer's id.
OBJECT_IDS: ContextVar[Mapping[int, int] | None] = ContextVar("texelflow.object_ids", default=None)
#: While a file is loaded, the layers that it lists in several places, by that value.
SHARED: ContextVar[dict[Any, Any] | None] = ContextVar("texelflow.shared", default=None)

# `Layer` imports this module, so its base stands for it.
_Class = TypeVar("_Class", bound=type[Weighted])


def register(cls: _Class) -> _Class:
    """Decorate a subclass of Layer, so that models that use it can be loaded."""
    LAYERS.add(cls)
    return cls


def identity_of(layer: object) -> dict[str, int]:
    """What the layer's entry gets while a model is saved, for `layer_from` to know it by."""
    key = (OBJECT_IDS.get() or {}).get(id(layer))
    return {} if key is None else {SHARED_ID: key}


def layer_from(entry: Mapping[str, Any]) -> Any:
    shared, key = SHARED.get(), entry.get(SHARED_ID)
    if shared is not None and key in shared:
        return shared[key]
    try:
        layer = LAYERS.get(dict(entry))
    except (ValueError, TypeError) as error:
        config = entry.get("config")
        name = config.get("name") if isinstance(config, Mapping) else entry.get("name")
        raise ValueError(f"the layer {name!r}: {error}") from error
    if shared is not None and key is not None:
        shared[key] = layer
    return layer


def with_layers_built(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(with_layers_built, value))
    is_layer = isinstance(value, dict) and str(value.get("class_name")) in LAYERS
    return layer_from(value) if is_layer else value
