"""Reductions, running totals and sorting."""

import math
from collections.abc import Callable

from texelflow._base.dtypes import DTYPES
from texelflow._base.spec import normalize_axis
from texelflow._formats.onnx.ops.elementwise import divide
from texelflow._formats.onnx.table import Ints, along, cast, integers, onnx_op
from texelflow._graphs.table import Known
from texelflow._ops import every as ops
from texelflow._ops._arguments import unhalved
from texelflow._runtime.tensor import Tensor, from_host

#: From a tensor and its axes to a result that keeps them.
_Reduce = Callable[[Tensor, Ints], Tensor]


def _sum(x: Tensor, axes: Ints) -> Tensor:
    return ops.sum(x, axes, keepdims=True)


def _mean(x: Tensor, axes: Ints) -> Tensor:
    if x.spec.kind == "float":
        return ops.mean(x, axes, keepdims=True)
    total = _sum(x, axes)
    return divide(total, from_host(math.prod(x.shape[axis] for axis in axes), total.spec.dtype))


def _extreme(largest: bool) -> _Reduce:
    def reduced(x: Tensor, axes: Ints) -> Tensor:
        if x.spec.kind == "bool":
            return (ops.any if largest else ops.all)(x, axes, keepdims=True)
        if x.size:
            return (ops.max if largest else ops.min)(x, axes, keepdims=True)
        info = DTYPES[x.spec.dtype]
        ends = (math.inf, -math.inf) if info.kind == "float" else (info.max, info.min)
        return ops.broadcast_to(from_host(ends[largest], x.spec.dtype), _sum(x, axes).shape)

    return reduced


def _add_reduction(name: str, reduce: _Reduce) -> None:
    @onnx_op(name)
    def reduction(
        x: Tensor,
        given: Known | None = None,
        *,
        axes: Ints | None = None,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Tensor:
        listed = integers(given, axes) or (() if noop_with_empty_axes else range(x.ndim))
        which = sorted({normalize_axis(axis, x.ndim) for axis in listed})
        y = cast(reduce(unhalved(x), which), x.spec.dtype)
        return y if keepdims else y.reshape([n for i, n in enumerate(y.shape) if i not in which])


_REDUCTIONS: dict[str, _Reduce] = {
    "ReduceSum": _sum,
    "ReduceMean": _mean,
    "ReduceProd": lambda x, axes: ops.prod(x, axes, keepdims=True),
    "ReduceMax": _extreme(largest=True),
    "ReduceMin": _extreme(largest=False),
    "ReduceL1": lambda x, axes: _sum(abs(x), axes),
    "ReduceL2": lambda x, axes: ops.sqrt(_sum(x * x, axes)),
    "ReduceSumSquare": lambda x, axes: _sum(x * x, axes),
    "ReduceLogSum": lambda x, axes: ops.log(_sum(x, axes)),
    "ReduceLogSumExp": lambda x, axes: ops.logsumexp(x, axes, keepdims=True),
}
for _item in _REDUCTIONS.items():
    _add_reduction(*_item)


def _add_search(name: str, search: Callable[..., Tensor]) -> None:
    @onnx_op(name)
    def place(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        found = search(ops.flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims))
        return cast(x.shape[axis] - 1 - found if select_last_index else found, "int64")


_add_search("ArgMax", ops.argmax)
_add_search("ArgMin", ops.argmin)


def _add_scan(name: str, scan: Callable[..., Tensor]) -> None:
    @onnx_op(name)
    def running(x: Tensor, axis: Known, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        y = scan(x, int(axis.item()), exclusive=bool(exclusive), reverse=bool(reverse))
        return cast(y, x.spec.dtype)


_add_scan("CumSum", ops.cumsum)
_add_scan("CumProd", ops.cumprod)


@onnx_op("LogCumSumExp")
def running_logsumexp(x: Tensor, *, axis: int = 0) -> Tensor:
    """In rounds that each double the reach, since no one maximum suits every prefix."""
    y, reach = ops.moveaxis(unhalved(x), axis, 0), 1
    while reach < len(y):
        y, reach = ops.concatenate([y[:reach], ops.logaddexp(y[reach:], y[:-reach])]), 2 * reach
    return cast(ops.moveaxis(y, 0, axis), x.spec.dtype)


@onnx_op("TopK")
def top_k(
    x: Tensor,
    count: Known | None = None,
    *,
    k: int = 0,
    axis: int = -1,
    largest: int = 1,
    sorted: int = 1,
) -> tuple[Tensor, Tensor]:
    def turned(y: Tensor) -> Tensor:
        return y if largest else -y if y.spec.kind == "float" else ~y

    values, places = ops.topk(
        turned(ops.moveaxis(x, axis, -1)), k if count is None else count.item()
    )
    return ops.moveaxis(turned(values), -1, axis), cast(ops.moveaxis(places, -1, axis), "int64")


def _add_rescaling(name: str, rescale: Callable[[Tensor, int], Tensor]) -> Callable[..., Tensor]:
    @onnx_op(name)
    def rescaled(x: Tensor, *, opset: int, axis: int | None = None) -> Tensor:
        """Before opset 13, the axis and all that follow it count as one."""
        axis = normalize_axis((-1 if opset >= 13 else 1) if axis is None else axis, x.ndim)
        if opset >= 13 or axis == x.ndim - 1:
            return rescale(x, axis)
        return rescale(x.reshape(*x.shape[:axis], math.prod(x.shape[axis:])), -1).reshape(x.shape)

    return rescaled


def _hardmax(x: Tensor, axis: int) -> Tensor:
    places = along(ops.arange(x.shape[axis]), axis, x.ndim)
    return cast(ops.argmax(x, axis, keepdims=True) == places, x.spec.dtype)


softmax = _add_rescaling("Softmax", ops.softmax)
_add_rescaling("LogSoftmax", ops.log_softmax)
_add_rescaling("Hardmax", _hardmax)
