from texelflow._dispatch import DECOMPOSITIONS
from texelflow._ops import every as ops
from texelflow._tensor import Tensor
from texelflow.kernels.sort import Search


@DECOMPOSITIONS.register(Search)
def binary_search(k: Search, sequence: Tensor, values: Tensor) -> Tensor:
    """Finds the count of elements that go before each value, one bit at a time."""

    def less(a: Tensor, b: Tensor) -> Tensor:
        return a < b if a.spec.dtype == "int32" else (a < b) | (ops.isnan(b) & ~ops.isnan(a))

    length, count = sequence.shape[-1], ops.zeros(values.shape, "int32")
    for bit in reversed(range(length.bit_length())):
        trial = count + (1 << bit)
        last = ops.gather(sequence, trial - 1, -1, sequence.ndim - 1)
        goes_before = ~less(values, last) if k.after_equals else less(last, values)
        count = ops.where(goes_before & (trial <= length), trial, count)
    return count
