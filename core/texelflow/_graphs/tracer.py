"""Traces steps, and finds those that cannot be traced from what their ops declare."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from texelflow._graphs.errors import naming
from texelflow._graphs.interpreter import Interpreter
from texelflow._graphs.nodes import Node, Values
from texelflow._graphs.program import Program
from texelflow._graphs.schedule import Block, Step, nodes_of
from texelflow._graphs.table import GraphOp, Store
from texelflow._runtime.context import Check
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.trace import Trace

#: Loops whose counts the host knows are unrolled, up to this many iterations in all.
MAX_UNROLLED = 512


def _named_check(check: Check, where: Step, inputs: Sequence[Tensor | None]) -> None:
    try:
        check(inputs)
    except Exception as error:
        raise naming(error, where) from None


class Tracer(Interpreter):
    """Halts before an effect, before reading a stand-in, and in a loop too long to unroll."""

    def __init__(self, program: Program, store: Store, max_iterations: int, trace: Trace) -> None:
        super().__init__(program, store, max_iterations)
        self.trace = trace

    def survey(self, block: Block, values: Values) -> list[Step]:
        """Add to `values` all that can be traced. Gives the steps that could not be."""
        left = []
        for step in block.steps:
            self.halted = not all(port in values for port in step.reads)
            self.run_step(step, values)
            if self.halted:
                left.append(step)
                for port in step.writes:
                    values.pop(port, None)
        return left

    def run_step(self, step: Step, values: Values) -> None:
        if self.halted:
            return
        checks = self.trace.checks
        earlier = len(checks)
        super().run_step(step, values)
        # So that a bad index names its node in a replay too.
        checks[earlier:] = [
            (functools.partial(_named_check, check, step), positions)
            for check, positions in checks[earlier:]
        ]

    def _will_read(self, values: Iterable[Any]) -> None:
        self.halted |= any(isinstance(x, Tensor) and x._traced is not None for x in values)

    def _count_iteration(self, count: int = 1) -> None:
        super()._count_iteration(count)
        self.halted |= self.iterations > MAX_UNROLLED

    def _evaluate(self, op: GraphOp, node: Node, inputs: list[Any]) -> tuple[Any, ...]:
        self.halted |= op.kind == "effect"
        self._will_read(op.inputs_read(inputs))
        return () if self.halted else super()._evaluate(op, node, inputs)


def divide(
    program: Program, block: Block, left: Iterable[Step], values: Values
) -> tuple[Block, Block]:
    """After a survey: a head to trace and a tail to interpret. Only tensors pass between them."""
    writers = {port: step for step in block.steps for port in step.writes}
    readers = defaultdict(list)
    for step in block.steps:
        for port in step.reads:
            readers[port].append(step)
    # Random steps all go to the tail, where they draw their seeds in the graph's order.
    late, pending = set(), [*left, *(step for step in block.steps if _is_random(program, step))]
    while pending:
        if (step := pending.pop()) not in late:
            late.add(step)
            pending += [reader for port in step.writes for reader in readers[port]]
            # A list or an array of tensors belongs to one call, so the tail must make its own.
            pending += [
                writers[port]
                for port in step.reads
                if port in writers and not isinstance(values.get(port), Tensor | bool | None)
            ]
    tail = Block([step for step in block.steps if step in late], block.results)
    handed = [port for port in tail.reads if port in writers]
    return Block([step for step in block.steps if step not in late], handed), tail


def _is_random(program: Program, step: Step) -> bool:
    nodes = program.with_callees(list(nodes_of([step])))
    return any(program.table[node.op].kind == "random" for node in nodes)
