from texelflow.kernels.fused import Fused
from texelflow_webgl._kernels.unary import lanewise
from texelflow_webgl._values import Value, webgl


@webgl.register(Fused)
def fused(k: Fused, a: Value, b: Value, *extras: Value) -> Value:
    """The planner puts the bias and the activation at the end of the product's pass."""
    multiply = webgl.find(k.product, [a.spec, b.spec])
    assert multiply is not None
    y: Value = multiply(k.product, a, b)
    for step, operands in k.steps(extras):
        y = lanewise(step, y, *operands)
    return y
