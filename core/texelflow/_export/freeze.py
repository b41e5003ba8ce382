"""Traces a function or a model into a graph that needs no Python to run."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from texelflow._base.carriers import carrier_spec, from_carrier, is_long, to_carrier
from texelflow._base.dtypes import DOUBLES, DTYPES, REAL
from texelflow._base.kernel import KernelTable
from texelflow._base.spec import Array, Spec
from texelflow._export.naming import named
from texelflow._options.pictures import PictureAxes, picture_axes, usual_range
from texelflow._runtime.context import run_in_context
from texelflow._runtime.graph import Graph, Node
from texelflow._runtime.tensor import Tensor, TracingError, from_host
from texelflow._runtime.variable import Reading
from texelflow._tools.rehearsal import Understudy
from texelflow._transforms.calls import Traced

#: Of the coordinates in one index.
_MOST_COORDINATES = 8


class FrozenInput(NamedTuple):
    name: str
    example: Array
    #: If it holds indices, the least and the largest that Python would accept: for all, or for each
    #: coordinate along the last axis.
    limits: Sequence[tuple[int, int]] | None
    #: If its shape is that of one picture: the height, width and channels, and whether those lead.
    picture: PictureAxes | None

    @property
    def stored(self) -> Spec:
        """As the graph takes it."""
        return carrier_spec(Spec.exactly(self.example))

    @property
    def usual_range(self) -> tuple[int, int]:
        """The values of black and white."""
        return usual_range(Spec.exactly(self.example).dtype)


@dataclass(frozen=True)
class Frozen:
    """Its graph takes the inputs, seeds and state, and gives the outputs and a new state.

    It holds the basic dtypes alone, and the others as a backend that lacks them does.
    """

    graph: Graph[Array]
    inputs: Sequence[FrozenInput]
    outputs: Mapping[str, Spec]
    #: How many int32[2] it takes, which are to be drawn anew for each call.
    seeds: int
    #: The present values of the variables that it assigns. The others are among the constants.
    state: Sequence[Array]

    def on_cpu(self, seeds: Sequence[Array]) -> list[Array]:
        """The outputs of a first call on the examples."""
        replay = Understudy("cpu", KernelTable()).compile(self.graph)
        results = replay([*(to_carrier(x.example) for x in self.inputs), *seeds, *self.state])
        pairs = zip(results, self.outputs.values(), strict=False)
        return [from_carrier(y, spec.dtype) for y, spec in pairs]


def _running(node: Node, function: Callable[..., Any] | None) -> Node:
    assert function is not None
    return replace(node, call=replace(node.call, function=function))


def _limits(example: Array, check: Callable[[Tensor], object]) -> list[tuple[int, int]] | None:
    """Found by asking, since only a check knows what it refuses."""
    spec = Spec.exactly(example)

    def passes(position: int, value: int) -> bool:
        trial = example.copy()
        trial.flat[position] = value
        try:
            check(from_host(trial, spec.dtype))
        except IndexError:
            return False
        return True

    def furthest(position: int, bad: int) -> int:
        good = int(example.flat[position])
        while abs(bad - good) > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if passes(position, middle) else (good, middle)
        return good

    if spec.dtype not in REAL or not example.size:
        return None
    own, index = DTYPES[spec.dtype], DTYPES["int32"]
    least, most = int(max(own.min, index.min)), int(min(own.max, index.max))
    if passes(0, least) and passes(0, most):
        return None
    [depth] = example.shape[-1:] or [1]
    coordinates = range(depth if depth <= _MOST_COORDINATES else 1)
    found = [(furthest(i, least - 1), furthest(i, most + 1)) for i in coordinates]
    return found if len(set(found)) > 1 else found[:1]


def _traced(function: Callable[..., Any], arguments: Any, kernels: KernelTable) -> Traced:
    backend = Understudy("export", kernels)
    traced = run_in_context(lambda: Traced(function, arguments, backend), hooks=())
    if traced.trace.new_variables:  # A call that makes variables is unlike the later ones.
        traced = run_in_context(lambda: Traced(function, arguments, backend), hooks=())
    if traced.edits is not None:
        raise TracingError("the function changes an argument; return the value, or use a Variable")
    if any(variable in traced.trace.assigned for variable in traced.trace.new_variables):
        raise TracingError("the function creates and assigns a variable; create it outside")
    return traced


def _require_storable(side: str, specs: Mapping[str, Spec]) -> None:
    for name, spec in specs.items():
        if spec.dtype in DOUBLES:
            raise TypeError(
                f"the {side} {name!r} is {spec.dtype}, which a GPU lacks; convert it with "
                f"astype({DTYPES[spec.dtype].narrowed!r})"
            )


def freeze(function: Callable[..., Any], inputs: Sequence[Any], kernels: KernelTable) -> Frozen:
    """A function or a model, at the shapes of these inputs, as calls of a table's kernels.

    No backend but cpu runs anything, and no variable changes. What is not static raises
    TracingError.
    """
    listing, arguments, infos, names = named(function, inputs)
    _require_storable(
        "input", {i.name: x.spec for i, x in zip(infos, arguments.inputs(), strict=True)}
    )
    traced = _traced(listing, arguments, kernels)
    trace, given = traced.trace, arguments.inputs()
    if not names:
        raise ValueError("the function must return tensors")
    results = traced.leaves[len(trace.assigned) :]
    outputs = {name: y.spec for name, y in zip(names, results, strict=True)}
    if texts := [name for name, spec in outputs.items() if spec.kind == "string"]:
        raise TracingError(f"the output {texts[0]!r} holds strings, which live on the host")
    _require_storable("output", outputs)

    slots = list(trace.inputs)
    sources = dict(zip(slots[len(given) :], trace.sources, strict=True))
    variables = {s: read.variable for s, read in sources.items() if isinstance(read, Reading)}
    state = {s: v for s, v in variables.items() if v in trace.assigned}
    fixed = {s: v._value._read() for s, v in variables.items() if s not in state}
    seeds = [s for s in sources if s not in variables]
    graph = trace.graph([*results, *(trace.assigned[v] for v in state.values())])
    used = {*graph.outputs, *(s for node in graph.nodes for s in node.inputs)}
    fixed = {s: to_carrier(x) for s, x in fixed.items() if s in used}
    graph = Graph(
        {s: graph.inputs[s] for s in (*slots[: len(given)], *seeds, *state)},
        {**graph.constants, **{s: (graph.inputs[s], x) for s, x in fixed.items()}},
        {**graph.scalars, **{s: x for s, x in fixed.items() if x.size == 1}},
        tuple(_running(n, kernels.find(n.call.kernel, n.call.inputs)) for n in graph.nodes),
        graph.outputs,
    )

    def check(position: int, x: Tensor) -> None:
        infos[position]._accept(x)
        for each, positions in trace.checks:
            if position in positions:
                each([x if i == position else None for i in positions])

    described = []
    for position, (info, x) in enumerate(zip(infos, given, strict=True)):
        check(position, from_host(example := x._read(), x.spec.dtype))
        limits = _limits(example, functools.partial(check, position))
        described.append(FrozenInput(info.name, example, limits, _picture(example, limits)))
    first_state = [to_carrier(v._value._read()) for v in state.values()]
    return Frozen(graph, described, outputs, len(seeds), first_state)


def _picture(example: Array, limits: object) -> PictureAxes | None:
    dtype = Spec.exactly(example).dtype
    axes = picture_axes(example.shape) if dtype in REAL and not (is_long(dtype) or limits) else None
    if axes is None or 1 in (axes.height, axes.width) or example.shape[:-3] not in ((), (1,)):
        return None
    return axes if example.size else None
