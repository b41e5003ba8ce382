import math

from texelflow._decompositions.complex import on_complex, part_by_part
from texelflow._dispatch import DECOMPOSITIONS, SIMPLIFICATIONS, apply
from texelflow._ops import every as ops
from texelflow._tensor import Tensor
from texelflow.kernels.scan import Cumprod, Cumsum

SIMPLIFICATIONS.register(Cumsum, when=on_complex)(part_by_part)


@SIMPLIFICATIONS.register(Cumprod, when=on_complex)
def product_by_doubling(k: Cumprod, x: Tensor) -> Tensor:
    """Each round doubles the length of the runs that have been multiplied."""
    axis, length = k.axis % x.ndim, x.shape[k.axis]

    def shifted(y: Tensor, steps: int) -> Tensor:
        widths = [(0, 0)] * x.ndim
        widths[axis] = (0, steps) if k.reverse else (steps, 0)
        padded = ops.pad(y, widths, constant_values=1)
        return ops.slice(padded, (0,) * axis + (steps * k.reverse,), x.shape)

    y = shifted(x, 1) if k.exclusive and length else x
    for doublings in range(max(0, length - 1).bit_length()):
        y = y * shifted(y, 1 << doublings)
    return y


@DECOMPOSITIONS.register(Cumprod)
def running_product(k: Cumprod, x: Tensor) -> Tensor:
    y = product_by_doubling(k, x)
    if x.spec.dtype == "int32":
        return y
    # A run after a zero may overflow, and the two then give a NaN that no factor accounts for.
    count = Cumsum(**k.attributes)
    zeros, specials = apply(count, x == 0), apply(count, ~ops.isfinite(x))
    return ops.where(zeros > 0, ops.where(specials > 0, math.nan, 0.0), y)
