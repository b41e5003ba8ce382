import math
from typing import Any

from texelflow.extend import Shape
from texelflow.kernels.matmul import BatchMatMul
from texelflow_webgl._ir.layout import Layout, three_axes
from texelflow_webgl._ir.target import TARGET, lanes, texel_count
from texelflow_webgl._ir.values import Value, reshape, webgl
from texelflow_webgl._kernels.reduce import MAX_STEPS, looped, part_length
from texelflow_webgl._kernels.shape import broadcast, transposed


def tile_for(rows: int, largest: int = 8) -> int:
    """The rows that one fragment computes. Few sizes, since each one costs a program."""
    tile = 1 if rows == 1 else 4 if rows <= 4 else 16 if -rows % 16 < 8 or rows > 100 else 8
    return min(tile, largest, TARGET.get().largest_tile)


def is_long(tile: int) -> bool:
    """Whether it is worth programs of its own for each filter. A short one is for tiny images."""
    return tile > 1 and tile >= min(8, TARGET.get().largest_tile)


def sum_of_products(
    function: str,
    shape: Shape,
    inputs: dict[str, Value],
    steps: int,
    tile: int = 0,
    gapless: bool = False,
    longest: int = MAX_STEPS,
    **arguments: Any,
) -> Value:
    """A tiled `looped` sum. A long loop for few fragments is cut up for parallelism too."""
    planes, rows, columns = three_axes(shape)
    tile = tile or tile_for(rows)
    fragments = Layout(planes, rows, columns, lanes(), tile, gapless).positions
    per_part = part_length(steps, fragments, longest, heavy=True)
    arguments = {"untiled": ("b",), "tile": tile, "unrolled": True, "frugal": True, **arguments}
    if gapless and steps > per_part:  # Parts lie in planes, so a tile must keep to its own.
        joined = looped(function, (planes * rows, columns), inputs, steps, per_part, **arguments)
        return reshape(joined, shape)
    return looped(function, shape, inputs, steps, per_part, gapless=gapless, **arguments)


def product(a: Value, b: Value, shape: Shape, transpose_b: bool = False) -> Value:
    """a @ b, which has this shape."""
    planes = math.prod(shape[:-2])
    a, b = (
        x if three_axes(x.shape)[0] in (1, planes) else broadcast(x, shape[:-2] + x.shape[-2:])
        for x in (a, b)
    )
    one_b = three_axes(b.shape)[0] == 1  # Then any rows can share a tile, and none is wasted.
    return sum_of_products(
        "matmul",
        shape,
        {"a": a, "b": b},
        texel_count(a.shape[-1]),
        tile_for(shape[-2] * (planes if one_b else 1), 16),
        gapless=one_b,
        batched=tuple(int(three_axes(x.shape)[0] > 1) for x in (a, b)),
        BLOCKS_AT="transposed_blocks_at" if transpose_b else "blocks_at",
        FETCH_BLOCK="fetch_transposed_block" if transpose_b else "fetch_block",
    )


@webgl.register(BatchMatMul)
def matmul(k: BatchMatMul, a: Value, b: Value) -> Value:
    shape = k.infer(a.spec, b.spec).shape
    if k.transpose_a:
        a = transposed(a, (*range(a.ndim - 2), a.ndim - 1, a.ndim - 2))
    return product(a, b, shape, k.transpose_b)
