from texelflow._dispatch import apply
from texelflow._ops import every as ops
from texelflow._tape import GRADIENTS, Pullback
from texelflow._tensor import Tensor
from texelflow.kernels.scan import Cumprod, Cumsum


@GRADIENTS.register(Cumsum)
def running_sum(k: Cumsum, y: Tensor, x: Tensor) -> Pullback:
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
def running_product(k: Cumprod, y: Tensor, x: Tensor) -> Pullback:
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
