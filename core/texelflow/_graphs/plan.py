"""Replays as much of a block as needs no values, and interprets the rest."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from texelflow._base.dtypes import NUMPY_DTYPES
from texelflow._base.forks import ProcessLock
from texelflow._base.spec import Spec
from texelflow._graphs.interpreter import Interpreter, is_shape_like
from texelflow._graphs.nodes import Port, Values
from texelflow._graphs.program import Program
from texelflow._graphs.schedule import Block, Step
from texelflow._graphs.table import Store
from texelflow._graphs.tracer import Tracer, divide
from texelflow._runtime.backend import Backend
from texelflow._runtime.context import run_in_context
from texelflow._runtime.tensor import Tensor, from_host
from texelflow._transforms.replay import Replay
from texelflow._transforms.trace import Trace

#: The bytes of the inputs that a trace takes as constants.
Pinned = tuple[tuple[Port, bytes], ...]
#: A body that runs this often in one call, on the same specs, is worth a plan.
_REPEATS = 8
_MAX_BODIES = 16


def _gives_a_list(step: Step, block: Block, values: Values) -> bool:
    """A replay gives only tensors."""
    results = (values.get(port) for port in step.writes if port in block.results)
    return not all(isinstance(y, Tensor | bool | None) for y in results)


@dataclass(eq=False)
class Plan:
    """How a block runs. It depends on these fields alone, and is worked out on first use."""

    program: Program
    store: Store
    block: Block
    backend: Backend[Any]
    #: For each of the block's reads. None stands for a value that is no tensor.
    specs: tuple[Spec | None, ...]
    max_iterations: int
    #: That of the kernel tables.
    revision: int
    pinned: Pinned

    def __post_init__(self) -> None:
        #: The values of its scalar inputs for which other plans take its place.
        self.settings: set[Pinned] = set()
        #: Plans for the bodies of its loops, by their blocks and specs.
        self.bodies: dict[object, Plan] = {}
        fed, pinned = zip(self.block.reads, self.specs, strict=True), dict(self.pinned)
        self._specs = {port: spec for port, spec in fed if spec and spec.kind != "string"}
        self._arguments = [port for port in self._specs if port not in pinned]
        self._parts: tuple[Block, Block | None] | None = None
        self._replay: Replay | None = None
        self._unrolled = 0
        self._lock = ProcessLock()

    @property
    def is_whole(self) -> bool:
        """Whether nothing is left to interpret."""
        return (self._parts or self._divide())[1] is None

    def __call__(self, feeds: Values, interpreter: "_Replaying | None" = None) -> list[Any]:
        """A function's body goes on with the interpreter of its caller."""
        head, tail = self._parts or self._divide()
        replay = self._replay or self._trace(head)
        results = replay([feeds[port] for port in self._arguments])
        if interpreter:
            interpreter._count_iteration(self._unrolled)
        if tail is None:
            return results
        values = feeds | dict(zip(head.results, results, strict=True))
        del results
        return (interpreter or _Replaying(self, self._unrolled)).run(tail, values)

    def _divide(self) -> tuple[Block, Block | None]:
        with self._lock.here():
            if self._parts is None:
                block, (tracer, values) = self.block, self._start_trace()
                left = run_in_context(
                    lambda: tracer.survey(block, values),
                    backend=self.backend,
                    recorder=tracer.trace,
                )
                left += [step for step in block.steps if _gives_a_list(step, block, values)]
                if left or not all(port in values for port in block.results):
                    # The survey's trace may hold seeds and checks of the tail, so it is dropped.
                    self._parts = divide(self.program, block, left, values)
                else:
                    self._replay = Replay(tracer.trace, [values[port] for port in block.results])
                    self._unrolled, self._parts = tracer.iterations, (block, None)
            return self._parts

    def _trace(self, head: Block) -> Replay:
        with self._lock.here():
            if self._replay is None:
                tracer, values = self._start_trace()
                results = run_in_context(
                    lambda: tracer.run(head, values), backend=self.backend, recorder=tracer.trace
                )
                self._unrolled = tracer.iterations
                self._replay = Replay(tracer.trace, results)
            return self._replay

    def _start_trace(self) -> tuple[Tracer, Values]:
        trace = Trace(self.backend)
        values = {port: trace.argument(self._specs[port]) for port in self._arguments}
        for port, data in self.pinned:
            spec = self._specs[port]
            array = np.frombuffer(data, NUMPY_DTYPES[spec.dtype]).reshape(spec.shape)
            values[port] = from_host(array, spec.dtype)
        return Tracer(self.program, self.store, self.max_iterations, trace), values


class _Replaying(Interpreter):
    """Gives a function that a loop keeps calling a plan of its own."""

    def __init__(self, plan: Plan, iterations: int) -> None:
        super().__init__(plan.program, plan.store, plan.max_iterations, iterations)
        self._plan = plan
        self._runs: Counter[object] = Counter()

    def _run_body(self, body: Block, values: Values) -> list[Any]:
        # What the host knows, such as a counter, stays out of the trace, and so on the host.
        specs = tuple(
            x.spec if isinstance(x, Tensor) and not is_shape_like(x) else None
            for x in map(values.get, body.reads)
        )
        key, plans = (body, specs), self._plan.bodies
        if key not in plans:
            self._runs[key] += 1
            if self._runs[key] < _REPEATS or len(plans) >= _MAX_BODIES:
                return self.run(body, values)
            plans[key] = replace(self._plan, block=body, specs=specs, pinned=())
        return plans[key](values, self)
