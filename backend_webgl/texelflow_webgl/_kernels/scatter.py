import math
from typing import Any

from texelflow.extend import Shape
from texelflow.kernels.scatter import UnsortedSegmentSum
from texelflow_webgl._ir.layout import ceil_div
from texelflow_webgl._ir.values import Value, reshape, scalar, shader, webgl
from texelflow_webgl._kernels.reduce import SUM, reduced
from texelflow_webgl._kernels.shape import broadcast, remapped
from texelflow_webgl._kernels.sort import first_stride, sorted_pairs

# No loop is longer than this, and each further pass multiplies the longest segment by it.
_BLOCK = 64
_SHORTEST_RUN, _FEWEST_RUNS = 256, 16


@webgl.register(UnsortedSegmentSum)
def segment_sum(k: UnsortedSegmentSum, x: Value, ids: Value) -> Value:
    """Far more entries than segments are sorted in runs, so that the work stays linear in them."""
    shape, count = k.infer(x.spec, ids.spec).shape, k.num_segments
    if not ids.size:
        return broadcast(scalar(0, x.dtype), shape)
    ids, shift = reshape(ids, (ids.size,)), max(_SHORTEST_RUN, 8 * count).bit_length() - 1
    if (runs := ceil_div(ids.size, 1 << shift)) < _FEWEST_RUNS:
        return _sums(x, sorted_pairs(ids, ids.size), shape)
    ids = shader("ids_by_run", ids.shape, "int32", {"ids": ids}, shift=shift, count=count)
    pairs, inner = sorted_pairs(ids, ids.size, apart=1 << shift), shape[1:]
    by_run = reshape(_sums(x, pairs, (runs * (count + 1), *inner)), (runs, count + 1, *inner))
    totals = reshape(reduced(by_run, (0,), SUM.over(runs)), (count + 1, *inner))
    return remapped(totals, list(map(range, shape)))


def _sums(x: Value, pairs: Value, shape: Shape) -> Value:
    """From sorted ids: finds where each segment starts, and sums as scatter.glsl describes."""
    starts = shader(
        "segment_starts",
        (shape[0] + 1,),
        "int32",
        {"sequence": pairs},
        first_stride=first_stride(pairs),
    )
    whole_rows, inner, blocks = len(shape) > 1, math.prod(shape[1:-1]), pairs.shape[-1] // _BLOCK

    def summed(function: str, shape: Shape, tails: Value, reach: int) -> Value:
        inputs = {"x": x, "pairs": pairs, "starts": starts, "tails": tails}
        sizes: dict[str, Any] = {"inner": inner, "reach": reach, "BLOCK": _BLOCK}
        return shader(function, shape, x.dtype, inputs, WHOLE_ROWS=whole_rows, **sizes)

    tails, reach = x, 1  # A stand-in, which is never read, until there is a whole block.
    if blocks:
        tails = summed("block_tails", (blocks, inner, shape[-1] if whole_rows else 1), x, reach)
    while reach * _BLOCK < blocks:
        tails, reach = summed("longer_tails", tails.shape, tails, reach), reach * _BLOCK
    return summed("segment_rows" if whole_rows else "segment_elements", shape, tails, reach)
