import math

from texelflow.kernels.fused import Fused
from texelflow_webgl._ir.values import Value, webgl
from texelflow_webgl._kernels.unary import clipped, lanewise

#: A product with no activation shares the program of those with one.
_BOUNDS = {"linear": (-math.inf, math.inf), "relu": (0, math.inf), "relu6": (0, 6)}


@webgl.register(Fused)
def fused(k: Fused, a: Value, b: Value, *extras: Value) -> Value:
    """Fusion puts the bias and the activation at the end of the product's pass."""
    multiply = webgl.find(k.product, [a.spec, b.spec])
    assert multiply is not None
    y: Value = multiply(k.product, a, b)
    steps, bounds = k.steps(extras), _BOUNDS.get(k.activation)
    for step, operands in steps[: len(extras)] if bounds else steps:
        y = lanewise(step, y, *operands)
    return clipped(y, *bounds) if bounds else y
