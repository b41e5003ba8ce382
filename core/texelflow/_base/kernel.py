"""The base of kernel declarations, and tables that attach functions to them."""

import enum
import functools
import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Concatenate, TypeVar, dataclass_transform

from texelflow._base.attributes import declared_attributes
from texelflow._base.dtypes import DType
from texelflow._base.spec import Array, Spec

KERNELS: dict[str, type["Kernel"]] = {}

_Input = TypeVar("_Input")
_Function = TypeVar("_Function", bound=Callable[Concatenate[Any, ...], Any])


class Trait(enum.Flag):
    """What compilers and tools may assume of a kernel."""

    NONE = 0
    #: Each result depends only on the inputs' elements at its own position, after broadcasting.
    #: So the kernel can run on any part or arrangement of them, and overwrite one as it goes.
    ELEMENTWISE = enum.auto()
    #: Its result is always in new storage, never a view of an input.
    COPIES = enum.auto()
    #: It adds terms up, so their order moves the result, and most where they cancel.
    SUMS = enum.auto()
    #: One element takes a loop, whose length depends on the values: for floats, or for integers.
    LOOPS_ON_FLOATS = enum.auto()
    LOOPS_ON_INTEGERS = enum.auto()
    #: It looks only at its inputs' shapes and dtypes, so a trace has its result as a constant.
    IGNORES_VALUES = enum.auto()
    #: Each result is an element of an input, a zero or its constant, whatever the values are.
    MOVES = enum.auto()


@dataclass_transform(frozen_default=True)
class Kernel:
    """One operation and its attributes: immutable, hashable, and free of any backend.

    A subclass annotates its attributes, names its `inputs`, and writes `infer`. It is registered
    under its class name, or the class argument `name`. A class that only holds what several
    kernels share passes `abstract=True`.
    """

    name: ClassVar[str]
    #: Input names in order. `name[]` is a list of tensors; a trailing `name?` is optional.
    inputs: ClassVar[tuple[str, ...]] = ("x",)
    #: Inputs that are cast to this dtype, if theirs is of an earlier kind, before `infer` or a
    #: backend sees them. Those that are listed with float32 are then cast to their common dtype.
    widen: ClassVar[Mapping[str, DType]] = {}
    #: Inputs of any integer dtype that are cast to int32 then, and saturate.
    indexes: ClassVar[tuple[str, ...]] = ()
    #: Whether results come as a tuple, even where it holds one tensor.
    several_outputs: ClassVar[bool] = False
    traits: ClassVar[Trait] = Trait.NONE

    def __init_subclass__(
        cls, *, name: str | None = None, abstract: bool = False, kw_only: bool = False
    ) -> None:
        # kw_only speaks to type checkers alone, as it does on a dataclass.
        cls.name = name or cls.__name__
        if abstract:
            return
        earlier = KERNELS.get(cls.name)
        if earlier is not None and earlier.__module__ != cls.__module__:
            raise ValueError(f"{earlier.__module__} already declares a kernel named {cls.name}")
        KERNELS[cls.name] = cls

    def __init__(self, *values: Any, **named: Any) -> None:
        declared = declared_attributes(type(self))  # type: ignore[arg-type]
        if not (declared or values or named):  # Most elementwise ops, whose overhead counts.
            self.__dict__["_text"] = f"{self.name}()"
            return
        given = dict(zip(declared, values, strict=False), **named)
        if len(given) < len(values) + len(named) or not given.keys() <= declared.keys():
            raise TypeError(f"{self.name} takes the attributes {list(declared)}, got {list(given)}")
        for field, (convert, expected) in declared.items():
            if field not in given and not hasattr(self, field):
                raise TypeError(f"{self.name} needs the attribute {field!r}")
            value = given[field] if field in given else getattr(self, field)
            try:
                self.__dict__[field] = convert(value)
            except TypeError:
                message = f"{self.name}: {field} must be {expected}, got {value!r}"
                raise ValueError(message) from None
        # Compared as text, which tells -0.0 from 0.0 and finds NaN equal to itself.
        fields = ", ".join(f"{field}={value!r}" for field, value in self.__dict__.items())
        self.__dict__["_text"] = f"{self.name}({fields})"

    def infer(self, *args: Any, **kwargs: Any) -> Spec | tuple[Spec, ...]:
        """Given one Spec per input, raise if they are invalid, else describe the outputs."""
        raise NotImplementedError

    def check_values(self, specs: Sequence[Spec], values: Sequence[Array | None]) -> None:
        """Raise for bad values such as indices. Inputs that a backend computed come as None."""

    @property
    def attributes(self) -> dict[str, Any]:
        return {field: value for field, value in self.__dict__.items() if field != "_text"}

    def replace(self: "_Kernel", **changes: Any) -> "_Kernel":
        return type(self)(**{**self.attributes, **changes})

    def input_names(self, count: int) -> list[str]:
        """The entry of `inputs` that each of `count` positional inputs belongs to."""
        if (names := _input_names(tuple(self.inputs), count)) is None:
            raise TypeError(
                f"{self.name} takes the inputs {list(self.inputs)}, got {count} tensors"
            )
        return list(names)

    def bind(self, named: Mapping[str, _Input | Sequence[_Input]]) -> list[_Input | float]:
        """Put named inputs in positional order."""
        names = [name.rstrip("[]?") for name in self.inputs]
        required = {name.rstrip("[]") for name in self.inputs if not name.endswith("?")}
        if not required <= named.keys() <= set(names):
            raise TypeError(f"{self.name} takes the inputs {list(self.inputs)}, got {list(named)}")
        bound: list[Any] = []
        for name, declared in zip(names, self.inputs, strict=True):
            if name in named:
                value: Any = named[name]
                bound.extend(value if declared.endswith("[]") else [value])
        return bound

    def __repr__(self) -> str:
        return str(self.__dict__["_text"])

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.__dict__["_text"] == self.__dict__["_text"]

    def __hash__(self) -> int:
        return hash(self.__dict__["_text"])

    def __setattr__(self, field: str, value: object) -> None:
        raise AttributeError(f"kernels are immutable; use replace({field}=...)")


_Kernel = TypeVar("_Kernel", bound=Kernel)


@functools.lru_cache(maxsize=256)
def _input_names(inputs: tuple[str, ...], count: int) -> tuple[str, ...] | None:
    """None for a count that the inputs do not allow."""
    lists = [name for name in inputs if name.endswith("[]")]
    required = sum(not name.endswith("?") for name in inputs)
    if count < required or (not lists and count > len(inputs)):
        return None
    spare = count - len(inputs) + 1
    return tuple(name for name in inputs for _ in range(spare if name in lists else 1))[:count]


class HostKernel(Kernel, abstract=True):
    """A kernel that no backend implements: it works on text, or values decide its output's size.

    `infer` only validates the specs, and returns `()`.
    """

    def compute(self, *args: Any, **kwargs: Any) -> Array | tuple[Array, ...]:
        """Given one read-only array per input, raise if they are invalid, else give the outputs."""
        raise NotImplementedError


class KernelTable:
    """Functions by kernel class: a backend's kernels, the decompositions, or the gradients."""

    #: Grows with each registration that could overturn an earlier `find`, in any table.
    _revision: ClassVar[int] = 0
    #: Each forgets what was worked out from the tables.
    _on_revision: ClassVar[list[Callable[[], object]]] = []

    def __init__(self) -> None:
        self._consulted = False
        self._entries: dict[type, list[tuple[Callable[..., bool] | None, Callable[..., Any]]]] = {}

    def register(
        self, *kernels: type[Kernel], when: Callable[..., bool] | None = None
    ) -> Callable[[_Function], _Function]:
        """Decorate a function that takes a kernel of these classes, or subclasses, and its inputs.

        `when(kernel, *specs)` limits it to some calls. The nearest class wins, and within a class
        the latest registration that applies.
        """

        def add(function: _Function) -> _Function:
            for kernel in kernels:
                self._entries.setdefault(kernel, []).insert(0, (when, function))
            if self._consulted:
                KernelTable._revision += 1
                for forget in self._on_revision:
                    forget()
            return function

        return add

    def find(self, kernel: Kernel, specs: Sequence[Spec]) -> Callable[..., Any] | None:
        self._consulted = True
        for cls in type(kernel).__mro__:
            for when, function in self._entries.get(cls, ()):
                if when is None or when(kernel, *specs):
                    return function
        return None

    def __contains__(self, kernel: type[Kernel]) -> bool:
        return any(cls in self._entries for cls in kernel.__mro__)


def import_families(package: str) -> None:
    """Import each module of a package, for what it registers."""
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{module.name}")
