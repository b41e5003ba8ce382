"""A compiled graph that can show its passes, and be timed between them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple

from texelflow._base.spec import Spec
from texelflow._runtime.graph import Data, Node


class PassInfo(NamedTuple):
    """Work that a backend does in one go, such as one draw."""

    #: Those that have a share in it. A node may take several passes, or none.
    nodes: tuple[Node, ...]
    #: What it stores.
    outputs: tuple[Spec, ...]
    #: The code that runs, if the backend writes any.
    source: str = ""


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
