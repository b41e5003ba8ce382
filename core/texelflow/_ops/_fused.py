"""How an op with `bias` and `activation` arguments picks its kernel."""

from collections.abc import Sequence
from typing import Any

from texelflow._base.dtypes import BASIC, FLOATS
from texelflow._base.kernel import Kernel
from texelflow._ops._arguments import promoted
from texelflow._runtime.dispatch import apply
from texelflow._runtime.operators import Operand
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow.kernels.fused import Activation, Fused

_OTHER_FLOATS = frozenset(FLOATS) - BASIC


def apply_fused(
    product: Kernel,
    fused: type[Fused],
    factors: Sequence[TensorLike],
    bias: TensorLike | None,
    activation: Activation,
    alpha: TensorLike | None,
) -> Tensor:
    if alpha is not None and activation not in ("prelu", "leakyrelu"):
        raise ValueError(f"alpha goes with 'prelu' or 'leakyrelu', not {activation!r}")
    if bias is None and activation == "linear":
        return apply(product, *factors)
    attributes: dict[str, Any] = {**product.attributes, "activation": activation}
    extras = [] if bias is None else [bias]
    if activation == "prelu":
        if alpha is None:
            raise ValueError("activation 'prelu' needs its slopes as alpha")
        extras.append(alpha)
    elif alpha is not None:
        attributes["leakyrelu_alpha"] = alpha
    inputs: Sequence[TensorLike] = [*factors, *extras]
    if any(isinstance(x, Operand) and x.spec.dtype in _OTHER_FLOATS for x in inputs):
        inputs = promoted(*inputs)  # Floats of several lengths may meet.
    return apply(fused(**attributes), *inputs)
