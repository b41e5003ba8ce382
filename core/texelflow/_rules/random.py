from texelflow._base.dtypes import KEPT_DTYPES, promote
from texelflow._ops import every as ops
from texelflow._ops._seeds import seed_tensor
from texelflow._runtime.dispatch import DECOMPOSITIONS, SIMPLIFICATIONS, apply
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.autodiff import stop_gradient
from texelflow.kernels.random import Multinomial, RandomUniform

_TICKETS = 2**30


def _tickets(k: Multinomial, x: Tensor) -> Tensor:
    """Each class's share of about 2**30 tickets; none at all in a row that is no distribution."""
    impossible = 0 if k.normalized else -float("inf")
    largest = ops.max(x, -1, keepdims=True)
    weights = ops.where(x == largest, 1, x / largest if k.normalized else ops.exp(x - largest))
    shares = weights / ops.sum(weights, -1, keepdims=True)
    valid = (largest > impossible) & (ops.min(x, -1, keepdims=True) >= impossible)
    return ops.where(valid, ops.round(shares * _TICKETS), 0).astype("int32")


@SIMPLIFICATIONS.register(Multinomial, when=lambda k, logits: k.seed is None)
@DECOMPOSITIONS.register(Multinomial)
def multinomial(k: Multinomial, logits: Tensor) -> Tensor:
    logits = logits.astype(KEPT_DTYPES[promote(logits.spec.dtype, "float32")])
    # In integers, since a parallel sum of floats may rise at a class of probability 0.
    ends = ops.cumsum(_tickets(k, stop_gradient(logits)), -1)
    total = ends[..., -1:]
    words = RandomUniform(k.infer(logits.spec).shape, "int32")
    drawn = apply(words, seed_tensor(k.whole_seed)) & (_TICKETS - 1)
    # Rounding leaves the total a little off 2**30. Stretch to it without losing the low bits.
    drawn = drawn + (drawn * ((total - _TICKETS) / _TICKETS)).astype("int32")
    return ops.searchsorted(ends, ops.maximum(ops.minimum(drawn, total - 1), 0), "right")
