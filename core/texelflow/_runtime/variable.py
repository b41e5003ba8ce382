"""The one mutable thing: a holder of a tensor."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import numpy.typing as npt

from texelflow._base.dtypes import promote
from texelflow._base.interrupts import Write, all_at_once
from texelflow._base.spec import Array
from texelflow._runtime.context import CONTEXT, run_in_context
from texelflow._runtime.operators import Operand
from texelflow._runtime.tensor import (
    Tensor,
    TensorLike,
    TracingError,
    as_tensor,
    host_dtype,
    tensor,
)

_Result = TypeVar("_Result")


class Variable(Operand):
    """A tensor that can be replaced by another of the same shape and dtype.

    It works wherever a tensor does. A function under `jit` sees its latest value on every call,
    and may assign to it.
    """

    __slots__ = ("_value", "name", "trainable")

    def __init__(
        self,
        value: TensorLike,
        dtype: npt.DTypeLike | None = None,
        *,
        name: str = "",
        trainable: bool = True,
    ) -> None:
        self._value = tensor(value, dtype)._alias()
        if self._value._traced is not None:
            raise TracingError("a variable cannot start from a traced value; create it outside jit")
        self.spec = self._value.spec
        self.name = name
        self.trainable = trainable
        if (recorder := CONTEXT.get().recorder) is not None:
            recorder.new_variables.append(self)

    @property
    def value(self) -> Tensor:
        """The present value, which later assignments leave as it is."""
        watches = CONTEXT.get().watched.get(self)
        return watches[-1].seen(self._held()) if watches else self._held()

    def _held(self) -> Tensor:
        recorder = CONTEXT.get().recorder
        if recorder is None:
            return self._value
        if self not in recorder.state:
            recorder.state[self] = recorder.feed(Reading(self), self.spec)
        return recorder.state[self]

    def assign(self, value: TensorLike) -> None:
        """Replace the value.

        While a gradient is being taken by this variable, it flows through the assignment, as if
        later reads gave `value` itself. Any other variable holds `value` as a constant.
        """
        new = as_tensor(value, host_dtype(value, self.spec.dtype))
        if new.shape != self.shape or promote(new.spec.dtype, self.spec.dtype) != self.spec.dtype:
            raise ValueError(f"cannot assign {new.spec} to the {self.spec} variable {self.name!r}")
        new, context = new.astype(self.dtype), CONTEXT.get()
        held = new._alias()
        if context.recorder is not None:
            context.recorder.state[self] = context.recorder.assigned[self] = held
        elif new._traced is not None:
            raise TracingError("a tensor from inside jit was kept and used after its trace ended")
        else:
            all_at_once(writes_to([(self, held)]))
        for watch in context.watched.get(self, ()):
            watch.assigned(new, held)

    def numpy(self) -> Array:
        """The present values, as a new array."""
        return self.value.numpy()

    def _current(self) -> Tensor:
        return self.value

    def __iadd__(self, other: Any) -> NoReturn:
        raise TypeError(
            "an operator such as += would put a tensor in the variable's place and leave it "
            "unchanged; write v.assign(v + x)"
        )

    __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = __ipow__ = __iadd__
    __imatmul__ = __iand__ = __ior__ = __ixor__ = __iadd__

    def __getstate__(self) -> tuple[Tensor, str, bool]:
        return self._value, self.name, self.trainable

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._value, self.name, self.trainable = state
        self.spec = self._value.spec

    def __repr__(self) -> str:
        return f"Variable({self.name!r}, {self._value!r})"


@dataclass(eq=False)
class Reading:
    """How a trace fetches a variable's value for each replay."""

    variable: Variable

    def __call__(self) -> Tensor:
        return self.variable._value


def writes_to(values: Iterable[tuple[Variable, Tensor]]) -> list[Write]:
    """What puts these values, which must fit, into their variables."""
    writes: list[Write] = []
    journals = CONTEXT.get().journals
    for variable, value in values:
        for journal in journals:
            journal.setdefault(variable, variable._value)
        writes.append((object.__setattr__, variable, "_value", value))
    return writes


def journaled(function: Callable[[], _Result], journal: dict[Variable, Tensor]) -> _Result:
    """Call `function`, and note what each variable held before its first assignment."""
    return run_in_context(function, journals=(*CONTEXT.get().journals, journal))


def restore(journal: dict[Variable, Tensor]) -> None:
    all_at_once(writes_to(journal.items()))


def whole_or_undone(function: Callable[[], _Result]) -> _Result:
    """Call `function`. If it fails or Ctrl-C stops it, none of its assignments stay."""
    journal: dict[Variable, Tensor] = {}
    try:
        return journaled(function, journal)
    except BaseException:
        restore(journal)
        raise


def always_undone(function: Callable[[], _Result]) -> _Result:
    """Call `function`, and then put back every variable that it assigned to."""
    journal: dict[Variable, Tensor] = {}
    try:
        return journaled(function, journal)
    finally:
        restore(journal)
