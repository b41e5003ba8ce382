"""How a format tells the runner what its ops do, and what they need."""

import enum
import inspect
import math
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple, Protocol, TypeVar, get_args

from texelflow._base.forks import computed_once
from texelflow._graphs.errors import ModelError
from texelflow._graphs.nodes import FunctionName, Node
from texelflow._runtime.tensor import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])

#: - `math` depends on its inputs alone, and runs on the host where they are small host integers.
#: - `host` is math that reads all its inputs, since they decide its output's size or are text.
#: - `flow` passes values on, or runs other nodes.
#: - `random` gives new values on each run.
#: - `effect` prints or touches a table, so it is never traced.
Kind = Literal["math", "host", "flow", "random", "effect"]

#: Annotates an input whose values the op reads, so that no stand-in can take its place.
Known = Annotated[Tensor, "known"]


class Role(enum.Enum):
    """What an op means to the graph's structure. The last four make loops out of cycles."""

    #: The caller gives its value.
    INPUT = enum.auto()
    #: It runs if any input is live, and may take one from the iteration before.
    JOIN = enum.auto()
    #: It takes a value into the loop that `GraphOp.loop_name` names.
    INTO_LOOP = enum.auto()
    OUT_OF_LOOP = enum.auto()
    #: It hands a value to a JOIN in the following iteration.
    CARRY = enum.auto()
    #: Its loop goes on while it gives true.
    LOOP_TEST = enum.auto()


@dataclass(eq=False)
class Store:
    """What a model keeps from call to call."""

    weights: dict[str, Tensor]
    #: Only ops with effects may touch these.
    tables: dict[str, Any] = field(default_factory=dict)
    #: The results of shape arithmetic, by node and inputs. Tensors would keep their textures too.
    folded: dict[object, list[tuple[Any, Any]]] = field(default_factory=dict)


class Call(NamedTuple):
    """An op yields this to run a function, and is sent the results.

    A trace that cannot go on drops the op there, so no op has to allow for missing results.
    """

    function: FunctionName
    arguments: Sequence[Any]
    #: The positions of the results whose values the op reads.
    known: tuple[int, ...] = ()
    #: Whether this counts as an iteration of a loop.
    repeats: bool = False


#: What an op that calls functions returns.
Calls = Generator[Call, tuple[Any, ...], tuple[Any, ...]]


class Contents(Protocol):
    """What an op's check may ask of the model."""

    def has_weight(self, name: str) -> bool: ...

    def result_count(self, function: FunctionName) -> int: ...


@dataclass(frozen=True)
class GraphOp:
    #: Takes the `Store` and the `Node`, if it annotates them so, and then the inputs' values.
    #: Returns one value, a sequence of them, or `Calls`.
    function: Callable[..., Any]
    kind: Kind = "math"
    #: The positions of `Known` inputs that have no parameter of their own to annotate.
    known: tuple[int, ...] = ()
    role: Role | None = None
    loop_name: Callable[[Node], str] = lambda node: ""
    #: Raises ModelError, at load, for a node that could not run.
    check: Callable[[Contents, Node], None] = lambda contents, node: None

    @computed_once
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())

    @computed_once
    def _leading(self) -> list[type]:
        return [p.annotation for p in self._parameters if p.annotation in (Store, Node)]

    @computed_once
    def _inputs(self) -> list[inspect.Parameter]:
        parameters = self._parameters[len(self._leading) :]
        return [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]

    @computed_once
    def input_counts(self) -> tuple[int, float]:
        """The fewest and the most inputs."""
        any_number = any(p.kind == p.VAR_POSITIONAL for p in self._parameters)
        fewest = sum(p.default is p.empty for p in self._inputs)
        return fewest, math.inf if any_number else len(self._inputs)

    def _is_optional(self, position: int) -> bool:
        """Whether the input's parameter has a default, or may be None."""
        parameters = self._parameters[len(self._leading) :]
        p = parameters[min(position, len(self._inputs))]
        return p.default is not p.empty or type(None) in get_args(p.annotation)

    def verify(self, contents: Contents, node: Node) -> None:
        """Raise ModelError for a node that could not run."""
        (fewest, most), count = self.input_counts, len(node.inputs) + len(node.absent)
        if not fewest <= count <= most:
            bound = f"at least {fewest}" if count < fewest else f"at most {most}"
            raise ModelError(f"{node} takes {bound} inputs, but has {count}")
        if not all(map(self._is_optional, node.absent)):
            raise ModelError(f"{node} leaves out an input that is not optional")
        self.check(contents, node)

    def inputs_read(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """Those of these inputs whose values it needs."""
        # Text lives on the host, and so does all that is computed with it.
        on_text = any(isinstance(x, Tensor) and x.spec.kind == "string" for x in inputs)
        if self.kind == "host" or (on_text and self.kind != "flow"):
            return inputs
        annotated = zip(inputs, (p.annotation for p in self._inputs), strict=False)
        read = [x for x, hint in annotated if Known in (hint, *get_args(hint))]
        return read + [inputs[position] for position in self.known]

    def __call__(self, store: Store, node: Node, inputs: Sequence[Any]) -> Any:
        leading = [node if kind is Node else store for kind in self._leading]
        return self.function(*leading, *inputs, **self.keywords_for(node))

    def keywords_for(self, node: Node) -> Mapping[str, Any]:
        return {}


class OpTable(dict[str, GraphOp]):
    """A format's ops, by name."""

    def __init__(
        self, advice: Mapping[str, str] | None = None, op_type: type[GraphOp] = GraphOp
    ) -> None:
        self._op_type = op_type
        #: What to tell users about some of the ops that are not here.
        self.advice = advice or {}

    def op(self, *names: str, **declared: Any) -> Callable[[_Function], _Function]:
        """Decorate the function of these ops. The keywords are the fields of `GraphOp`."""

        def add(function: _Function) -> _Function:
            self.update(dict.fromkeys(names, self._op_type(function, **declared)))
            return function

        return add

    def plain(self, kind: Kind = "math", /, **functions: Callable[..., Any]) -> None:
        """Add ops that have nothing to declare but their kind."""
        self.update({name: self._op_type(each, kind) for name, each in functions.items()})

    def role_of(self, node: Node) -> Role | None:
        return self[node.op].role if node.op in self else None
