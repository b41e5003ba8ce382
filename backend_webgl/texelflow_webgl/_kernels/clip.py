"""The commonest activations are all clips, so they share programs, and several in a row are one."""

import math

from texelflow.extend import Kernel, Spec
from texelflow.kernels.binary import Maximum, Minimum
from texelflow.kernels.unary import ClipByValue, Relu, Relu6
from texelflow_webgl._ir.values import Map, Value, elementwise, known_value, scalar, webgl
from texelflow_webgl._kernels.unary import lanewise

_CLIP = "op_clip_by_value"


def clipped(x: Value, low: float, high: float) -> Value:
    """Of floats, between bounds that are in order."""
    if isinstance(x, Map) and x.function == _CLIP:
        earlier = [bound for bound in map(known_value, x.operands[1:]) if bound is not None]
        if len(earlier) == 2 and earlier[0] <= earlier[1]:
            x, (low, high) = x.operands[0], [min(max(bound, low), high) for bound in earlier]
    return elementwise(_CLIP, x, scalar(low, x.dtype), scalar(high, x.dtype))


def _on_floats(k: Kernel, *inputs: Spec) -> bool:
    return all(x.kind == "float" for x in inputs)


@webgl.register(Relu, Relu6, when=_on_floats)
def relu(k: Relu | Relu6, x: Value) -> Value:
    return clipped(x, 0, 6 if isinstance(k, Relu6) else math.inf)


@webgl.register(ClipByValue, when=_on_floats)
def clip(k: ClipByValue, x: Value) -> Value:
    low, high = k.clip_value_min, k.clip_value_max
    return clipped(x, low, high) if low <= high else lanewise(k, x)


@webgl.register(Maximum, Minimum, when=_on_floats)
def bounded(k: Maximum | Minimum, x: Value, limit: Value) -> Value:
    bound = known_value(limit)
    if bound is None or math.isnan(bound) or limit.ndim > x.ndim:
        return lanewise(k, x, limit)
    return clipped(x, *((bound, math.inf) if isinstance(k, Maximum) else (-math.inf, bound)))
