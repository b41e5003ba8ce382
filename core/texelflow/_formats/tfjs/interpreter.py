"""Runs steps one by one, through ops."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from texelflow._formats.tfjs.nodes import CONTROL, Node, Port
from texelflow._formats.tfjs.program import Program
from texelflow._formats.tfjs.schedule import CARRIED, Block, LoopStep, NodeStep, Step
from texelflow._formats.tfjs.table import DEAD, GRAPH_OPS, GraphOp
from texelflow._runtime.backend import host_backend
from texelflow._runtime.context import CONTEXT, changed_context, origin
from texelflow._runtime.dispatch import as_tuple
from texelflow._runtime.tensor import Tensor, TracingError, from_host

#: Integer and bool tensors of up to this many elements count as shape arithmetic.
MAX_FOLDED_SIZE = 256

Values = dict[Port, Any]


class IterationLimitError(RuntimeError):
    """The loops of a graph model ran more often than its `max_iterations`."""


def _is_shape_like(value: Any) -> bool:
    return (
        type(value) is Tensor
        and value._host is not None
        and value.spec.dtype in ("int32", "bool")
        and value._host.size <= MAX_FOLDED_SIZE
    )


def _naming(error: Exception, where: object) -> Exception:
    message = f"{where}: {error}"
    if isinstance(error, AttributeError | KeyError | ArithmeticError):
        # A node whose inputs or attributes are of the wrong kind.
        return ValueError(message).with_traceback(error.__traceback__)
    if type(error).__str__ is BaseException.__str__:
        error.args = (message,)
        return error
    kinds = (MemoryError, IndexError, TypeError, ValueError)
    kind = next((kind for kind in kinds if isinstance(error, kind)), None)
    return error if kind is None else kind(message).with_traceback(error.__traceback__)


@dataclass
class Interpreter:
    """One call of a model."""

    program: Program
    weights: Mapping[str, Tensor]
    tables: dict[str, Any]
    max_iterations: int
    #: While tracing, the number of iterations beyond which loops are not worth unrolling.
    max_unrolled: int | None = None
    iterations: int = 0

    def weight(self, name: str) -> Tensor:
        return self.weights[name]

    def count_iteration(self) -> None:
        self.iterations += 1
        if self.iterations > self.max_iterations:
            raise IterationLimitError(
                f"the model's loops ran more than {self.max_iterations:,} iterations in one call; "
                "if they do end, raise that limit with model.max_iterations or --max-iterations"
            )
        if self.max_unrolled is not None and self.iterations > self.max_unrolled:
            raise TracingError("the loops are too long to unroll")

    def call(self, function: str, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        called = self.program.library[function]
        if len(arguments) != len(called.arguments):
            raise ValueError(
                f"{function!r} takes {len(called.arguments)} arguments, got {len(arguments)}"
            )
        values = dict(zip(called.arguments, arguments, strict=True))
        return tuple(self.run(self.program.bodies[function], values)[: len(called.results)])

    def run(self, block: Block, values: Values) -> list[Any]:
        """The block's results. It uses `values` up, so that each is freed after its last use."""
        for step, finished in zip(block.steps, block.finished, strict=True):
            self.run_step(step, values)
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
            where = f"loop {step.name!r}" if isinstance(step, LoopStep) else step.node
            raise _naming(error, where) from None

    def _run_node(self, step: NodeStep, values: Values) -> None:
        node = step.node
        inputs = [values[port] for port in step.reads]
        if node.op == "Merge":  # It needs only one live input, and a loop's latest value wins.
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
        outputs = self._evaluate(GRAPH_OPS[node.op], node, inputs)
        for port in step.writes:
            if port.output >= len(outputs):
                raise ValueError(f"it has {len(outputs)} output(s), so there is no {str(port)!r}")
            values[port] = True if port.output == CONTROL else outputs[port.output]

    def _evaluate(self, op: GraphOp, node: Node, inputs: list[Any]) -> tuple[Any, ...]:
        if op.kind == "effect" and CONTEXT.get().recorder is not None:
            raise TracingError("it has effects, so it cannot run under jit")
        folds = op.kind == "math" and bool(inputs) and all(map(_is_shape_like, inputs))
        with _on_host() if folds else origin(node.name):
            outputs = as_tuple(op(self, node, inputs))
        if folds:  # Host tensors cost no read-back, and stay readable while tracing.
            return tuple(y if y._host is not None else from_host(y.numpy()) for y in outputs)
        return outputs

    def _run_loop(self, loop: LoopStep, values: Values) -> None:
        outer = {port: values[port] for port in loop.reads}
        values.update(dict.fromkeys(loop.writes, DEAD))
        carried = [Port(port.node, CARRIED) for port in loop.carried]
        state: Values = dict.fromkeys(carried, DEAD)
        while True:
            state |= outer
            results = dict(zip(loop.body.results, self.run(loop.body, state), strict=True))
            values.update({p: results[p] for p in loop.writes if results[p] is not DEAD})
            going = any(results[port] is not DEAD for port in loop.carried)
            if not going or not all(results[port] for port in loop.conditions):
                return
            self.count_iteration()
            state = {new: results[old] for new, old in zip(carried, loop.carried, strict=True)}
            del results


def _on_host() -> contextlib.AbstractContextManager[None]:
    return changed_context(backend=host_backend(), hooks=(), recorder=None)
