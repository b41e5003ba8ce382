import itertools
import math
from collections.abc import Sequence

from texelflow.extend import Shape
from texelflow.kernels.shape import (
    BroadcastTo,
    DepthToSpace,
    MirrorPad,
    Padded,
    PadV2,
    Reshape,
    Tile,
    Transpose,
)
from texelflow_webgl._ir.target import lanes, starts_texel
from texelflow_webgl._ir.values import Value, elementwise, number, reshape, view, webgl


def remapped(
    x: Value,
    ranges: Sequence[range],
    order: Shape | None = None,
    boundary: str = "outside",
    fill: float = 0,
) -> Value:
    """Output axis i takes the indices ranges[i] from axis order[i] of x.

    `boundary` names the function in shape.glsl that maps indices beyond an axis. Those that it
    leaves outside give `fill`.
    """
    order = tuple(range(x.ndim)) if order is None else order
    if order == tuple(range(x.ndim)) and list(ranges) == [range(n) for n in x.shape]:
        return x
    if boundary == "outside" and order == tuple(range(x.ndim)) and _is_shift(ranges, x.shape):
        return _shifted(x, ranges, fill)
    planes = [(math.prod(x.shape[axis + 1 : -2]), 0, 0) for axis in range(x.ndim - 2)]
    units = [*planes, (0, 1, 0), (0, 0, 1)][-x.ndim :]
    axes = [
        (len(taken), taken.start, taken.step if len(taken) > 1 else 1, x.shape[axis])
        for taken, axis in zip(ranges, order, strict=True)
    ]
    spare = max(0, 4 - x.ndim)  # Ranks up to 4 share a program.
    _, start, step, length = axes[-1]
    within = boundary == "outside" or ranges[-1] == range(length)
    scattered = order[-1] != x.ndim - 1 or step != 1 or not within or lanes() == 1
    shifted = not scattered and not starts_texel(start)
    return view(
        "remap",
        map(len, ranges),
        x,
        lanes() if scattered else 1 + shifted,
        axes=[*reversed(axes), *[(1, 0, 1, 1)] * spare],
        units=[*(units[axis] for axis in reversed(order)), *[(0, 0, 0)] * spare],
        fill=number(fill, x.dtype),
        OUTER_AXES=x.ndim + spare - 1,
        BOUNDARY=boundary,
        SCATTERED=scattered,
        SHIFTED=shifted,
    )


def _is_shift(ranges: Sequence[range], shape: Shape) -> bool:
    """Whether neighbouring planes, rows and columns stay neighbours."""
    planes = zip(ranges[:-2], shape[:-2], strict=True)
    inner = list(itertools.dropwhile(lambda axis: axis == (range(1), 1), planes))[1:]
    in_step = all(taken.step == 1 or len(taken) == 1 for taken in ranges)
    return in_step and all(taken == range(length) for taken, length in inner)


def _shifted(x: Value, ranges: Sequence[range], fill: float) -> Value:
    """What `remap` would give, for a fraction of its arithmetic."""
    *outer, row, column = (0, 0, *(taken.start for taken in ranges))[-max(2, x.ndim) :]
    plane = sum(start * math.prod(x.shape[axis + 1 : -2]) for axis, start in enumerate(outer))
    across = not starts_texel(column)
    return view(
        "shift",
        map(len, ranges),
        x,
        1 + across,
        start=(plane, row, column),
        fill=number(fill, x.dtype),
        SHIFTED=across,
    )


def transposed(x: Value, order: Shape) -> Value:
    shape, moved = [x.shape[axis] for axis in order], [axis for axis in order if x.shape[axis] != 1]
    return (
        reshape(x, shape) if moved == sorted(moved) else remapped(x, list(map(range, shape)), order)
    )


def broadcast(x: Value, shape: Shape) -> Value:
    return elementwise("op_identity", x, shape=shape)


def _padded_ranges(k: Padded, x: Value) -> list[range]:
    return [
        range(-before, n + after) for n, (before, after) in zip(x.shape, k.paddings, strict=True)
    ]


@webgl.register(Reshape)
def reshaped(k: Reshape, x: Value) -> Value:
    return reshape(x, k.infer(x.spec).shape)


@webgl.register(Transpose)
def transpose(k: Transpose, x: Value) -> Value:
    return transposed(x, k.order(x.ndim))


@webgl.register(BroadcastTo)
def broadcast_to(k: BroadcastTo, x: Value) -> Value:
    return broadcast(x, k.shape)


@webgl.register(DepthToSpace, when=lambda k, x: k.data_format == "NHWC")
def depth_to_space(k: DepthToSpace, x: Value) -> Value:
    y = k.infer(x.spec)
    shifted = not starts_texel(y.shape[-1])
    return view("depth_to_space", y.shape, x, 1 + shifted, side=k.block_size, SHIFTED=shifted)


@webgl.register(Tile)
def tile(k: Tile, x: Value) -> Value:
    return remapped(x, list(map(range, k.infer(x.spec).shape)), boundary="wrapped")


@webgl.register(PadV2)
def pad(k: PadV2, x: Value) -> Value:
    return remapped(x, _padded_ranges(k, x), fill=k.constant_value)


@webgl.register(MirrorPad)
def mirror_pad(k: MirrorPad, x: Value) -> Value:
    return remapped(
        x, _padded_ranges(k, x), boundary="reflected" if k.mode == "reflect" else "mirrored"
    )
