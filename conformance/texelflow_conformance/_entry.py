"""One entry per kernel: its examples, its reference and its accuracy."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

import texelflow as tx
from texelflow.extend import Array, Kernel
from texelflow_conformance._accuracy import Accuracy, Reference
from texelflow_conformance._maker import Maker


class Example:
    """A kernel and its inputs in positional order.

    `accuracy` replaces the entry's. `computed` lists inputs that must reach the kernel as a
    backend's own results, such as indices that the host would refuse.
    """

    def __init__(
        self,
        kernel: Kernel,
        *inputs: npt.ArrayLike,
        accuracy: Accuracy | None = None,
        computed: tuple[int, ...] = (),
    ) -> None:
        self.kernel = kernel
        self.inputs: tuple[Array, ...] = tuple(np.asarray(tx.tensor(x)) for x in inputs)
        self.accuracy = accuracy
        self.computed = computed


class Invalid(Example):
    """An example that must raise ValueError, TypeError or IndexError."""


#: Takes a Maker and the kernel's class. Shapes and attributes must not depend on the seed.
Examples = Callable[[Maker, Any], Iterable[Example]]
_Examples = TypeVar("_Examples", bound=Examples)


@dataclass(frozen=True)
class Entry:
    kind: type[Kernel]
    examples: Examples
    #: Shares no code with any backend. Returns an array, or a sequence of them for several outputs.
    reference: Reference
    accuracy: Accuracy

    @property
    def family(self) -> str:
        return self.kind.__module__.rpartition(".")[2]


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
