from texelflow._ops import every as ops
from texelflow._rules.gather import added_back
from texelflow._runtime.dispatch import DECOMPOSITIONS
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS, Pullback
from texelflow.kernels.sort import Search, TopK


@DECOMPOSITIONS.register(Search)
def binary_search(k: Search, sequence: Tensor, values: Tensor) -> Tensor:
    """Finds the count of elements that go before each value, one bit at a time."""

    def less(a: Tensor, b: Tensor) -> Tensor:
        return a < b if a.spec.kind == "integer" else (a < b) | (ops.isnan(b) & ~ops.isnan(a))

    length, count = sequence.shape[-1], ops.zeros(values.shape, "int32")
    for bit in reversed(range(length.bit_length())):
        trial = count + (1 << bit)
        last = ops.gather(sequence, trial - 1, -1, sequence.ndim - 1)
        goes_before = ~less(values, last) if k.after_equals else less(last, values)
        count = ops.where(goes_before & (trial <= length), trial, count)
    return count


@GRADIENTS.register(TopK)
def topk_gradient(k: TopK, ys: tuple[Tensor, ...], x: Tensor) -> Pullback:
    shape, indices, last = x.shape, ys[1], x.ndim - 1
    return lambda dys: added_back(dys[0], indices, shape, last, last)


@GRADIENTS.register(Search)
def flat_gradient(k: Search, y: Tensor, sequence: Tensor, values: Tensor) -> None:
    return None
