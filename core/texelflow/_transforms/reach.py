"""The Python state that a function can read: a walk from its code and its arguments.

A chain such as `config.sizes[0]` is followed exactly. What it ends at has *escaped*, as has an
argument: the code may do anything with it. So all items of an escaped container count, and those
attributes of an escaped object that any of the code mentions. So do its special methods, unless it
is only a `self` whose attributes are used. Core's own code is not read; its objects are `Guarded`,
or else have no state that a trace depends on.
"""

import array
import functools
import gc
import sys
import sysconfig
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import BuiltinFunctionType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, ClassVar

import numpy as np

from texelflow._base.frames import in_package
from texelflow._runtime.variable import Variable
from texelflow._transforms.reads import (
    EVERY,
    LENGTH,
    Item,
    Steps,
    Use,
    chains_of,
    uses_only_attributes,
)
from texelflow._transforms.signature import attributes_of, own_dict

#: Of a container or an array that is larger, only MAX_ITEMS evenly spaced items are compared.
MAX_ITEMS, MAX_BYTES = 4096, 2**20
MISSING = object()

_SCALARS = (int, float, complex, str, bytes, type(None), np.generic)
_SEQUENCES = (list, tuple, deque)
_NO_ITEMS: dict[str, str] = {}
_DICT_VIEWS = (
    MappingProxyType,
    *map(type, (_NO_ITEMS.keys(), _NO_ITEMS.values(), _NO_ITEMS.items())),
)
_STANDARD_LIBRARY = (sysconfig.get_path("stdlib"), "<frozen")
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
_IDLE = (*_CONSTRUCTORS, "__repr__", "__str__", "__del__", "__getstate__", "__setstate__")
_ATTRIBUTE_HOOKS = ("__getattr__", "__getattribute__", "__setattr__")
_changes = 0


def changes() -> int:
    """Grows whenever an attribute of a Guarded object changes, so that most checks are skipped."""
    return _changes


class Guarded:
    """An object of core's whose attributes a trace depends on, such as a layer."""

    #: Bookkeeping, whose changes outdate no trace.
    _unguarded: ClassVar[tuple[str, ...]] = ()

    def __setattr__(self, name: str, value: Any) -> None:
        global _changes
        try:
            super().__setattr__(name, value)
        finally:  # Also after Ctrl-C.
            _changes += name not in self._unguarded

    def __delattr__(self, name: str) -> None:
        global _changes
        super().__delattr__(name)
        _changes += 1


@dataclass
class Place:
    """Somewhere that holds a value, such as an attribute, and what it held during the walk."""

    name: str
    #: A built-in, so that a check runs no Python code.
    read: Callable[[], Any]
    value: Any
    #: Whether `changes` grows when it does.
    is_counted: bool = False
    uses: set[Use] = field(default_factory=set)


#: The id of a holder, and a step. A step of None is for a summary, such as a list's length.
Address = tuple[int, str | Item | None]


def places_read(function: Any, arguments: Sequence[Any], has_self: bool) -> dict[Address, Place]:
    """`has_self` says that the first of `arguments` is the function's first parameter."""
    walk = _Walk()
    walk.pending += [function, *arguments[has_self:]]
    if has_self:
        walk.pass_as_self(arguments[0], [function])
    for argument in arguments:
        walk.note_public(argument.__self__ if isinstance(argument, MethodType) else argument)
    walk.finish()
    return walk.places


@functools.lru_cache(maxsize=1024)
def _uses_core(module: str) -> bool:
    held = list(vars(sys.modules[module]).values()) if module in sys.modules else []
    return any(
        in_package(x.__name__ if type(x) is ModuleType else x.__module__)
        for x in held
        if issubclass(type(x), ModuleType | FunctionType | type)
    )


def _is_users(function: FunctionType) -> bool:
    """An installed module counts only if it imports texelflow, or the walk might never end."""
    module, file = function.__globals__.get("__name__"), function.__code__.co_filename
    is_installed = "-packages" in file or file.startswith(_STANDARD_LIBRARY)
    return not in_package(module) and (not is_installed or _uses_core(module))


def _keeps_to_attributes(method: Any) -> bool:
    """Whether it does nothing else with its first parameter."""
    if isinstance(method, property):
        method = method.fget
    while isinstance(method, FunctionType) and in_package(method.__globals__.get("__name__")):
        method = vars(method).get("__wrapped__")  # As by jit or grad.
    if not (isinstance(method, FunctionType) and _is_users(method) and method.__code__.co_argcount):
        return False
    return uses_only_attributes(method.__code__, method.__code__.co_varnames[0])


def _members(kind: type, name: Any) -> list[Any]:
    """What a class and its bases have under a name. No descriptor runs."""
    return [vars(base)[name] for base in kind.__mro__ if name in vars(base)]


def _is_sealed(target: Any) -> bool:
    """Whether no trace depends on what is within it."""
    if isinstance(target, ModuleType):
        return in_package(target.__name__) or target.__name__ in ("builtins", "sys", "numpy")
    if isinstance(target, type):
        return in_package(target.__module__) or target.__module__ == "builtins"
    if isinstance(target, Guarded | Variable | tuple):
        return False
    return (
        target is MISSING or isinstance(target, _SCALARS) or in_package(target.__class__.__module__)
    )


@functools.lru_cache(maxsize=1024)
def _known_to_core(kind: type) -> frozenset[str]:
    """The names that core's own code for this class defines or mentions."""
    names: set[str] = set()
    for base in kind.__mro__:
        if in_package(base.__module__):
            names.update(vars(base), vars(base).get("__annotations__", ()))
            for member in vars(base).values():
                if isinstance(code := getattr(member, "__wrapped__", member), FunctionType):
                    names.update(code.__code__.co_names)
    return frozenset(names)


def _spaced(count: int) -> slice:
    return slice(None, None, (count // MAX_ITEMS + 1) | 1 if count > MAX_ITEMS else 1)


def _sample(data: Any) -> bytes:
    return bytes(data.flat[_spaced(data.size)].tobytes())


class _Walk:
    def __init__(self) -> None:
        self.places: dict[Address, Place] = {}
        #: What has escaped, and is yet to be looked into.
        self.pending: list[Any] = []
        self._seen: dict[int, Any] = {}
        # Objects of which only attributes are used, and the special methods that this leaves out.
        self._selves: list[Any] = []
        self._special: dict[int, list[tuple[Any, Steps, Use]]] = {}
        # The chains from unknown values, and the escaped objects that they may start at.
        self._chains: dict[Any, set[tuple[Steps, Use]]] = defaultdict(set)
        self._objects: dict[str, list[Any]] = defaultdict(list)
        self._unfollowed: list[tuple[Any, Steps, Use]] = []

    def finish(self) -> None:
        while self.pending or self._unfollowed or self._selves:
            if self._unfollowed:
                self._follow(*self._unfollowed.pop())
            elif self._selves:
                self._look_into(self._selves.pop())
            elif not isinstance(value := self.pending.pop(), _SCALARS):
                self._look_into(value)
                self._unfollowed += self._special.pop(id(value), ())

    def pass_as_self(self, target: Any, methods: Sequence[Any]) -> None:
        """Its `__call__` or `__next__` is often the jitted method's caller, and keeps a log."""
        is_kept = methods and all(map(_keeps_to_attributes, methods))
        (self._selves if is_kept else self.pending).append(target)

    def _look_into(self, value: Any) -> None:
        if id(value) not in self._seen:
            self._seen[id(value)] = value
            self.pending.append(own_dict(value).get("__wrapped__"))  # As by jit or grad.
            if not _is_sealed(value):
                self._escape(value)

    def note_public(self, target: Any) -> None:
        """Code that is not read may get at an argument's attributes too."""
        if not _is_sealed(target) and not isinstance(target, Guarded | Variable | type):
            for name in attributes_of(target):
                if not name.startswith("_") and (place := self._attribute(target, name)):
                    place.uses.add("look")

    def _note(self, holder: Any, step: str | Item | None, read: Any, *args: Any) -> Place:
        if (place := self.places.get((id(holder), step))) is None:
            reader = functools.partial(read, *args)
            try:
                value = reader()
            except (LookupError, ValueError):  # Past a list's end, or an empty cell.
                value = MISSING
            shown = "" if step is None else f".{step}" if type(step) is str else f"[{step[0]!r}]"
            owner = holder if isinstance(holder, type) else holder.__class__
            place = self.places[id(holder), step] = Place(owner.__name__ + shown, reader, value)
        return place

    def _escape(self, value: Any) -> None:
        if isinstance(value, Variable):
            self._attribute(value, "trainable")
        elif isinstance(value, np.ndarray):
            whole = (value.tobytes,) if value.nbytes <= MAX_BYTES else (_sample, value)
            self._note(value, None, *whole).uses.add("read")
            self._note(value, "shape", getattr, value, "shape")
        elif isinstance(value, bytearray | array.array):
            self._note(value, None, bytes if len(value) <= MAX_BYTES else len, value)
        elif isinstance(value, set | frozenset):
            self._note(value, None, value.copy if len(value) <= MAX_ITEMS else value.__len__)
            self.pending += list(value)[_spaced(len(value))]
        elif isinstance(value, _DICT_VIEWS):
            self.pending += gc.get_referents(value)
        elif isinstance(value, weakref.ref):
            self.pending.append(value())
        elif isinstance(value, ContextVar):
            self._go_on(self._note(value, "get()", value.get), (), "look")
        elif isinstance(value, MethodType):
            self.pass_as_self(value.__self__, [value.__func__])
            self.pending.append(value.__func__)
        elif isinstance(value, BuiltinFunctionType):
            self.pending += [] if isinstance(value.__self__, ModuleType) else [value.__self__]
        elif isinstance(value, functools.partial):
            self.pending += [value.func, value.args, value.keywords]
        elif isinstance(value, FunctionType):
            self._escape_function(value)
        else:
            self._escape_items(value)
            if type(value) not in (dict, *_SEQUENCES):
                self._escape_object(value)

    def _escape_function(self, function: FunctionType) -> None:
        if not _is_users(function):
            return
        self.pending += [function.__defaults__, *(function.__kwdefaults__ or {}).values()]
        code = function.__code__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        for scope, steps, use in chains_of(code, frozenset(cells)):
            name = str(steps[0])
            if scope == "any":
                self._mention(steps, use)
                continue
            if scope == "closure":
                place = self._note(cells[name], name, getattr, cells[name], "cell_contents")
            else:
                names = function.__globals__
                place = self._note(names, Item(name), dict.get, names, name, MISSING)
            place.name = name
            self._go_on(place, steps[1:], use)

    def _escape_items(self, value: Any) -> None:
        keys: Iterable[Any] = ()
        if isinstance(value, tuple):
            self.pending += value[_spaced(len(value))]
        elif isinstance(value, dict):
            # The order counts too, where comparing keys is cheap and safe.
            is_plain = len(value) <= MAX_ITEMS and all(isinstance(key, _SCALARS) for key in value)
            self._note(value, None, list if is_plain else len, value)
            keys = list(value)[_spaced(len(value))]
            self.pending += keys
        elif isinstance(value, _SEQUENCES):
            self._note(value, None, len, value)
            keys = range(len(value))[_spaced(len(value))]
        for key in keys:
            if place := self._item(value, Item(key)):
                self._go_on(place, (), "look")

    def _escape_object(self, target: Any) -> None:
        kind: type = target if isinstance(target, type) else target.__class__
        held = {} if target is kind else attributes_of(target)
        classes = [base for base in kind.__mro__ if not _is_sealed(base)]
        defined = {name for base in classes for name in vars(base)}
        # What is read without being mentioned in the user's code.
        special = {name for name in defined if name.startswith("__") and name not in _IDLE}
        kinds = (FunctionType, staticmethod)
        special = {name for name in special if isinstance(_members(kind, name)[0], kinds)}
        implied = special.intersection(_ATTRIBUTE_HOOKS)
        self._special[id(target)] = [(target, (name,), "look") for name in special - implied]
        if target is kind:
            implied.update(defined.intersection(_CONSTRUCTORS))
        elif isinstance(target, Guarded):
            known = _known_to_core(kind).intersection([*held, *defined])
            implied.update(name for name in known if not name.startswith("__"))
            implied.update(name for name, x in held.items() if isinstance(x, Guarded | Variable))
        elif isinstance(target, Collection) and not isinstance(target, (dict, *_SEQUENCES)):
            implied.update(held)  # Such as a UserDict, which keeps its items in an attribute.
        self._unfollowed += [(target, (name,), "look") for name in implied]
        if classes and target is not kind and not isinstance(target, weakref.ProxyTypes):
            self._note(own_dict(target), None, len, own_dict(target))  # It may gain an attribute.
        for name in defined.union(held):
            self._objects[name].append(target)
            self._unfollowed += [(target, *chain) for chain in self._chains.get(name, ())]
            if EVERY in self._chains and not name.startswith("__"):
                self._unfollowed.append((target, (name,), "look"))

    def _mention(self, steps: Steps, use: Use) -> None:
        """Follow these steps from every escaped object that has the first of them."""
        while steps and isinstance(steps[0], Item):
            steps = steps[1:]
        if steps and (steps, use) not in self._chains[steps[0]]:
            self._chains[steps[0]].add((steps, use))
            if steps[0] != EVERY:
                self._unfollowed += [(x, steps, use) for x in self._objects.get(str(steps[0]), ())]
                return
            for name, targets in self._objects.items():
                if not name.startswith("__"):
                    self._unfollowed += [(target, (name,), "look") for target in targets]

    def _follow(self, target: Any, steps: Steps, use: Use) -> None:
        step = steps[0]
        if _is_sealed(target):
            return self._mention(steps[1:], use) if isinstance(step, Item) else None
        if step == LENGTH:
            if type(target) not in _SEQUENCES:
                return self.pending.append(target)
            return self._note(target, None, len, target).uses.add("read")
        if isinstance(target, Guarded):
            self.pending.append(target)
            if step in target._unguarded:
                return self._mention(steps[1:], use)
        if isinstance(target, np.ndarray) and step in ("shape", "ndim", "size", "dtype"):
            return None
        place = (
            self._item(target, step) if isinstance(step, Item) else self._attribute(target, step)
        )
        if place is not None:
            return self._go_on(place, steps[1:], use)
        # Code of its own computes the step, and may read any of it.
        self.pass_as_self(target, _members(target.__class__, step))
        self._mention(steps[1:], use)
        return self._mention(steps, use)

    def _go_on(self, place: Place, steps: Steps, use: Use) -> None:
        place.uses.add("read" if steps else use)
        if steps:
            self._unfollowed.append((place.value, steps, use))
        elif use != "write":
            self.pending.append(place.value)

    def _item(self, holder: Any, step: Item) -> Place | None:
        """None where Python code would compute the item."""
        if isinstance(holder, dict):
            place = self._note(holder, step, dict.get, holder, step.key, MISSING)
            return None if place.value is MISSING and type(holder) is not dict else place
        base: Any = next((base for base in _SEQUENCES if isinstance(holder, base)), None)
        if base is None or type(step.key) is not int:
            return None
        return self._note(holder, step, base.__getitem__, holder, step.key)

    def _attribute(self, holder: Any, name: str) -> Place | None:
        """None where code would compute the attribute. That code escapes."""
        kind: type = holder if isinstance(holder, type) else holder.__class__
        members = _members(kind, name)
        is_own = holder is not kind and name in own_dict(holder)
        if members and hasattr(type(members[0]), "__get__"):
            is_plain = type(members[0]).__name__ in ("member_descriptor", "_tuplegetter")
            for member in () if is_plain else members:  # All of them, for the sake of `super`.
                self.pending += [getattr(member, n, None) for n in ("fget", "func", "__func__")]
                self.pending.append(member)
            if not is_plain and not _is_sealed(kind):
                owner = next(base for base in kind.__mro__ if name in vars(base))
                self._note(owner, f"{name}()", vars(owner).get, name)
            if not is_plain and (not is_own or hasattr(type(members[0]), "__set__")):
                return None
        elif not members and not is_own and hasattr(kind, "__getattr__"):
            return None
        elif isinstance(holder, ModuleType):
            return self._note(vars(holder), Item(name), dict.get, vars(holder), name, MISSING)
        place = self._note(holder, name, getattr, holder, name, MISSING)
        place.is_counted = is_own and isinstance(holder, Guarded)
        return place
