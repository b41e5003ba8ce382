"""A compiled graph that can show its passes, and be timed between them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple

from texelflow._base.spec import Spec
from texelflow._runtime.graph import Data, Graph, Node


class PassInfo(NamedTuple):
    """Work that a backend does in one go, such as one draw."""

    #: Those that have a share in it. A node may take several passes, or none.
    nodes: tuple[Node, ...]
    #: What it stores.
    outputs: tuple[Spec, ...]
    #: The code that runs, if the backend writes any.
    source: str = ""

    @property
    def name(self) -> str:
        """Its kernels, such as "Conv2D+Add+Relu"."""
        names = [node.call.kernel.name for node in self.nodes]
        return "+".join(names if len(names) <= 8 else [*names[:7], f"{len(names) - 7} more"])


class Plan(ABC, Generic[Data]):
    """What `Backend.compile` returns in place of a plain function, to let tools look inside."""

    @abstractmethod
    def passes(self, inputs: Sequence[Data]) -> Sequence[PassInfo]:
        """What a call with these inputs would run, in order."""

    @abstractmethod
    def __call__(
        self, inputs: Sequence[Data], after_each: Callable[[], None] | None = None
    ) -> Sequence[Data]:
        """The graph's outputs. `after_each` is called once each pass has been handed over."""


class _Opaque(Plan[Data]):
    def __init__(self, run: Callable[[Sequence[Data]], Sequence[Data]], graph: Graph[Data]) -> None:
        specs = {s: y for n in graph.nodes for s, y in zip(n.outputs, n.call.outputs, strict=True)}
        self._whole = PassInfo(graph.nodes, tuple(specs[s] for s in graph.outputs if s in specs))
        self._run = run

    def passes(self, inputs: Sequence[Data]) -> Sequence[PassInfo]:
        return [self._whole]

    def __call__(
        self, inputs: Sequence[Data], after_each: Callable[[], None] | None = None
    ) -> Sequence[Data]:
        outputs = self._run(inputs)
        if after_each is not None:
            after_each()
        return outputs


def plan_of(compiled: Callable[[Sequence[Data]], Sequence[Data]], graph: Graph[Data]) -> Plan[Data]:
    """What a backend compiled. A plain function counts as one pass."""
    return compiled if isinstance(compiled, Plan) else _Opaque(compiled, graph)
