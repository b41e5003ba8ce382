import math

from texelflow.kernels.binary import Binary, Bitwise, Maximum, Minimum, Select
from texelflow_webgl._ir.values import Value, known_value, webgl
from texelflow_webgl._kernels.unary import clipped, has_function, lanewise, on_floats

webgl.register(Binary, Bitwise, Select, when=has_function)(lanewise)


@webgl.register(Maximum, Minimum, when=on_floats)
def bounded(k: Maximum | Minimum, x: Value, limit: Value) -> Value:
    bound = known_value(limit)
    if bound is None or math.isnan(bound) or limit.ndim > x.ndim:
        return lanewise(k, x, limit)
    return clipped(x, *((bound, math.inf) if isinstance(k, Maximum) else (-math.inf, bound)))
