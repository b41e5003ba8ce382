"""Ops that give or pass on values, and those that steer the run."""

import sys
from typing import Any

from texelflow._formats.tfjs.nodes import Node
from texelflow._formats.tfjs.table import DEAD, Runtime, graph_op
from texelflow._runtime.tensor import Tensor, from_host
from texelflow._transforms.autodiff import stop_gradient


@graph_op("Const", kind="flow", needs_runtime=True)
def constant(runtime: Runtime, node: Node) -> Tensor:
    return runtime.weight(node.name)


@graph_op("Placeholder", kind="flow")
def placeholder(node: Node) -> Tensor:
    """A placeholder that is fed never runs."""
    raise ValueError("nothing gives it a value")


# The interpreter gives the three loop ops their meaning.
@graph_op("Enter", "Exit", "NextIteration", kind="flow")
@graph_op("Identity", "Snapshot", "PlaceholderWithDefault", kind="flow")
def identity(node: Node, value: Any) -> tuple[Any]:
    return (value,)


@graph_op("IdentityN", kind="flow")
def identities(node: Node, *values: Any) -> tuple[Any, ...]:
    return values


@graph_op("StopGradient", kind="flow")
def without_gradient(node: Node, value: Any) -> Any:
    return stop_gradient(value) if isinstance(value, Tensor) else value


@graph_op("FakeQuantWithMinMaxVars", kind="flow")
def fake_quantization(node: Node, x: Tensor, *bounds: Tensor) -> Tensor:
    """TensorFlow.js does not round here, and its numbers are the ones to match."""
    return x


@graph_op("NoOp", kind="flow")
def nothing(node: Node, *ignored: Any) -> Tensor:
    """In a graph without a signature this can be an output, where TensorFlow.js gives 1."""
    return from_host(1.0)


@graph_op("Print", kind="effect")
def print_values(node: Node, x: Tensor, *shown: Tensor) -> Tensor:
    count = node.attrs.get("summarize", 3)
    heads = [y.numpy().ravel()[: None if count < 0 else count].tolist() for y in shown]
    print(repr(node.attrs.get("message", ""))[1:-1], *heads, file=sys.stderr)
    return x


def _holds(condition: Tensor) -> bool:
    """TensorFlow takes a tensor that is not a scalar as true unless it is empty."""
    return bool(condition.item()) if condition.size == 1 else condition.size > 0


@graph_op("LoopCond", kind="flow")
def loop_condition(node: Node, condition: Tensor) -> Tensor:
    """Read once, for all the loop's Switch nodes."""
    return from_host(bool(condition.item()))


@graph_op("Switch", kind="flow")
def switch(node: Node, value: Any, condition: Tensor) -> tuple[Any, Any]:
    return (DEAD, value) if condition.item() else (value, DEAD)


@graph_op("Merge", kind="flow")
def merge(node: Node, first: Any, *others: Any) -> tuple[Any, Tensor]:
    index, value = next(item for item in enumerate((first, *others)) if item[1] is not DEAD)
    return value, from_host(index)


@graph_op("If", "StatelessIf", kind="flow", needs_runtime=True)
def branch(runtime: Runtime, node: Node, condition: Tensor, *arguments: Any) -> tuple[Any, ...]:
    function = node.attrs["then_branch" if _holds(condition) else "else_branch"]
    return runtime.call(function.name, arguments)


@graph_op("While", "StatelessWhile", kind="flow", needs_runtime=True)
def loop(runtime: Runtime, node: Node, *state: Any) -> tuple[Any, ...]:
    while _holds(runtime.call(node.attrs["cond"].name, state)[0]):
        runtime.count_iteration()
        state = runtime.call(node.attrs["body"].name, state)
    return state
