from texelflow._base.dtypes import BASIC, DTYPES, INTEGERS, KEPT_DTYPES
from texelflow._ops import every as ops
from texelflow._runtime.dispatch import DECOMPOSITIONS, SIMPLIFICATIONS
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS
from texelflow.kernels.create import FillLike, LinSpace, OnesLike, Range


@DECOMPOSITIONS.register(FillLike)
def fill_like(k: FillLike, x: Tensor) -> Tensor:
    return ops.full(x.shape, int(isinstance(k, OnesLike)), x.dtype)


@SIMPLIFICATIONS.register(Range, when=lambda k: k.dtype in INTEGERS and k.dtype not in BASIC)
def integer_range(k: Range) -> Tensor:
    """A step may lie outside the dtype, and then wraps round just as the product does."""
    info = DTYPES[k.dtype]
    step: int = (int(k.delta) - info.min) % (1 << info.bits) + info.min
    return ops.arange(k.count).astype(KEPT_DTYPES[k.dtype]) * step + int(k.start)


@DECOMPOSITIONS.register(LinSpace)
def linspace(k: LinSpace) -> Tensor:
    # A blend of the two ends, so that both come out exactly.
    share = ops.arange(k.num) / max(k.num - 1, 1)
    return (1 - share) * k.start + share * k.stop


@GRADIENTS.register(FillLike)
def flat_gradient(k: FillLike, y: Tensor, x: Tensor) -> None:
    return None
