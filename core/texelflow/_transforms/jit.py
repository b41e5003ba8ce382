"""`jit`: trace a function once for each signature and state, and replay it after that."""

import functools
import warnings
import weakref
from collections.abc import Callable, Hashable
from types import FunctionType, MethodType
from typing import Any, NamedTuple, ParamSpec, TypeVar

from texelflow._base.dtypes import ALL_DTYPES
from texelflow._base.forks import ProcessLock
from texelflow._base.frames import callers_level
from texelflow._base.kernel import KernelTable
from texelflow._runtime.backend import Backend
from texelflow._runtime.context import CONTEXT, active_backend
from texelflow._runtime.tensor import TracingError
from texelflow._transforms.calls import Arguments, Compiled, Traced
from texelflow._transforms.guards import (
    Guards,
    depended_on,
    holding_stand_ins,
    is_overwritten,
    reaches_any,
    shared_place,
)
from texelflow._transforms.reach import changes, places_read
from texelflow._transforms.tape import Tape
from texelflow._transforms.taped import TapedCall, TapedTrace, taped_key
from texelflow._transforms.trace import Trace

MAX_TRACES = 32
_SUSPICIOUS_MISSES = 10

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class _Entry(NamedTuple):
    #: Comparing this first spares most comparisons of keys.
    digest: int
    key: Hashable
    guards: Guards
    compiled: Compiled


class _Jitted:
    """A function and its latest traces. A deep copy or a pickled one starts with none."""

    def __init__(self, function: Callable[..., Any], optional: bool = False) -> None:
        """An `optional` one runs as it is if it cannot be traced."""
        self.__wrapped__, self._optional, self._untraceable = function, optional, False
        self._needs_objects_whole = False
        self._derived: dict[Hashable, _Jitted] = {}
        self._entries: list[_Entry] = []  # The latest used comes first.
        self._made_variables_for: Hashable = None
        # How many calls in a row have traced, all with these inputs' specs.
        self._misses = 0
        self._missed: object = None
        self._lock = ProcessLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _jitted, (self.__wrapped__, self._optional)

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.run(Arguments(args, kwargs))

    def run(self, arguments: Arguments) -> Any:
        context = CONTEXT.get()
        taped = len(context.hooks) == 1 and isinstance(context.hooks[0], Tape)
        # Other hooks and an outer trace must see each kernel, and a loss what the layers note.
        if (context.hooks and not taped) or context.recorder or context.notes:
            return arguments.run(self.__wrapped__)
        backend = context.backend or active_backend()
        with self._lock.here():
            if not (taped or self._optional):
                arguments, found = self._compiled_either_way(arguments, backend, context.training)
                compiled: Compiled | None = found
            elif not self._untraceable and arguments.have_key():
                compiled = self._compiled_if_possible(arguments, backend, context.training, taped)
            else:
                compiled = None
        return arguments.run(self.__wrapped__) if compiled is None else compiled(arguments)

    def derived(self, key: Hashable, transform: Callable[[Any], Any]) -> "_Jitted":
        if key not in self._derived:
            self._derived[key] = _jitted(transform(self.__wrapped__), optional=True)
        return self._derived[key]

    def _compiled_either_way(
        self, arguments: Arguments, backend: Backend[Any], mode: object
    ) -> tuple[Arguments, Compiled]:
        """A function may need the values or the identity of a dataclass, which a copy lacks."""
        if not self._needs_objects_whole:
            try:
                return arguments, self._compiled(arguments, backend, mode)
            except TracingError:
                if not arguments.objects():
                    raise
        arguments = arguments.with_objects_whole()
        compiled = self._compiled(arguments, backend, mode)
        self._needs_objects_whole = True
        return arguments, compiled

    def _compiled_if_possible(
        self, arguments: Arguments, backend: Backend[Any], mode: object, taped: bool
    ) -> Compiled | None:
        """For a gradient, a function may do all that it could without jit, and then runs so."""
        try:
            return self._compiled(arguments, backend, mode, taped)
        except TracingError:
            self._untraceable = True
            return None

    def _compiled(
        self, arguments: Arguments, backend: Backend[Any], mode: object, taped: bool = False
    ) -> Compiled:
        key = (
            backend,
            mode,
            ALL_DTYPES.get(),
            KernelTable._revision,
            arguments.key(),
            taped and taped_key(arguments),
        )
        digest, entries, cause = hash(key), self._entries, None
        for i, entry in enumerate(entries):
            if entry.digest == digest and entry.key == key:
                if (changed := entry.guards.first_changed()) is None:
                    if i:
                        self._entries = [entry, *entries[:i], *entries[i + 1 :]]
                    self._misses = 0
                    return entry.compiled
                cause = cause or changed
        self._count_miss([backend, *(x.spec for x in arguments.inputs())], cause)
        traced, guards = self._traced(TapedTrace if taped else Traced, arguments, backend)
        compiled = TapedCall(traced) if isinstance(traced, TapedTrace) else Compiled(traced)
        if self._serves_again(key, traced.trace):
            self._entries = [_Entry(digest, key, guards, compiled), *entries[: MAX_TRACES - 1]]
        return compiled

    def _traced(
        self, kind: type[Traced], arguments: Arguments, backend: Backend[Any]
    ) -> tuple[Traced, Guards]:
        function = self.__wrapped__
        walk = functools.partial(
            places_read, function, arguments.leaves, arguments.starts_with_leaf()
        )
        before = after = walk()
        if (objects := arguments.objects()) and reaches_any(before, objects):
            raise TracingError("the function can tell an argument from its copy")
        count = changes()
        traced = kind(function, arguments, backend)
        if count != changes() or Guards(before).first_changed():
            after = walk()
        stores = list(holding_stand_ins(after, traced.trace))
        may_run_plainly = self._optional or kind is TapedTrace
        if stores and may_run_plainly and all(map(is_overwritten, stores)):
            raise TracingError("the function stores a tensor")  # A plain run replaces those.
        if name := shared_place(before, after, arguments.nest.containers, traced.changed):
            self._warn(
                f"gets a copy of an argument that it also reaches as {name}, and a change to one "
                "does not show in the other. Use only the argument"
            )
        for place in stores:
            self._warn(
                f"stores a tensor in {place.name}, where it has no value and later calls will not "
                "renew it. Return it, assign it to a Variable, or put it in a dict, list or "
                "dataclass that is an argument"
            )
        return traced, Guards(depended_on(before, after))

    def _serves_again(self, key: Hashable, trace: Trace) -> bool:
        """A call that makes variables is unlike the later ones, so its trace serves only once."""
        again, self._made_variables_for = self._made_variables_for == key, None
        if trace.new_variables and not again:
            self._made_variables_for = key
            return False
        if any(variable in trace.assigned for variable in trace.new_variables):
            # Replays would keep their values from call to call, unlike outside jit.
            raise TracingError(
                "a function under jit creates and assigns a variable on every call; create it "
                "outside, or use a plain tensor"
            )
        return True

    def _count_miss(self, inputs: object, cause: str | None) -> None:
        self._misses = self._misses + 1 if inputs == self._missed else 1
        self._missed = inputs
        if self._misses == _SUSPICIOUS_MISSES:
            self._warn(
                f"was traced on each of {_SUSPICIOUS_MISSES} calls with the same shapes, since "
                f"{cause or 'another argument'} keeps changing. Pass what changes as a tensor, "
                "or keep it in a Variable"
            )

    def _warn(self, message: str) -> None:
        name = getattr(self.__wrapped__, "__name__", "a function")
        warnings.warn(f"under jit, {name} {message}", RuntimeWarning, stacklevel=callers_level())


# Not an attribute, which `functools.wraps` would hand on to other functions.
_BEHIND: weakref.WeakKeyDictionary[Callable[..., Any], _Jitted] = weakref.WeakKeyDictionary()


def _jitted(function: Callable[..., Any], optional: bool = False) -> _Jitted:
    jitted = _Jitted(function, optional)
    functools.update_wrapper(jitted, function, updated=())
    return jitted


def jit(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Trace `function` once for each backend and input signature, and replay it after that.

    Tensors and arrays, also within tuples, lists, dicts and dataclasses, are the inputs, and
    changes to those containers reach the caller. A new value of any other argument traces again,
    as does a change to an attribute, a global or a closed-over value that the code reads. The
    Python code runs only while tracing. Variables are read on every call, and reading a value that
    depends on the inputs raises TracingError. The latest 32 traces are kept.
    """
    jitted = _jitted(function)
    if not isinstance(function, FunctionType):
        return jitted  # A deep copy of it must follow its object, which a function would not.

    @functools.wraps(function)
    def replaying(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Any:
        return jitted.run(Arguments(args, kwargs))

    _BEHIND[replaying] = jitted
    return replaying


def jitted_like(
    function: Callable[..., Any], key: Hashable, transform: Callable[[Any], Any]
) -> Callable[..., Any] | None:
    """For `jit(f)`, gives `jit(transform(f))`: the same one for the same key. Else None."""
    jitted = _BEHIND.get(function) if isinstance(function, FunctionType) else function
    return jitted.derived(key, transform) if isinstance(jitted, _Jitted) else None
