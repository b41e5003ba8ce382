"""Local response normalisation of channels-last images."""

from texelflow._base.dtypes import FLOATS
from texelflow._base.kernel import Kernel
from texelflow._base.spec import Spec, require_cotangent


class LocalResponse(Kernel, abstract=True):
    widen = {"x": "float32", "y": "float32", "dy": "float32"}

    depth_radius: int = 5
    bias: float = 1.0
    alpha: float = 1.0
    beta: float = 0.5

    def radius(self, channels: int) -> int:
        """`depth_radius`, but no further than there are channels."""
        return min(self.depth_radius, channels - 1)

    def _normalized(self, x: Spec) -> Spec:
        if self.depth_radius < 0:
            raise ValueError(f"depth_radius must not be negative, got {self.depth_radius}")
        return x.require(*FLOATS, ndim=4)


class LRN(LocalResponse):
    """x / (bias + alpha * s) ** beta, where s sums the squares within `depth_radius` channels."""

    def infer(self, x: Spec) -> Spec:
        return self._normalized(x)


class LRNGrad(LocalResponse):
    """The gradient of LRN. Only the shape of `y` matters."""

    inputs = ("x", "y", "dy")

    def infer(self, x: Spec, y: Spec, dy: Spec) -> Spec:
        if y != self._normalized(x):
            raise ValueError(f"LRN gives {x}, but y is {y}")
        require_cotangent(dy, y)
        return x
