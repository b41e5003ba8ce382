"""Matrix products."""

from texelflow._base.dtypes import NUMERIC
from texelflow._base.kernel import Kernel, Trait
from texelflow._base.spec import Spec, broadcast_shapes, same_dtype
from texelflow.kernels.fused import Fused


class BatchMatMul(Kernel):
    """Multiplies the last two axes as matrices; the axes before them broadcast.

    `transpose_a` and `transpose_b` first swap those two axes of a factor. An inner length of 0
    gives zeros.
    """

    traits = Trait.COPIES | Trait.SUMS
    inputs = ("a", "b")

    transpose_a: bool = False
    transpose_b: bool = False

    def infer(self, a: Spec, b: Spec) -> Spec:
        dtype = same_dtype(a.require(*NUMERIC, min_ndim=2), b.require(min_ndim=2))
        rows, inner = a.shape[:-3:-1] if self.transpose_a else a.shape[-2:]
        other, columns = b.shape[:-3:-1] if self.transpose_b else b.shape[-2:]
        if inner != other:
            raise ValueError(f"the inner lengths {inner} and {other} differ")
        return Spec((*broadcast_shapes(a.shape[:-2], b.shape[:-2]), rows, columns), dtype)


class FusedMatMul(Fused, name="_FusedMatMul"):
    """BatchMatMul, a bias and an activation."""

    inputs = ("a", "b", "bias?", "prelu_activation_weights?")

    transpose_a: bool = False
    transpose_b: bool = False

    @property
    def product(self) -> BatchMatMul:
        return BatchMatMul(self.transpose_a, self.transpose_b)
