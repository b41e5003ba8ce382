"""Where kernels go at present: the active backend, and whatever watches or records them."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar, copy_context
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, TypeVar

from texelflow._base.interrupts import Switch
from texelflow._base.kernel import Kernel
from texelflow._base.spec import Spec
from texelflow._runtime.backend import Backend
from texelflow._runtime.graph import Call
from texelflow._runtime.plan import Plan
from texelflow._runtime.registry import default_backend, load_backend
from texelflow._runtime.tensor import Tensor

_Result = TypeVar("_Result")

Tensors = tuple[Tensor, ...]
#: Sees each kernel and its inputs, and returns the outputs: as a rule, by calling the third item.
Hook = Callable[[Kernel, Tensors, Callable[[], Tensors]], Tensors]
#: Raises for bad values, such as indices, among tensors that came from the host.
Check = Callable[[Sequence[Tensor | None]], object]


class Recorder(Protocol):
    """Takes the place of the backend while `jit` traces."""

    def record(self, call: Call, inputs: Sequence[Tensor]) -> Tensors: ...

    def check_as(self, indices: Tensor, source: Tensor) -> None:
        """Have checks of int32 indices look at those of another dtype that they were cast from."""

    def check_at_replay(self, check: Check, inputs: Sequence[Tensor]) -> None:
        """Have each replay call `check` with these inputs; None for those that it is not given."""

    def feed(self, source: Callable[[], Tensor], spec: Spec) -> Tensor:
        """A stand-in for what `source` will return at each replay."""

    @property
    def assigned(self) -> dict[Any, Tensor]:
        """The values that variables are to get after each replay."""

    @property
    def state(self) -> dict[object, Tensor]:
        """The value that each variable has at this point of the trace."""

    @property
    def new_variables(self) -> list[Any]:
        """Those that were created during the trace."""


class Watch(Protocol):
    """Follows one variable on behalf of one gradient."""

    def seen(self, held: Tensor) -> Tensor:
        """The alias of the variable's value that tapes follow."""

    def assigned(self, value: Tensor, held: Tensor) -> None:
        """The variable now holds `held`, an alias of `value`."""


class Stopwatch(Protocol):
    """Times what a backend runs, and unlike a hook leaves `jit` as it is."""

    def __call__(
        self, kernel: Kernel, inputs: Tensors, run: Callable[[], Tensors], /
    ) -> Tensors: ...

    def time_plan(self, backend: Backend[Any], plan: Plan[Any], inputs: Sequence[Any]) -> Any: ...


class Context(NamedTuple):
    backend: Backend[Any] | None = None
    hooks: tuple[Hook, ...] = ()
    recorder: Recorder | None = None
    stopwatch: Stopwatch | None = None
    #: For each variable, the gradients that are being taken by it, outermost first.
    watched: Mapping[object, tuple[Watch, ...]] = MappingProxyType({})
    #: Each gets the value that a variable had before its first assignment.
    journals: tuple[dict[Any, Tensor], ...] = ()
    #: The mode of the layer that is running, if one is.
    training: bool | None = None
    #: Where layers note penalties and logits, if a loss is waiting for those.
    notes: Any = None


# The default is an immutable tuple.
CONTEXT: ContextVar[Context] = ContextVar("texelflow", default=Context())  # noqa: B039
_process_backend: Backend[Any] | None = None


def changed_context(**changes: Any) -> contextlib.AbstractContextManager[None]:
    return Switch(CONTEXT, lambda context: context._replace(**changes))


def run_in_context(function: Callable[[], _Result], **changes: Any) -> _Result:
    """Like a `changed_context` block, but it also ends whatever `function` leaves switched on."""
    inner = copy_context()
    inner.run(CONTEXT.set, CONTEXT.get()._replace(**changes))
    return inner.run(function)


def intercept(hook: Hook) -> contextlib.AbstractContextManager[None]:
    """Pass each kernel of this thread or task through `hook`. Meanwhile `jit` runs eagerly."""
    return changed_context(hooks=(*CONTEXT.get().hooks, hook))


def backend(name: str) -> contextlib.AbstractContextManager[None]:
    """Use the named backend within a `with` block, for this thread or task only."""
    return changed_context(backend=load_backend(name))


def set_backend(name: str) -> None:
    """Use the named backend in the whole process, outside `with tx.backend(...)` blocks."""
    global _process_backend
    _process_backend = load_backend(name)


def get_backend() -> str:
    """The name of the backend in use."""
    return active_backend().name


def active_backend() -> Backend[Any]:
    global _process_backend
    chosen = CONTEXT.get().backend or _process_backend
    if chosen is None:
        chosen = _process_backend = default_backend()
    return chosen


#: The graph node or layer whose kernels are running, for reports.
ORIGIN: ContextVar[str | None] = ContextVar("texelflow origin", default=None)


def origin(name: str) -> contextlib.AbstractContextManager[None]:
    return Switch(ORIGIN, lambda _: name)
