"""Words a failure to build a model in terms of the layer and the setting that cause it."""

import dis
import reprlib
from collections.abc import Callable
from contextlib import AbstractContextManager

from texelflow._base.tree import map_leaves
from texelflow._graphs.errors import ModelError
from texelflow._training.formats.entries import MODELS, Json, built_in_class, entries_of, name_of
from texelflow._training.formats.settings import needed_settings
from texelflow.layers._layer import Layer
from texelflow.layers._registry import LAYERS
from texelflow.layers._symbols import Application, Symbol, shapes_of

_FEW = 3
FAULTS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, MemoryError)


def _is_worded(error: BaseException) -> bool:
    """Whether someone raised it in words, as opposed to Python or numpy stumbling on a value."""
    while error.__cause__ is not None:
        error = error.__cause__
    place = error.__traceback__
    while place is not None and place.tb_next is not None:
        place = place.tb_next
    if place is None or place.tb_frame.f_globals.get("__name__", "").startswith("numpy"):
        return False
    return dis.opname[place.tb_frame.f_code.co_code[place.tb_lasti]] in ("RAISE_VARARGS", "RERAISE")


def _failed_use(error: BaseException | None) -> Application | None:
    found = None
    while error is not None:
        found, error = getattr(error, "failed_use", found), error.__cause__
    return found


def _of_any_batch(x: Symbol) -> Symbol:
    """A damaged batch size may be too large to try."""
    return Symbol((None, *x.shape[1:])[: x.ndim], x.dtype)


def explained(
    root: Json, error: Exception, limited: Callable[[], AbstractContextManager[object]]
) -> ModelError:
    """A layer is tried without each of its settings in turn, within `limited()`."""
    use = _failed_use(error)

    def fault(entry: Json, config: Json, adapted: Callable[[Symbol], Symbol]) -> Exception | None:
        try:
            with limited():
                layer = LAYERS.get({**entry, "config": config})
                if use is not None:
                    layer._describe(map_leaves(adapted, use.inputs), use.options)
        except FAULTS as found:
            return found
        return None

    for entry in reversed(list(entries_of(root))):
        config, name = entry["config"], name_of(entry)
        if entry["class_name"] in MODELS or (use is not None and use.layer.name != name):
            continue
        if (found := fault(entry, config, lambda x: x)) is None:
            continue
        if (kind := built_in_class(entry)) is None:
            return ModelError(f"cannot build the model: {error}")
        keys = [key for key in config if not fault(entry, {**config, key: None}, _of_any_batch)]
        own = [k for k, value in config.items() if value is not None and not hasattr(Layer, k)]
        keys = keys or (own if len(own) <= _FEW else needed_settings(kind))
        listed = (f"{key}={reprlib.repr(config[key])}" for key in keys)
        settings = " with " + text if (text := ", ".join(listed)) else ""
        place = "" if use is None else f" on {shapes_of(use.inputs)}"
        reason = str(found).removeprefix(f"the layer {name!r}{place}: ")
        ending = f": {reason}" if _is_worded(found) else ""
        return ModelError(f"cannot build the layer {name!r}{place}{settings}{ending}")
    return ModelError(f"cannot build the model: {error if _is_worded(error) else 'it is damaged'}")
