import math
from typing import Any

from texelflow.extend import Shape
from texelflow.kernels.scan import Cumprod, Cumsum, Scan
from texelflow_webgl._ir.layout import ceil_div
from texelflow_webgl._ir.target import TARGET, lanes, texel_count
from texelflow_webgl._ir.values import Value, elementwise, number, reshape, shader, webgl
from texelflow_webgl._kernels.shape import remapped

# Fewer fetches than this cost less than the two passes of another level.
_CHEAP_FETCHES = 2**15
_LONGEST_DIRECT_SCAN = 32


def _pass(k: Scan, function: str, shape: Shape, x: Value, **arguments: Any) -> Value:
    """A function of scan.glsl. Where it reads no `carries`, x stands in for them."""
    return shader(
        function,
        shape,
        x.dtype,
        {"x": x, "carries": arguments.pop("carries", x)},
        identity=number(k.identity, x.dtype),
        exclusive=int(k.exclusive),
        COMBINE="op_multiply" if isinstance(k, Cumprod) else "op_add",
        **arguments,
    )


def _along_columns(k: Scan, x: Value) -> Value:
    texels, carry, carries = texel_count(x.shape[-1]), "carry_from_texels", x
    fetches = math.prod(x.shape[:-1]) * texels**2
    if texels > (_LONGEST_DIRECT_SCAN if fetches <= _CHEAP_FETCHES else 4):
        totals = _pass(k, "texel_totals", (*x.shape[:-1], texels), x)
        carry, carries = "carry_from_totals", _along_columns(k.replace(exclusive=True), totals)
    return _pass(k, "scan_columns", x.shape, x, carries=carries, CARRY=carry, REVERSE=k.reverse)


def _along_rows(k: Scan, x: Value) -> Value:
    *planes, rows, columns = x.shape
    largest_tile, carries = TARGET.get().largest_tile, x
    block = 8 if largest_tile >= 8 else 4
    if rows > block:
        shape = (*planes, ceil_div(rows, block), columns)
        totals = _pass(k, "row_block_totals", shape, x, BLOCK=block)
        carries = _along_rows(k.replace(exclusive=True), totals)
    tile = min(block, largest_tile)
    return _pass(
        k, "scan_rows", x.shape, x, carries=carries, tile=tile, BLOCK=block, REVERSE=k.reverse
    )


@webgl.register(Scan)
def scan(k: Scan, x: Value) -> Value:
    axis = k.axis % x.ndim
    outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    if inner == 1 and lanes() > 1:
        return reshape(_along_columns(k, reshape(x, x.shape[: axis + 1])), x.shape)
    rows = x if axis == x.ndim - 2 else reshape(x, (outer, x.shape[axis], inner))
    return reshape(_along_rows(k, rows), x.shape)


@webgl.register(Cumprod, when=lambda k, x: x.kind == "float")
def running_product(k: Cumprod, x: Value) -> Value:
    """Scans factors that powers of two keep near a running product of 1.

    A block's own product could overflow otherwise, although no running product does.
    """
    axis = k.axis % x.ndim
    if x.ndim - axis > 2 or (axis == x.ndim - 2 and x.shape[-1] == 1):
        # Once, since each step would fuse a reshape of its own into yet another program.
        inner = math.prod(x.shape[axis + 1 :])
        lines = reshape(x, (*x.shape[: axis + 1], *(inner,) * (inner != 1)))
        return reshape(running_product(k.replace(axis=axis), lines), x.shape)
    ranges = list(map(range, x.shape))
    magnitudes = scan(Cumsum(axis, reverse=k.reverse), elementwise("binary_magnitude", x))
    after = elementwise("nearest_exponent", magnitudes, dtype="int32")
    start = 1 if k.reverse else -1
    ranges[axis] = range(start, start + x.shape[axis])
    before = remapped(after, ranges)
    factors = elementwise("scaled_by_exponent", x, elementwise("op_sub", before, after))
    return elementwise("scaled_by_exponent", scan(k, factors), before if k.exclusive else after)
