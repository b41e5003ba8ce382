"""A model as plain data. Every value has a name of its own, also across subgraphs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from texelflow._formats.onnx.elements import held_as
from texelflow._graphs.tensor_info import TensorInfo
from texelflow._runtime.tensor import Tensor


class Declared(NamedTuple):
    """What a file says of an input or output, or of its items if it is a sequence."""

    name: str
    #: As onnxruntime writes it, such as "seq(tensor(float))".
    type: str = ""
    element: int = 0
    #: Each a length, the name of an open one, or None.
    dims: tuple[int | str | None, ...] | None = None

    @property
    def is_sequence(self) -> bool:
        return "seq(" in self.type

    @property
    def info(self) -> TensorInfo:
        lengths = (n if isinstance(n, int) else None for n in self.dims or ())
        shape = None if self.dims is None else tuple(lengths)
        return TensorInfo(self.name, shape, held_as(self.element) if self.element else None)


@dataclass(eq=False, repr=False)
class Op:
    name: str
    #: With its domain before it, unless that is the default one.
    kind: str
    #: An empty name stands for one that is left out.
    inputs: list[str]
    outputs: list[str]
    attrs: dict[str, Any] = field(default_factory=dict)
    #: The version of its domain.
    opset: int = 0

    @property
    def bodies(self) -> list["Body"]:
        return [value for value in self.attrs.values() if isinstance(value, Body)]

    def captured(self) -> list[str]:
        """The values from outside that its subgraphs read."""
        return list(dict.fromkeys(name for body in self.bodies for name in body.captured()))

    def __repr__(self) -> str:
        return f"node {self.name!r} ({self.kind})"


@dataclass(eq=False)
class Body:
    """A graph, whose ops stand in an order in which they can run."""

    inputs: list[Declared]
    outputs: list[Declared]
    ops: list[Op]

    def captured(self) -> list[str]:
        own = {"", *(x.name for x in self.inputs), *(y for op in self.ops for y in op.outputs)}
        read = [name for op in self.ops for name in (*op.inputs, *op.captured())]
        return [name for name in (*read, *(y.name for y in self.outputs)) if name not in own]

    def walk(self) -> Iterator["Body"]:
        """This graph, and all within it."""
        yield self
        for op in self.ops:
            for body in op.bodies:
                yield from body.walk()


class Names:
    """Hands out each name once."""

    def __init__(self) -> None:
        self._counts = Counter([""])

    def new(self, wish: str) -> str:
        name = wish
        while name in self._counts:
            self._counts[wish] += 1
            name = f"{wish}#{self._counts[wish]}"
        self._counts[name] = 1
        return name


@dataclass(eq=False)
class Source:
    """All that is kept of a file."""

    main: Body
    weights: dict[str, Tensor]
    names: Names
    #: Inputs whose weight is only a default.
    overridable: list[Declared]
    #: The file's own, before any rewrite.
    op_counts: dict[str, int]
    parameters: int
    metadata: dict[str, Any]

    def all_ops(self) -> list[Op]:
        return [op for body in self.main.walk() for op in body.ops]
