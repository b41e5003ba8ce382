"""Runs steps one by one, through ops."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from types import GeneratorType
from typing import Any

from texelflow._graphs.errors import IterationLimitError, naming
from texelflow._graphs.nodes import CONTROL, DEAD, Node, Port, Values
from texelflow._graphs.program import Program
from texelflow._graphs.schedule import CARRIED, Block, LoopStep, NodeStep, Step
from texelflow._graphs.table import Call, Calls, GraphOp, Role, Store
from texelflow._runtime.context import CONTEXT, changed_context, origin
from texelflow._runtime.dispatch import as_tuple
from texelflow._runtime.registry import host_backend
from texelflow._runtime.tensor import Tensor, TracingError, from_host
from texelflow._transforms.tape import needs_gradient

#: Integer and bool tensors of up to this many elements count as shape arithmetic.
MAX_FOLDED_SIZE = 256
#: How many results of such arithmetic a model keeps.
MAX_REMEMBERED = 2**14


def is_shape_like(value: Any) -> bool:
    return (
        type(value) is Tensor
        and value._host is not None
        and value.spec.kind in ("integer", "bool")
        and value._host.size <= MAX_FOLDED_SIZE
    )


def _is_constant(value: Any) -> bool:
    return type(value) is Tensor and value._host is not None and not needs_gradient(value)


def _folds(op: GraphOp, node: Node, inputs: list[Any]) -> bool:
    given = [x for x in inputs if x is not None]
    fits = _is_constant if node.static else is_shape_like
    return op.kind in ("math", "host") and bool(given) and all(map(fits, given))


def _key(node: Node, inputs: list[Any]) -> object:
    """What decides a folded node's results, or None if that is much or is text."""
    given = [x._host for x in inputs if x is not None]
    if any(x.size > MAX_FOLDED_SIZE or x.dtype == object for x in given):
        return None
    return node, *[(x.shape, x.dtype, x.tobytes()) for x in given]


def on_host() -> contextlib.AbstractContextManager[None]:
    return changed_context(backend=host_backend(), hooks=(), recorder=None)


@dataclass
class Interpreter:
    """One call of a model."""

    program: Program
    store: Store
    max_iterations: int
    iterations: int = 0
    #: Set by a subclass that cannot go on. The step under way is then left without results.
    halted: bool = False

    def run(self, block: Block, values: Values) -> list[Any]:
        """The block's results. It uses `values` up, so that each is freed after its last use."""
        for step, finished in zip(block.steps, block.finished, strict=True):
            self.run_step(step, values)
            if self.halted:
                return []
            for port in finished:
                del values[port]
        return [values[port] for port in block.results]

    def run_step(self, step: Step, values: Values) -> None:
        try:
            if isinstance(step, LoopStep):
                self._run_loop(step, values)
            else:
                self._run_node(step, values)
        except Exception as error:
            raise naming(error, step) from None

    def _will_read(self, values: Iterable[Any]) -> None:
        """Called before these values steer the run."""

    def _count_iteration(self, count: int = 1) -> None:
        self.iterations += count
        if self.iterations > self.max_iterations:
            raise IterationLimitError(
                f"the model's loops ran more than {self.max_iterations:,} iterations in one call; "
                "if they do end, raise that limit with model.max_iterations or --max-iterations"
            )

    def _run_node(self, step: NodeStep, values: Values) -> None:
        node = step.node
        op, inputs = self.program.table[node.op], [values[port] for port in step.reads]
        if op.role is Role.JOIN:  # It needs only one live input, and a loop's latest value wins.
            del inputs[len(node.inputs) :]
            carried = [port.output == CARRIED for port in step.reads[: len(inputs)]]
            if any(back and x is not DEAD for back, x in zip(carried, inputs, strict=True)):
                inputs = [x if back else DEAD for back, x in zip(carried, inputs, strict=True)]
            dead = all(value is DEAD for value in inputs)
        else:
            dead = any(value is DEAD for value in inputs)
            del inputs[len(node.inputs) :]
        if dead:
            values.update(dict.fromkeys(step.writes, DEAD))
            return
        for position in node.absent:
            inputs.insert(position, None)
        outputs = self._evaluate(op, node, inputs)
        for port in () if self.halted else step.writes:
            if port.output >= len(outputs):
                raise ValueError(f"it has {len(outputs)} output(s), so there is no {str(port)!r}")
            values[port] = True if port.output == CONTROL else outputs[port.output]

    def _evaluate(self, op: GraphOp, node: Node, inputs: list[Any]) -> tuple[Any, ...]:
        if op.kind == "effect" and CONTEXT.get().recorder is not None:
            raise TracingError("it has effects, so it cannot run under jit")
        if _folds(op, node, inputs):
            return self._folded(op, node, inputs)
        with origin(node.name):
            result = op(self.store, node, inputs)
            return as_tuple(self._serve(result) if type(result) is GeneratorType else result)

    def _folded(self, op: GraphOp, node: Node, inputs: list[Any]) -> tuple[Tensor, ...]:
        """Host tensors cost no read-back, and stay readable while tracing.

        Small ones are remembered, since loops and further calls repeat most of them.
        """
        key, known = _key(node, inputs), self.store.folded
        if found := known.get(key):
            return tuple(Tensor(*each) for each in found)
        with on_host():
            results = as_tuple(op(self.store, node, inputs))
        outputs = tuple(
            y if y._host is not None else from_host(y.numpy(), y.spec.dtype) for y in results
        )
        if key and all(y.size <= MAX_FOLDED_SIZE for y in outputs):
            if len(known) >= MAX_REMEMBERED:
                known.clear()
            known[key] = [(y.spec, y._host) for y in outputs]
        return outputs

    def _serve(self, calls: Calls) -> Any:
        """Run the functions that an op asks for, and give what it returns."""
        results: Any = None
        while not self.halted:
            try:
                call = calls.send(results)
            except StopIteration as end:
                return end.value
            results = self._call(call)
        return ()

    def _call(self, call: Call) -> tuple[Any, ...]:
        name, given = call.function.name, call.arguments
        called = self.program.library[name]
        if len(given) != len(called.arguments):
            raise ValueError(f"{name!r} takes {len(called.arguments)} arguments, got {len(given)}")
        if call.repeats:
            self._count_iteration()
        values = dict(zip(called.arguments, given, strict=True))
        results = self._run_body(self.program.bodies[name], values)
        if not self.halted:
            self._will_read(results[position] for position in call.known)
        return tuple(results[: len(called.results)])

    def _run_body(self, body: Block, values: Values) -> list[Any]:
        return self.run(body, values)

    def _run_loop(self, loop: LoopStep, values: Values) -> None:
        outer = {port: values[port] for port in loop.reads}
        values.update(dict.fromkeys(loop.writes, DEAD))
        carried = [Port(port.node, CARRIED) for port in loop.carried]
        state: Values = dict.fromkeys(carried, DEAD)
        while True:
            state |= outer
            results = dict(zip(loop.body.results, self.run(loop.body, state), strict=False))
            self._will_read(map(results.get, loop.conditions))
            if self.halted:
                return
            values.update({p: results[p] for p in loop.writes if results[p] is not DEAD})
            going = any(results[port] is not DEAD for port in loop.carried)
            if not going or not all(results[port] for port in loop.conditions):
                return
            self._count_iteration()
            state = {new: results[old] for new, old in zip(carried, loop.carried, strict=True)}
            del results
