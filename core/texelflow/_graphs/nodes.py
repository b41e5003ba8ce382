"""A graph's nodes, and the ports by which they refer to each other."""

from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

#: The output number of a control edge, which says only that its node has run.
CONTROL = -1

#: The value on a branch that is not taken. A node that gets it does not run, and passes it on.
DEAD: Final = None


class Port(NamedTuple):
    """One output of a node."""

    node: str
    output: int = 0

    def __str__(self) -> str:
        return f"{self.node}:{self.output}" if self.output > 0 else self.node


#: Tensors as a rule, but ops may pass each other anything, such as a list or a table.
Values = dict[Port, Any]


class FunctionName(NamedTuple):
    """An attribute that names a function of the graph's library."""

    name: str


class Attributes(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise ValueError(f"the attribute {name!r} is missing, or has an unsupported value")


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    op: str
    inputs: tuple[Port, ...] = ()
    #: The control ports of nodes that must run first.
    after: tuple[Port, ...] = ()
    attrs: Attributes = field(default_factory=Attributes)
    #: The positions, in rising order, at which its op gets None in place of an optional input.
    absent: tuple[int, ...] = ()
    #: Whether its value follows from weights and shapes alone, so that the host may work it out.
    static: bool = False

    @property
    def functions(self) -> list[str]:
        return [value.name for value in self.attrs.values() if isinstance(value, FunctionName)]

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.op})"
