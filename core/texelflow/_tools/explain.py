"""Shows what `jit` makes of a function: its graph at each stage, and the backend's passes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from texelflow._base.text import printable, table
from texelflow._ops._seeds import private_seeds
from texelflow._runtime.context import active_backend, run_in_context
from texelflow._runtime.graph import Graph, Node
from texelflow._runtime.plan import PassInfo, plan_of
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.calls import Arguments, Traced


@dataclass(frozen=True, repr=False)
class Explanation:
    """Printing it gives all three stages."""

    backend: str
    #: The kernels as they were called, without those that no result needs.
    graph: Graph[Any]
    #: What the backend is given, after rewrites and decomposition.
    lowered: Graph[Any]
    passes: Sequence[PassInfo]

    def __repr__(self) -> str:
        rows = [
            (i, each.name, ", ".join(map(str, each.outputs)), _origins(each.nodes))
            for i, each in enumerate(self.passes, 1)
        ]
        sections = {
            f"As called ({len(self.graph.nodes)} kernels)": _listing(self.graph),
            f"Lowered for {self.backend} ({len(self.lowered.nodes)} kernels)": _listing(
                self.lowered
            ),
            f"Passes ({len(self.passes)})": table(("pass", "kernels", "stores", "in"), rows),
        }
        return "\n\n".join(f"{title}\n{text}" for title, text in sections.items())


def _origins(nodes: Iterable[Node]) -> str:
    return ", ".join(dict.fromkeys(node.origin for node in nodes if node.origin))


def _listing(graph: Graph[Any]) -> str:
    made = [slot for node in graph.nodes for slot in node.outputs]
    names = {slot: str(value.item()) for slot, value in graph.scalars.items()}
    constants = {slot: spec for slot, (spec, _) in graph.constants.items() if slot not in names}
    for letter, slots in (("x", graph.inputs), ("c", constants), ("v", made)):
        names.update({slot: f"{letter}{i}" for i, slot in enumerate(slots)})

    def listed(slots: Iterable[int]) -> str:
        return ", ".join(names[slot] for slot in slots)

    lines = [f"{names[slot]}: {spec} = input" for slot, spec in graph.inputs.items()]
    lines += [f"{names[slot]}: {spec} = constant" for slot, spec in constants.items()]
    for node in graph.nodes:
        kernel, specs = node.call.kernel, ", ".join(map(str, node.call.outputs))
        settings = "".join(
            f", {name}={value!r}"
            for name, value in kernel.attributes.items()
            if value != getattr(type(kernel), name, ...)
        )
        call = f"{kernel.name}({listed(node.inputs)}{settings})"
        lines.append(
            f"{listed(node.outputs)}: {specs} = {call}{f'  # {node.origin}' * bool(node.origin)}"
        )
    return "\n".join(f"  {printable(line)}" for line in (*lines, f"return {listed(graph.outputs)}"))


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """What `jit` makes of a function or a model, for these arguments, on the active backend.

    Print the result, or look into its `graph`, `lowered` and `passes`. The function is traced and
    not run, so no variable or argument changes.
    """
    backend, arguments = active_backend(), Arguments(args, kwargs)
    traced = run_in_context(lambda: Traced(function, arguments, backend), hooks=())
    outputs = [
        y
        for i, y in enumerate(traced.leaves)
        if isinstance(y, Tensor) and y._traced and i not in traced.moved
    ]
    lowered = traced.trace.graph(outputs)
    with private_seeds(0):
        inputs = [*arguments.inputs(), *(source() for source in traced.trace.sources)]
    passes = plan_of(backend.compile(lowered), lowered).passes(
        [x._data_on(backend) for x in inputs]
    )
    return Explanation(backend.name, traced.trace.snapshot(outputs), lowered, passes)
