"""One entry per kernel: its examples, its reference and its accuracy."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

import texelflow as tx
from texelflow.extend import KERNELS, Array, Kernel, Spec
from texelflow_conformance._accuracy import Accuracy, Reference
from texelflow_conformance._maker import Maker

_USUAL_DTYPES = (np.dtype(np.float32), np.dtype(np.int32), np.dtype(bool))


def as_given(x: npt.ArrayLike) -> tx.Tensor:
    """A tensor of the array's own dtype."""
    if type(x) is np.ndarray and x.dtype in _USUAL_DTYPES:
        return tx.tensor(x)
    with tx.all_dtypes():
        return tx.tensor(x)


def _as_input(x: npt.ArrayLike, kept: bool) -> Array:
    if type(x) is np.ndarray and x.dtype in _USUAL_DTYPES:
        return x.copy()
    return np.asarray(as_given(x) if kept else tx.tensor(x))


class Example:
    """A kernel and its inputs in positional order.

    `accuracy` replaces the entry's. `computed` lists inputs that must reach the kernel as a
    backend's own results, such as indices that the host would refuse. `kept` inputs are arrays
    that keep their dtypes, where others are narrowed.
    """

    def __init__(
        self,
        kernel: Kernel,
        *inputs: npt.ArrayLike,
        accuracy: Accuracy | None = None,
        computed: tuple[int, ...] = (),
        kept: bool = False,
    ) -> None:
        self.kernel = kernel
        self.inputs: tuple[Array, ...] = tuple(_as_input(x, kept) for x in inputs)
        self.accuracy = accuracy
        self.computed, self.kept = computed, kept
        self.specs = list(map(Spec.exactly, self.inputs))

    def on(self, kernel: Kernel, inputs: Sequence[Array]) -> "Example":
        return Example(
            kernel, *inputs, accuracy=self.accuracy, computed=self.computed, kept=self.kept
        )


class Invalid(Example):
    """An example that must raise ValueError, TypeError or IndexError."""


#: Takes a Maker and the kernel's class. Shapes and attributes must not depend on the seed.
Examples = Callable[[Maker, Any], Iterable[Example]]
_Examples = TypeVar("_Examples", bound=Examples)


@dataclass(frozen=True, eq=False)
class Entry:
    kind: type[Kernel]
    examples: Examples
    #: Shares no code with any backend. Returns an array, or a sequence of them for several outputs.
    reference: Reference
    accuracy: Accuracy

    def evaluate(self, kernel: Kernel, inputs: Sequence[Array]) -> list[Array]:
        """The reference's outputs, for inputs that are widened already."""
        with np.errstate(all="ignore"):
            result = self.reference(kernel, *inputs)
        return [np.asarray(y) for y in (result if kernel.several_outputs else [result])]


def widened(x: Array) -> Array:
    """In float64, complex128 or int64, but for uint64, which stays."""
    if x.dtype.kind in "iu":
        wide = np.int64 if np.can_cast(x.dtype, np.int64) else np.uint64
        return x.astype(np.dtype(wide, metadata={"widened from": x.dtype.name}))
    return x.astype({"f": np.float64, "c": np.complex128}.get(x.dtype.kind, x.dtype))


def nearest_held(x: Array, value: float) -> float:
    """A value as an element of a reference's input. For integers it saturates at their own ends."""
    if x.dtype.kind == "f":
        return value
    limits = np.iinfo(x.dtype.metadata["widened from"] if x.dtype.metadata else "int32")
    return int(min(max(value, limits.min), limits.max))


def family_of(kernel: str) -> str:
    return KERNELS[kernel].__module__.rpartition(".")[2] if kernel in KERNELS else "unknown"


ENTRIES: dict[str, Entry] = {}


def entry(
    *kinds: type[Kernel], reference: Reference, accuracy: Accuracy
) -> Callable[[_Examples], _Examples]:
    """Decorate a generator of examples, to make it the entry of each of these kernels."""

    def add(examples: _Examples) -> _Examples:
        for kind in kinds:
            ENTRIES[kind.name] = Entry(kind, examples, reference, accuracy)
        return examples

    return add
