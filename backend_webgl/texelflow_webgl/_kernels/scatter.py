import math
from typing import Any

from texelflow.extend import Shape
from texelflow.kernels.scatter import UnsortedSegmentSum
from texelflow_webgl._ir.values import Value, reshape, scalar, shader, webgl
from texelflow_webgl._kernels.shape import broadcast
from texelflow_webgl._kernels.sort import first_stride, sorted_pairs

# No loop is longer than this, and each further pass multiplies the longest segment by it.
_BLOCK = 64


@webgl.register(UnsortedSegmentSum)
def segment_sum(k: UnsortedSegmentSum, x: Value, ids: Value) -> Value:
    """Sorts the ids, finds where each segment starts, and sums as scatter.glsl describes."""
    shape = k.infer(x.spec, ids.spec).shape
    if not ids.size:
        return broadcast(scalar(0, x.dtype), shape)
    pairs = sorted_pairs(reshape(ids, (ids.size,)), ids.size)
    starts = shader(
        "segment_starts",
        (k.num_segments + 1,),
        "int32",
        {"sequence": pairs},
        first_stride=first_stride(pairs),
    )
    whole_rows, inner, blocks = len(shape) > 1, math.prod(shape[1:-1]), ids.size // _BLOCK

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
