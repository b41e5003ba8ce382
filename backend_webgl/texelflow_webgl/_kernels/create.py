from typing import Any

from texelflow.kernels.create import Fill, Range
from texelflow_webgl._ir.layout import in_integers
from texelflow_webgl._ir.values import Value, number, scalar, shader, webgl
from texelflow_webgl._kernels.shape import broadcast


@webgl.register(Fill)
def fill(k: Fill) -> Value:
    value: Any = k.value
    return broadcast(scalar(value, k.dtype), k.shape)


@webgl.register(Range)
def arange(k: Range) -> Value:
    # An integer step may pass int32, and then wraps round just as the shader's product does.
    delta = int(k.delta) % 2**32 if in_integers(k.dtype) else k.delta
    return shader("arange", (k.count,), k.dtype, {}, start=number(k.start, k.dtype), delta=delta)
