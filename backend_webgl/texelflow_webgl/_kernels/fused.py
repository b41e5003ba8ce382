import math

from texelflow.kernels.fused import Fused
from texelflow.kernels.unary import ClipByValue
from texelflow_webgl._ir.values import Value, webgl
from texelflow_webgl._kernels.unary import lanewise

# The commonest activations are all clips, so they share one program.
_BOUNDS = {"linear": (-math.inf, math.inf), "relu": (0, math.inf), "relu6": (0, 6)}


@webgl.register(Fused)
def fused(k: Fused, a: Value, b: Value, *extras: Value) -> Value:
    """Fusion puts the bias and the activation at the end of the product's pass."""
    multiply = webgl.find(k.product, [a.spec, b.spec])
    assert multiply is not None
    y: Value = multiply(k.product, a, b)
    steps = k.steps(extras)
    if k.activation in _BOUNDS:
        steps = [*steps[: len(extras)], (ClipByValue(*_BOUNDS[k.activation]), ())]
    for step, operands in steps:
        y = lanewise(step, y, *operands)
    return y
