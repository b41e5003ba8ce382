"""From a kernel call, or a graph of them, to values, and on to their Schedules."""

from collections.abc import Mapping, Sequence
from typing import Any

from texelflow.extend import Call, Graph, Node, PassInfo, Spec
from texelflow_webgl._compiler.fusion import Stage, to_compute
from texelflow_webgl._compiler.scheduler import schedule
from texelflow_webgl._ir.layout import Layout, real_spec
from texelflow_webgl._ir.schedule import Schedule
from texelflow_webgl._ir.target import TARGET, Target
from texelflow_webgl._ir.values import Source, Value, number


def _described(call: Call, inputs: Sequence[Value], target: Target) -> Sequence[Value]:
    token = TARGET.set(target)
    try:
        result = call.function(call.kernel, *inputs)
    finally:
        TARGET.reset(token)
    results: Sequence[Value] = [result] if isinstance(result, Value) else result
    described = [value.spec for value in results]
    if described != list(map(real_spec, call.outputs)):
        raise RuntimeError(f"{call.kernel} gives {described} on the GPU, not {call.outputs}")
    return results


def _source(spec: Spec, scalar: Any = None) -> Source:
    plain = scalar is not None and spec.kind != "complex"
    return Source(*real_spec(spec), number(scalar.item(), spec.dtype) if plain else None)


def schedule_call(call: Call, layouts: Sequence[Layout], target: Target) -> Schedule:
    inputs: dict[Value, Layout] = dict(zip(map(_source, call.inputs), layouts, strict=True))
    return schedule(inputs, _described(call, list(inputs), target), target)[0]


class Lowered:
    """A graph as values, given the layout of each of its constants by slot."""

    def __init__(self, graph: Graph[Any], constants: Mapping[int, Layout], target: Target) -> None:
        self._target, self._nodes = target, graph.nodes
        values: dict[int, Value] = {slot: _source(spec) for slot, spec in graph.inputs.items()}
        self._inputs = list(values.values())
        for slot, (spec, _) in graph.constants.items():
            values[slot] = _source(spec, graph.scalars.get(slot))
        #: For each computed value, the position of the node that described it.
        self._makers: dict[Value, int] = {}
        for position, node in enumerate(graph.nodes):
            results = _described(node.call, [values[slot] for slot in node.inputs], target)
            values.update(zip(node.outputs, results, strict=True))
            self._makers.update(dict.fromkeys(to_compute(results, self._makers), position))
        self._outputs = [values[slot] for slot in graph.outputs]

        fixed = self._fixed_values()
        #: Runs once on the constants, and does all that depends on them alone, such as laying out
        #: a filter. Its outputs are the further inputs of every `schedule`.
        self.setup = schedule({values[s]: x for s, x in constants.items()}, fixed, target)[0]
        self._prepared = dict(zip(fixed, (y.layout for y in self.setup.outputs), strict=True))

    def _fixed_values(self) -> list[Value]:
        """Those that depend on no input, and are outputs or are read by one that does."""
        varying = set(self._inputs)
        needed = dict.fromkeys(self._outputs)
        for value in to_compute(self._outputs, ()):
            if not varying.isdisjoint(value.reads):
                varying.add(value)
                needed.update(dict.fromkeys(value.reads))
        return [value for value in needed if value not in varying]

    def schedule(self, *layouts: Layout) -> tuple[Schedule, list[PassInfo]]:
        """The Schedule for inputs of these layouts, and a description of each of its draws."""
        inputs = dict(zip(self._inputs, layouts, strict=True)) | self._prepared
        made, stages = schedule(inputs, self._outputs, self._target)
        return made, [
            PassInfo(self._nodes_in(stage), (stage.root.spec,), draw.shader.source)
            for stage, draw in zip(stages, made.draws, strict=True)
        ]

    def _nodes_in(self, stage: Stage) -> tuple[Node, ...]:
        return tuple(self._nodes[i] for i in sorted({self._makers[x] for x in stage.computed}))
