"""Ops that give or pass on values, and those that run subgraphs.

A subgraph's node takes the `captured` values from outside it as its last inputs.
"""

import copy
import itertools
from collections.abc import Sequence
from typing import Any

from texelflow._base.spec import normalize_axis
from texelflow._formats.onnx.table import Ints, int64, integers, onnx_op
from texelflow._graphs.nodes import FunctionName
from texelflow._graphs.table import Call, Calls, Known, Role, Store
from texelflow._graphs.tensor_info import TensorInfo
from texelflow._ops import every as ops
from texelflow._runtime.context import active_backend
from texelflow._runtime.tensor import Tensor, from_host

_TRUE = from_host(True)


@onnx_op("Input", kind="flow", role=Role.INPUT)
def placeholder() -> Tensor:
    """An input that is fed never runs."""
    raise ValueError("nothing gives it a value")


@onnx_op("Constant", kind="flow")
def constant(store: Store, *, weight: str, moves: bool) -> Tensor:
    """A weight that `moves` leaves the host, if it is first used on a backend that can hold it."""
    x, backend = store.weights[weight], active_backend()
    if moves and backend.holds_weights and not x._copies and x.spec.kind != "string":
        copies = copy.copy(x._copies)  # A small one stays marked.
        copies[backend] = x._data_on(backend)
        x = store.weights[weight] = Tensor(x.spec, None, copies)
    return x


@onnx_op("Identity", kind="flow")
def identity(value: Any) -> tuple[Any]:
    return (value,)


def own_and_captured(inputs: Sequence[Any], captured: int) -> tuple[Sequence[Any], Sequence[Any]]:
    return inputs[: len(inputs) - captured], inputs[len(inputs) - captured :]


@onnx_op("If", kind="flow")
def branch(
    condition: Known, *captured: Any, then_branch: FunctionName, else_branch: FunctionName
) -> Calls:
    return (yield Call(then_branch if condition.item() else else_branch, captured))


def _stacked(rows: Sequence[Tensor], info: TensorInfo, axis: int = 0) -> Tensor:
    if rows:
        return ops.stack(rows, axis)
    shape = [n or 0 for n in info.shape or ()]
    shape.insert(normalize_axis(axis, len(shape) + 1), 0)
    return from_host([], info.dtype).reshape(shape)


@onnx_op("Loop", kind="flow")
def loop(
    limit: Known | None = None,
    going: Known | None = None,
    *inputs: Any,
    body: FunctionName,
    captured: int,
    declared: Sequence[TensorInfo],
) -> Calls:
    state, outer = own_and_captured(inputs, captured)
    scanned, steps = declared[1 + len(state) :], []
    condition = _TRUE if going is None else going
    for i in itertools.count() if limit is None else range(limit.item()):
        if not condition.item():
            break
        arguments = int64(i), condition, *state, *outer
        condition, *results = yield Call(body, arguments, known=(0,), repeats=True)
        state = results[: len(state)]
        steps.append(results[len(state) :])
    stacks = (_stacked([step[i] for step in steps], info) for i, info in enumerate(scanned))
    return (*state, *stacks)


def _scanned(
    body: FunctionName,
    state: Sequence[Any],
    sequences: Sequence[Sequence[Tensor]],
    outer: Sequence[Any],
    count: int,
) -> Calls:
    """The last state, and then a list of the rows of each of `count` further outputs."""
    if len(set(map(len, sequences))) != 1:
        raise ValueError(f"the scanned inputs have the lengths {list(map(len, sequences))}")
    steps = []
    for items in zip(*sequences, strict=True):
        results = yield Call(body, (*state, *items, *outer), repeats=True)
        state = results[: len(state)]
        steps.append(results[len(state) :])
    return (*state, *([step[i] for step in steps] for i in range(count)))


def _directed(rows: Sequence[Tensor], directions: Ints, i: int) -> Sequence[Tensor]:
    return rows[::-1] if directions and directions[i] else rows


@onnx_op("Scan", kind="flow")
def scan(
    *inputs: Any,
    body: FunctionName,
    captured: int,
    declared: Sequence[TensorInfo],
    num_scan_inputs: int,
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
) -> Calls:
    own, outer = own_and_captured(inputs, captured)
    state, xs = own_and_captured(own, num_scan_inputs)
    sequences = [
        _directed(
            ops.unstack(x, scan_input_axes[i] if scan_input_axes else 0), scan_input_directions, i
        )
        for i, x in enumerate(xs)
    ]
    infos = declared[len(state) :]
    results = yield from _scanned(body, state, sequences, outer, len(infos))
    stacks = (
        _stacked(
            _directed(rows, scan_output_directions, i),
            infos[i],
            scan_output_axes[i] if scan_output_axes else 0,
        )
        for i, rows in enumerate(results[len(state) :])
    )
    return (*results[: len(state)], *stacks)


@onnx_op("Scan.batched", kind="flow")
def batched_scan(
    lengths: Known | None = None,
    *inputs: Any,
    body: FunctionName,
    captured: int,
    declared: Sequence[TensorInfo],
    num_scan_inputs: int,
    directions: Ints = (),
) -> Calls:
    """Opset 8's, whose values have a batch as their first axis."""
    own, outer = own_and_captured(inputs, captured)
    state, xs = own_and_captured(own, num_scan_inputs)
    (batch, steps, *_), infos, items = xs[0].shape, declared[len(state) :], []
    for n, length in enumerate(integers(lengths, [steps] * batch)):
        rows = [_directed(ops.unstack(x[n, :length]), directions, i) for i, x in enumerate(xs)]
        results = yield from _scanned(body, [x[n] for x in state], rows, outer, len(infos))
        stacks = map(_stacked, results[len(state) :], infos)
        filled = (ops.pad(y, [(0, steps - length), *[(0, 0)] * (y.ndim - 1)]) for y in stacks)
        items.append([*results[: len(state)], *filled])
    return tuple(ops.stack(each) for each in zip(*items, strict=True))
