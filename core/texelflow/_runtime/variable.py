"""The one mutable thing: a holder of a tensor."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy.typing as npt

from texelflow._base.spec import Array, promote
from texelflow._runtime.context import CONTEXT
from texelflow._runtime.operators import Operand
from texelflow._runtime.tensor import Tensor, TensorLike, TracingError, as_tensor, tensor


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
        held, watched = self._held(), CONTEXT.get().watched.get(self)
        return watched[1] if watched is not None and watched[0] is held else held

    def _held(self) -> Tensor:
        recorder = CONTEXT.get().recorder
        if recorder is None:
            return self._value
        if self not in recorder.state:
            recorder.state[self] = recorder.feed(lambda: self._value, self.spec)
        return recorder.state[self]

    def assign(self, value: TensorLike) -> None:
        """Replace the value. No gradient flows through an assignment."""
        new = as_tensor(value)
        if new.shape != self.shape or promote(new.spec.dtype, self.spec.dtype) != self.spec.dtype:
            raise ValueError(f"cannot assign {new.spec} to the {self.spec} variable {self.name!r}")
        new = new.astype(self.spec.dtype)._alias()
        recorder = CONTEXT.get().recorder
        if recorder is not None:
            recorder.state[self] = new
            recorder.emit(self.assign, new)
        elif new._traced is not None:
            raise TracingError("a tensor from inside jit was kept and used after its trace ended")
        else:
            if (earlier := _EARLIER_VALUES.get()) is not None:
                earlier.setdefault(self, self._value)
            self._value = new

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


_EARLIER_VALUES: ContextVar[dict[Variable, Tensor] | None] = ContextVar("earlier", default=None)


@contextlib.contextmanager
def assignments_undone() -> Iterator[None]:
    """Afterwards, put back every variable that this block assigned to."""
    earlier: dict[Variable, Tensor] = {}
    token = _EARLIER_VALUES.set(earlier)
    try:
        yield
    finally:
        _EARLIER_VALUES.reset(token)
        for variable, value in earlier.items():
            variable._value = value
