"""Kernels that rescale values by their statistics."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from texelflow._base.dtypes import FLOATS
from texelflow._base.kernel import Kernel, Trait
from texelflow._base.spec import Spec, broadcast_shapes, normalize_axis, same_dtype

_Input = TypeVar("_Input")


class Softmax(Kernel):
    """exp(logits), scaled to add up to 1 along an axis."""

    inputs = ("logits",)
    widen = {"logits": "float32"}

    dim: int = -1

    def infer(self, logits: Spec) -> Spec:
        normalize_axis(self.dim, logits.ndim)
        return logits.require(*FLOATS)


class LogSoftmax(Kernel):
    """The logarithm of Softmax, without its underflow."""

    inputs = ("logits",)
    widen = {"logits": "float32"}

    axis: int = -1

    def infer(self, logits: Spec) -> Spec:
        return Softmax(self.axis).infer(logits)


class FusedBatchNorm(Kernel):
    """(x - mean) / sqrt(variance + epsilon) * scale + offset, with given statistics."""

    traits = Trait.ELEMENTWISE | Trait.SUMS
    inputs = ("x", "mean", "variance", "scale", "offset")
    widen = {"x": "float32"}

    variance_epsilon: float = 0.001

    def bind(self, named: Mapping[str, _Input | Sequence[_Input]]) -> list[_Input | float]:
        return super().bind({"scale": 1.0, "offset": 0.0, **named})  # type: ignore[dict-item]

    def infer(self, x: Spec, *statistics: Spec) -> Spec:
        same_dtype(x.require(*FLOATS), *statistics)
        if broadcast_shapes(x.shape, *(s.shape for s in statistics)) != x.shape:
            raise ValueError(f"the statistics must broadcast to the shape of x, {list(x.shape)}")
        return x
