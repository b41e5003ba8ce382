"""Ops that give or pass on values, and those that steer the run."""

import sys
from typing import Any

from texelflow._formats.files import reading
from texelflow._formats.tfjs.table import graph_op
from texelflow._graphs.errors import ModelError
from texelflow._graphs.nodes import DEAD, Node
from texelflow._graphs.table import Call, Calls, Contents, Known, Role, Store
from texelflow._runtime.tensor import Tensor, from_host
from texelflow._transforms.autodiff import stop_gradient


def _check_weight(contents: Contents, node: Node) -> None:
    if not contents.has_weight(node.name):
        raise ModelError(f"{node} has no weight of its name in the weightsManifest")


@graph_op("Const", kind="flow", check=_check_weight)
def constant(store: Store, node: Node) -> Tensor:
    return store.weights[node.name]


@graph_op("Placeholder", kind="flow", role=Role.INPUT)
def placeholder(node: Node) -> Tensor:
    """A placeholder that is fed never runs."""
    raise ValueError("nothing gives it a value")


def _frame_name(node: Node) -> str:
    return str(node.attrs.get("frame_name", ""))


@graph_op("Enter", kind="flow", role=Role.INTO_LOOP, loop_name=_frame_name)
@graph_op("Exit", kind="flow", role=Role.OUT_OF_LOOP)
@graph_op("NextIteration", kind="flow", role=Role.CARRY)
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


@graph_op("LoopCond", kind="flow", role=Role.LOOP_TEST)
def loop_condition(node: Node, condition: Known) -> Tensor:
    """Read once, for all the loop's Switch nodes."""
    return from_host(bool(condition.item()))


@graph_op("Switch", kind="flow")
def switch(node: Node, value: Any, condition: Known) -> tuple[Any, Any]:
    return (DEAD, value) if condition.item() else (value, DEAD)


@graph_op("Merge", kind="flow", role=Role.JOIN)
def merge(node: Node, first: Any, *others: Any) -> tuple[Any, Tensor]:
    index, value = next(item for item in enumerate((first, *others)) if item[1] is not DEAD)
    return value, from_host(index)


@graph_op("If", "StatelessIf", kind="flow")
def branch(node: Node, condition: Known, *arguments: Any) -> Calls:
    function = node.attrs["then_branch" if _holds(condition) else "else_branch"]
    return (yield Call(function, arguments))


def _check_loop(contents: Contents, node: Node) -> None:
    with reading(str(node)):
        found = [contents.result_count(node.attrs[name]) for name in ("cond", "body")]
    if found != [1, len(node.inputs)]:
        raise ModelError(
            f"the condition and the body of {node} must give 1 and {len(node.inputs)} "
            f"results, but give {found[0]} and {found[1]}"
        )


@graph_op("While", "StatelessWhile", kind="flow", check=_check_loop)
def loop(node: Node, *state: Any) -> Calls:
    while True:
        [condition] = yield Call(node.attrs["cond"], state, known=(0,))
        if not _holds(condition):
            return state
        state = yield Call(node.attrs["body"], state, repeats=True)
