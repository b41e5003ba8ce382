"""Objects that are saved as a class name and their constructor's arguments, as in Keras."""

import inspect
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

_SAVED_NAMES: dict[int, str] = {}


_changes = 0


def changes() -> int:
    """Grows whenever an attribute of any Configurable is set: a cue to look for stale traces."""
    return _changes


class Configurable:
    """Its config has each constructor parameter: the attribute so named, else what was passed."""

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        instance._arguments = args, kwargs
        return instance

    def __setattr__(self, name: str, value: Any) -> None:
        global _changes
        super().__setattr__(name, value)
        _changes += 1

    def get_config(self) -> dict[str, Any]:
        """Values that JSON can hold, from which `from_config` builds an equal object."""
        args, kwargs = self._arguments
        signature = inspect.signature(type(self).__init__)
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        config: dict[str, Any] = {}
        for name, value in list(bound.arguments.items())[1:]:
            kind = signature.parameters[name].kind
            if kind is not inspect.Parameter.VAR_POSITIONAL:
                config.update(value if kind is inspect.Parameter.VAR_KEYWORD else {name: value})
        return {name: serialized(self._setting(name, value)) for name, value in config.items()}

    def _setting(self, name: str, passed: Any) -> Any:
        return getattr(self, name, passed)

    def _serialized(self) -> dict[str, Any]:
        return {"class_name": type(self).__name__, "config": self.get_config()}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        return cls(**config)


def serialized(value: Any) -> Any:
    """`value` in JSON's types. A registered function gives its name; what has no form stays."""
    if isinstance(value, Configurable):
        return value._serialized()
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, tuple | list):
        return [serialized(item) for item in value]
    if isinstance(value, dict):
        return {key: serialized(item) for key, item in value.items()}
    return _SAVED_NAMES.get(id(value), value)


def _key(name: str) -> str:
    """Keras writes glorot_uniform or GlorotUniform, and TensorFlow.js glorotUniform."""
    return name.replace("_", "").lower()


class Registry:
    """Classes or functions of one kind by name. Loading a file builds only what is registered."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._entries: dict[str, tuple[str, Any]] = {}
        self._added: list[Any] = []  # Kept alive, so that their ids stay theirs.

    def add(self, item: Any, *names: str, saved_as: str = "") -> Any:
        """Register under the item's own name and any others. Also works as a decorator."""
        for name in (item.__name__, *names):
            self._entries[_key(name)] = name, item
        if not isinstance(item, type):
            self._added.append(item)
            _SAVED_NAMES[id(item)] = saved_as or item.__name__
        return item

    def __contains__(self, name: str) -> bool:
        return _key(name) in self._entries

    def holds(self, item: Any) -> bool:
        return self._entries.get(_key(getattr(item, "__name__", "")), ("", None))[1] is item

    def describe(self, item: Any) -> dict[str, Any]:
        """What `get` rebuilds the object or function from.

        One that is not registered is marked, so that it never loads as another of the same name.
        """
        configurable = isinstance(item, Configurable)
        kind = item if hasattr(item, "__name__") and not configurable else type(item)
        return {
            "class_name": kind.__name__ + ("" if self.holds(kind) else " (unregistered)"),
            "config": item.get_config() if configurable else {},
        }

    def get(self, description: Any) -> Any:
        """From a name or a serialized object. Anything callable, and None, stands for itself."""
        if isinstance(description, type) and issubclass(description, Configurable):
            return description()
        if description is None or callable(description) or isinstance(description, Configurable):
            return description
        saved = description if isinstance(description, Mapping) else {"class_name": description}
        name = saved.get("class_name")
        if not isinstance(name, str) or name not in self:
            known = ", ".join(sorted(known for known, _ in self._entries.values()))
            raise ValueError(f"unknown {self._kind} {name!r}; known: {known}")
        item = self._entries[_key(name)][1]
        return item.from_config(saved.get("config") or {}) if isinstance(item, type) else item  # type: ignore[attr-defined]
