import math

from texelflow._ops import every as ops
from texelflow._rules.complex import on_complex, part_by_part
from texelflow._runtime.dispatch import DECOMPOSITIONS, SIMPLIFICATIONS, apply
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS, Pullback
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
    if x.spec.kind == "integer":
        return y
    # A run after a zero may overflow, and the two then give a NaN that no factor accounts for.
    count = Cumsum(**k.attributes)
    zeros, specials = apply(count, x == 0), apply(count, ~ops.isfinite(x))
    return ops.where(zeros > 0, ops.where(specials > 0, math.nan, 0.0), y)


@GRADIENTS.register(Cumsum)
def running_sum_gradient(k: Cumsum, y: Tensor, x: Tensor) -> Pullback:
    return lambda dy: apply(k.replace(reverse=not k.reverse), dy)


def _weighted_tails(x: Tensor, dy: Tensor) -> Tensor:
    """Solves tail[i] = dy[i] + x[i + 1] * tail[i + 1] along the last axis, by doubling.

    Nothing is divided, so derivatives of every order are right where x holds zeros.
    """
    tails, factors, step = dy, x[..., 1:], 1
    while step < x.shape[-1]:
        reached = tails[..., :-step] + factors * tails[..., step:]
        tails = ops.concatenate([reached, tails[..., -step:]], -1)
        factors, step = factors[..., :-step] * factors[..., step:], step * 2
    return tails


@GRADIENTS.register(Cumprod)
def running_product_gradient(k: Cumprod, y: Tensor, x: Tensor) -> Pullback:
    def forwards(t: Tensor) -> Tensor:
        return ops.moveaxis(ops.flip(t, k.axis) if k.reverse else t, k.axis, -1)

    def before_times_after(dy: Tensor) -> Tensor:
        factors, dy = forwards(x), forwards(dy)
        if k.exclusive:
            tails = _weighted_tails(factors[..., :-1], dy[..., 1:])
            tails = ops.concatenate([tails, ops.zeros_like(dy[..., :1])], -1)
        else:
            tails = _weighted_tails(factors, dy)
        heads = ops.cumprod(factors, -1, exclusive=True)
        # What follows a zero may overflow, which must not turn that zero into NaN.
        dx = heads * ops.where((heads == 0) & ~ops.isfinite(tails), 0, tails)
        dx = ops.moveaxis(dx, -1, k.axis)
        return ops.flip(dx, k.axis) if k.reverse else dx

    return before_times_after
