"""Objects that are saved as a class name and their constructor's arguments, as in Keras."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from texelflow._transforms.reach import Guarded

_SAVED_NAMES: dict[int, str] = {}
# Marks a user's class in a file, so that it never loads as one that is built in, now or later.
CUSTOM = "texelflow_custom"


class MissingCodeError(ValueError):
    """A description names code that is not registered, or a user's class that does not take it."""


def is_built_in(item: Any) -> bool:
    return str(getattr(item, "__module__", "")).startswith("texelflow.")


def _mark(built_in: bool) -> dict[str, bool]:
    return {} if built_in else {CUSTOM: True}


class Configurable(Guarded):
    """Its config has each constructor parameter: the attribute so named, else what was passed."""

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]
    #: Where loading looks up the class, for objects that a layer's config may hold.
    _registry: ClassVar["Registry | None"] = None
    _unguarded: ClassVar[tuple[str, ...]] = ("_arguments",)

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        instance._arguments = args, kwargs
        return instance

    def _passed(self) -> dict[str, Any]:
        """The constructor's arguments by name, defaults included."""
        args, kwargs = self._arguments
        signature = inspect.signature(type(self).__init__)
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        passed: dict[str, Any] = {}
        for name, value in list(bound.arguments.items())[1:]:
            kind = signature.parameters[name].kind
            if kind is not inspect.Parameter.VAR_POSITIONAL:
                passed.update(value if kind is inspect.Parameter.VAR_KEYWORD else {name: value})
        return passed

    def get_config(self) -> dict[str, Any]:
        """Values that JSON can hold, from which `from_config` builds an equal object."""
        return {k: serialized(self._setting(k, value)) for k, value in self._passed().items()}

    def _setting(self, name: str, passed: Any) -> Any:
        return getattr(self, name, passed)

    def _serialized(self) -> dict[str, Any]:
        if self._registry is not None:
            self._registry.refuse_namesake(type(self))
        mark = _mark(is_built_in(type(self)))
        return {"class_name": type(self).__name__, "config": self.get_config(), **mark}

    def _resume(self, entry: Mapping[str, Any]) -> None:
        """Take up what `_serialized` wrote beside the config."""

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """A new object from what `get_config` gave."""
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

    def __init__(self, kind: str, reserved: Collection[str] | None = None) -> None:
        """A user's class may be named like a built-in one that `reserved` does not list."""
        self._kind, self._reserved = kind, reserved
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

    def find(self, name: str) -> Any:
        """The class or function of this name, or None."""
        return self._entries.get(_key(name), ("", None))[1]

    def holds(self, item: Any) -> bool:
        return self.find(getattr(item, "__name__", "")) is item

    def refuse_namesake(self, kind: type) -> None:
        """Raise if this name would load as another class. One that was defined anew may."""
        other = self._entries.get(_key(kind.__name__), ("", kind))[1]
        is_free = self._reserved is not None and other.__name__ not in self._reserved
        if is_free and is_built_in(other):
            return  # The mark in the file tells them apart, and TensorFlow.js knows neither.
        if (other.__module__, other.__qualname__) != (kind.__module__, kind.__qualname__):
            raise ValueError(
                f"the {self._kind} {kind.__module__}.{kind.__name__} cannot be saved, since it "
                f"would load as {other.__module__}.{other.__name__}; rename your class"
            )

    def describe(self, item: Any) -> dict[str, Any]:
        """What `get` rebuilds the object or function from, once that is registered."""
        configurable = isinstance(item, Configurable)
        kind = item if hasattr(item, "__name__") and not configurable else type(item)
        other = self._entries.get(_key(kind.__name__), ("", kind))[1]
        taken = other is not kind and not is_built_in(other)  # As by another lambda.
        return {
            "class_name": kind.__name__ + " (unregistered)" * taken,
            "config": item.get_config() if configurable else {},
            **_mark(is_built_in(kind) and self.holds(kind)),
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
            error = MissingCodeError if isinstance(name, str) else ValueError
            advice = "register it before loading" if saved.get(CUSTOM) else f"known: {known}"
            raise error(f"unknown {self._kind} {name!r}; {advice}")
        item = self._entries[_key(name)][1]
        if saved.get(CUSTOM) and is_built_in(item):
            raise MissingCodeError(
                f"the {self._kind} {name!r} is its author's own, not texelflow's; "
                "register it before loading"
            )
        if not isinstance(item, type):
            return item
        try:
            made = item.from_config(saved.get("config") or {})  # type: ignore[attr-defined]
        except (ValueError, TypeError, AttributeError) as fault:
            if is_built_in(item):
                raise
            raise MissingCodeError(
                f"your {name} cannot be built from its config: {fault}"
            ) from fault
        if isinstance(made, Configurable):
            made._resume(saved)
        return made
