from texelflow._dispatch import SIMPLIFICATIONS
from texelflow._tensor import Tensor
from texelflow.kernels.unary import Cast, Ceil, Floor, Round, Unary


@SIMPLIFICATIONS.register(Cast, when=lambda k, x: x.dtype == k.dtype)
@SIMPLIFICATIONS.register(Ceil, Floor, Round, when=lambda k, x: x.dtype == "int32")
def unchanged(k: Unary, x: Tensor) -> Tensor:
    return x
