import itertools
import math
from collections.abc import Sequence

from texelflow.extend import Spec, splice
from texelflow.kernels.slicing import Concat, Pack, Slicing
from texelflow_webgl._ir.layout import three_axes
from texelflow_webgl._ir.target import starts_texel
from texelflow_webgl._ir.values import Value, reshape, shader, webgl
from texelflow_webgl._kernels.shape import remapped

# A pass fetches from every one of its inputs, so many are joined as a tree.
_PARTS = "abcd"


@webgl.register(Slicing)
def slicing(k: Slicing, x: Value) -> Value:
    return reshape(remapped(x, k.ranges(x.shape)), k.infer(x.spec).shape)


def joined(parts: Sequence[Value], axis: int) -> Value:
    """Concatenate along a non-negative axis."""
    parts = [part for part in parts if part.shape[axis]] or parts[:1]
    while len(parts) > 1:
        groups = range(0, len(parts), len(_PARTS))
        parts = [_joined_in_one_pass(parts[i : i + len(_PARTS)], axis) for i in groups]
    return parts[0]


def _joined_in_one_pass(parts: Sequence[Value], axis: int) -> Value:
    first, lengths = parts[0], [part.shape[axis] for part in parts]
    if len(parts) == 1:
        return first
    starts = list(itertools.accumulate(lengths[:-1], initial=0))
    inner = math.prod(first.shape[axis + 1 : -2])
    direction = {1: (0, 0, 1), 2: (0, 1, 0)}.get(first.ndim - axis, (inner, 0, 0))
    shifted = bool(direction[2]) and not all(map(starts_texel, starts))
    return shader(
        "concat",
        splice(first.shape, axis, sum(lengths)),
        first.dtype,
        dict(zip(_PARTS, parts, strict=False)),
        fetches=2 + 2 * shifted,
        spans=list(zip(starts, lengths, strict=True)),
        direction=direction,
        inner=inner,
        total=sum(lengths),
        COUNT=len(parts),
        SHIFTED=shifted,
    )


@webgl.register(Concat)
def concat(k: Concat, *tensors: Value) -> Value:
    return joined(tensors, k.axis % tensors[0].ndim)


def _is_like_two_halves(k: Pack, *specs: Spec) -> bool:
    return len(specs) == 2 and k.axis == 0 and specs[0].ndim > 0 and specs[0].kind == "integer"


@webgl.register(Pack, when=_is_like_two_halves)
def stack_two(k: Pack, a: Value, b: Value) -> Value:
    """Ends every chain on 64-bit integers. With no reshape between, that chain can join it."""
    second = (three_axes(a.shape)[0], 0) if a.ndim > 1 else (0, 1)
    return shader("stack_two", (2, *a.shape), a.dtype, {"a": a, "b": b}, fetches=1, second=second)
