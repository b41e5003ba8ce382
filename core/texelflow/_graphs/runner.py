"""Runs a program's main graph from any inputs to any outputs, with one cache of plans."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from texelflow._base.kernel import KernelTable
from texelflow._graphs.interpreter import Interpreter
from texelflow._graphs.nodes import Port, Values
from texelflow._graphs.plan import Pinned, Plan
from texelflow._graphs.program import Program
from texelflow._graphs.schedule import Block, nodes_of
from texelflow._graphs.table import Role, Store
from texelflow._runtime.context import CONTEXT, active_backend
from texelflow._runtime.tensor import Tensor

#: How many plans and schedules a model keeps.
MAX_PLANS = 64
#: How many different values of its scalar inputs a dynamic model gets a plan for.
MAX_SETTINGS = 8


def _schedule(
    program: Program, names: Mapping[str, str], fed: Collection[Port], wanted: Sequence[Port]
) -> Block:
    block, roles = program.prepare(program.main, fed, wanted), program.main.roles
    unfed = [node.name for node in nodes_of(block.steps) if roles[node.name] is Role.INPUT]
    if missing := [names.get(name, name) for name in unfed]:
        raise ValueError(
            f"the model takes the inputs {list(names.values())}, and {missing} are missing"
        )
    return block


def _host_scalars(feeds: Values) -> Pinned:
    return tuple(
        (port, x._host.tobytes())
        for port, x in feeds.items()
        if isinstance(x, Tensor) and x._host is not None and x.size == 1
        if x.spec.kind != "string"
    )


def _make(maker: Callable[..., Any], *arguments: Any) -> Any:
    return maker(*arguments)


class Runner:
    def __init__(self, program: Program, store: Store, input_names: Mapping[str, str]) -> None:
        """`input_names` has the name that callers know each input's node by."""
        # Nothing here refers back to the runner, so dropping a model frees its textures at once.
        self._program, self._store = program, store
        self._schedule = functools.partial(_schedule, program, input_names)
        self._cached = functools.lru_cache(MAX_PLANS)(_make)

    def block(self, fed: Collection[Port], wanted: Sequence[Port]) -> Block:
        """The steps from `fed` to `wanted`. Raises if they could not run."""
        block: Block = self._cached(self._schedule, frozenset(fed), tuple(wanted))
        return block

    def run(self, feeds: Values, wanted: Sequence[Port], max_iterations: int) -> list[Any]:
        block = self.block(feeds, wanted)
        feeds = {port: feeds[port] for port in block.reads}
        context = CONTEXT.get()
        if context.hooks or context.recorder:  # Those must see each kernel.
            return Interpreter(self._program, self._store, max_iterations).run(block, feeds)
        return self._plan(block, feeds, max_iterations)(feeds)

    def _plan(self, block: Block, feeds: Values, max_iterations: int) -> Plan:
        specs = tuple([x.spec if isinstance(x, Tensor) else None for x in feeds.values()])
        key = (
            self._program,
            self._store,
            block,
            active_backend(),
            specs,
            max_iterations,
            KernelTable._revision,
        )
        plan: Plan = self._cached(Plan, *key, ())
        # A scalar, such as a scale or a training flag, may be all that makes a model dynamic.
        if not plan.is_whole and (scalars := _host_scalars(feeds)):
            if len(plan.settings) < MAX_SETTINGS:
                plan.settings.add(scalars)
            if scalars in plan.settings:
                plan = self._cached(Plan, *key, scalars)
        return plan
