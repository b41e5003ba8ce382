"""Records the kernels that a function runs, as a graph."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from texelflow._base.carriers import Relabel
from texelflow._base.dtypes import narrowing
from texelflow._base.spec import Spec
from texelflow._base.tree import map_leaves
from texelflow._runtime.backend import Backend
from texelflow._runtime.context import CONTEXT, Check, run_in_context
from texelflow._runtime.dispatch import as_int32
from texelflow._runtime.graph import Graph
from texelflow._runtime.registry import host_backend
from texelflow._runtime.tensor import Tensor, TracingError, stored_spec
from texelflow._transforms.passes.pipeline import lowered
from texelflow._transforms.recording import Recording


class Trace(Recording):
    """Stands in for a backend, and notes what each replay must fetch, check and assign."""

    def __init__(self, backend: Backend[Any]) -> None:
        super().__init__(backend)
        self.sources: list[Callable[[], Tensor]] = []
        self.assigned: dict[Any, Tensor] = {}
        self.state: dict[object, Tensor] = {}
        self.new_variables: list[Any] = []
        #: Checks, with the position of each of their inputs among the trace's own.
        self.checks: list[tuple[Check, list[int | None]]] = []
        self._positions: dict[int, int] = {}

    def argument(self, spec: Spec) -> Tensor:
        if spec.kind == "string":
            raise TracingError("string tensors live on the host, so they cannot enter jit")
        slot = self._new_slot(spec)
        self._positions[slot] = len(self.inputs)
        self.inputs[slot] = spec
        return self.tensor_in(slot)

    def feed(self, source: Callable[[], Tensor], spec: Spec) -> Tensor:
        self.sources.append(source)
        return self.argument(spec)

    def check_as(self, indices: Tensor, source: Tensor) -> None:
        if (position := self._positions.get(self.slot_of(source))) is not None:
            self._positions[self.slot_of(indices)] = position

    def check_at_replay(self, check: Check, inputs: Sequence[Tensor]) -> None:
        positions = [self._positions.get(self.slot_of(x)) if x._traced else None for x in inputs]
        if any(position is not None for position in positions):
            specs = [x.spec for x in inputs]
            self.checks.append((functools.partial(check_as_traced, check, specs), positions))

    def graph(self, outputs: Sequence[Tensor]) -> Graph[Any]:
        """What the backend is to compile: native calls alone. The record stays as it was."""
        with self.scratch(), narrowing():
            lower = functools.partial(lowered, self, outputs)
            graph = self.snapshot(
                run_in_context(lower, backend=self.backend, hooks=(), recorder=self)
            )
        return _as_stored(graph, self.backend)


def check_as_traced(check: Check, specs: Sequence[Spec], given: Sequence[Tensor | None]) -> None:
    """Indices of another dtype are cast as they were in the trace, if the host has their values."""
    known = (None if x is None or x._host is None else x for x in given)
    pairs = zip(known, specs, strict=True)
    check([x if x is None or x.spec.dtype == spec.dtype else as_int32(x) for x, spec in pairs])


def _as_stored(graph: Graph[Tensor], backend: Backend[Any]) -> Graph[Any]:
    """With the backend's data for constants, and carriers for the dtypes that it lacks."""
    same: dict[int, int] = {}
    nodes = []
    for node in graph.nodes:
        inputs = tuple(same.get(slot, slot) for slot in node.inputs)
        if type(node.call.kernel) is Relabel:
            same[node.outputs[0]] = inputs[0]
        else:
            nodes.append(
                node if inputs == node.inputs else dataclasses.replace(node, inputs=inputs)
            )
    constants = graph.constants.items()
    return Graph(
        {slot: stored_spec(spec, backend) for slot, spec in graph.inputs.items()},
        {s: (stored_spec(spec, backend), x._data_on(backend)) for s, (spec, x) in constants},
        {
            s: graph.scalars[s]
            for s, (spec, _) in constants
            if s in graph.scalars and stored_spec(spec, backend) is spec
        },
        tuple(nodes),
        tuple(same.get(slot, slot) for slot in graph.outputs),
    )


def fresh(source: Callable[[], Tensor], spec: Spec) -> Tensor:
    """Call `source` now or, under `jit`, anew at every replay. It returns a tensor of `spec`."""
    recorder = CONTEXT.get().recorder
    return source() if recorder is None else recorder.feed(source, spec)


def result_specs(function: Callable[..., Any], *arguments: Any) -> Any:
    """The specs of the tensors that a function would return, given specs in place of tensors.

    Nothing is computed from the arguments, and no variable changes.
    """
    trace = Trace(host_backend())
    stand_ins = map_leaves(lambda x: trace.argument(x) if isinstance(x, Spec) else x, arguments)
    result = run_in_context(
        lambda: function(*stand_ins), backend=trace.backend, hooks=(), recorder=trace
    )
    return map_leaves(lambda y: y.spec if isinstance(y, Tensor) else y, result)
