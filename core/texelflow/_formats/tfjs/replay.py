"""Traces and replays as much of a block as needs no values, and interprets the rest."""

import contextlib
import functools
import threading
import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Collection, Hashable
from typing import Any

from texelflow._formats.tfjs.interpreter import Interpreter, Values
from texelflow._formats.tfjs.schedule import Block, Step, nodes_of
from texelflow._formats.tfjs.table import DEAD, GRAPH_OPS
from texelflow._runtime.context import CONTEXT, active_backend
from texelflow._runtime.tensor import Tensor, TracingError
from texelflow._transforms.jit import MAX_TRACES, jit

#: Loops whose counts the host knows are unrolled, up to this many iterations in all.
MAX_UNROLLED = 512
#: How many different values of its scalar inputs a dynamic model gets a trace for.
MAX_VARIANTS = 8


class _Divided(Exception):
    """A first trace met steps that need values, and its plan has been divided."""


def _is_random(step: Step, interpreter: Interpreter) -> bool:
    nodes = list(nodes_of([step]))
    seen: set[str] = set()
    while nodes:
        node = nodes.pop()
        if GRAPH_OPS[node.op].kind == "random":
            return True
        for name in set(node.functions) - seen:
            seen.add(name)
            nodes += nodes_of(interpreter.program.bodies[name].steps)
    return False


def _divide(block: Block, dynamic: Collection[Step], values: Values) -> tuple[Block, Block]:
    """A head to trace and a tail to interpret. Only tensors pass from the one to the other."""
    writers = {port: step for step in block.steps for port in step.writes}
    readers = defaultdict(list)
    for step in block.steps:
        for port in step.reads:
            readers[port].append(step)
    late, pending = set(), list(dynamic)
    while pending:
        if (step := pending.pop()) not in late:
            late.add(step)
            pending += [reader for port in step.writes for reader in readers[port]]
            # A list or an array of tensors belongs to one call, so the tail must make its own.
            pending += [
                writers[port]
                for port in step.reads
                if port in writers and not isinstance(values.get(port, DEAD), Tensor | bool | None)
            ]
    tail = Block([step for step in block.steps if step in late], block.results)
    handed = [port for port in tail.reads if port in writers]
    return Block([step for step in block.steps if step not in late], handed), tail


class _Plan:
    """How a block runs for one backend and signature. `pinned` inputs count as constants."""

    def __init__(self, block: Block, start: Callable[[], Interpreter], pinned: Values) -> None:
        self._start, self._pinned = start, pinned
        self._head = block
        self.tail: Block | None = None
        self.variants: dict[Hashable, _Plan] = {}
        # Weakly, so that dropping a model frees its textures without waiting for the collector.
        plan = weakref.proxy(self)
        self._replay: Callable[[Values], list[Any]] = jit(lambda feeds: plan._trace(feeds))

    def __call__(self, feeds: Values) -> list[Any]:
        traceable = {
            port: x
            for port, x in feeds.items()
            if isinstance(x, Tensor) and x.spec.dtype != "string" and port not in self._pinned
        }
        results = self._replay(traceable)
        if self.tail is None:
            return results
        values = feeds | dict(zip(self._head.results, results, strict=True))
        del results
        return self._start().run(self.tail, values)

    def _trace(self, feeds: Values) -> list[Any]:
        interpreter, values = self._start(), feeds | self._pinned
        if self.tail is not None:
            return interpreter.run(self._head, values)
        interpreter.max_unrolled = MAX_UNROLLED
        block, dynamic = self._head, []
        for step in block.steps:
            with contextlib.suppress(TracingError):
                if all(port in values for port in step.reads):
                    interpreter.run_step(step, values)
                    continue
            dynamic.append(step)
            for port in step.writes:
                values.pop(port, None)
        if not dynamic and all(port in values for port in block.results):
            return [values[port] for port in block.results]
        # Random steps all go to the tail, where they draw their seeds in the graph's order.
        dynamic += [step for step in block.steps if _is_random(step, interpreter)]
        self._head, self.tail = _divide(block, dynamic, values)
        raise _Divided


class Replayer:
    """Runs a block, with a plan for each backend and input signature."""

    def __init__(self, block: Block, start: Callable[[], Interpreter]) -> None:
        self.block, self._start = block, start
        self._new_plan = functools.partial(_Plan, block, start)
        self._plans: OrderedDict[Hashable, _Plan] = OrderedDict()
        self._lock = threading.Lock()

    def __call__(self, feeds: Values) -> list[Any]:
        feeds = {port: feeds[port] for port in self.block.reads}
        context = CONTEXT.get()
        if not (context.hooks or context.recorder):  # Those must see each kernel.
            # A replay cannot say which node met a bad index, so leave that to the interpreter.
            with contextlib.suppress(IndexError):
                while True:
                    with contextlib.suppress(_Divided):
                        return self._plan_for(feeds)(feeds)
        return self._start().run(self.block, feeds)

    def _plan_for(self, feeds: Values) -> _Plan:
        key = (active_backend(), *(getattr(x, "spec", None) for x in feeds.values()))
        with self._lock:
            plan = self._plans.pop(key) if key in self._plans else self._new_plan({})
            self._plans[key] = plan
            if len(self._plans) > MAX_TRACES:
                self._plans.popitem(last=False)
            if plan.tail is None:
                return plan
            # A scalar, such as a scale or a training flag, may be all that makes a model dynamic.
            scalars = {port: x for port, x in feeds.items() if _is_host_scalar(x)}
            setting = tuple((port, x._read().tobytes()) for port, x in scalars.items())
            if scalars and setting not in plan.variants and len(plan.variants) < MAX_VARIANTS:
                plan.variants[setting] = self._new_plan(scalars)
            return plan.variants.get(setting, plan)


def _is_host_scalar(x: Any) -> bool:
    return (
        isinstance(x, Tensor) and x._host is not None and x.size == 1 and x.spec.dtype != "string"
    )
