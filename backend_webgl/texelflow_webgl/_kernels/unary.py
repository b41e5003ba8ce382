import math
import re

from texelflow.extend import Kernel, Spec, Trait
from texelflow.kernels.unary import Cast, ClipByValue, Relu, Relu6, RoundToHalf, Unary
from texelflow_shaders import defines
from texelflow_webgl._ir.values import Map, Value, elementwise, known_value, scalar, webgl

_CLIP = "op_clip_by_value"


def _function_name(k: Kernel) -> str:
    return "op" + re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), k.name)


def has_function(k: Kernel, *specs: Spec) -> bool:
    return defines(_function_name(k))


@webgl.register(Unary, RoundToHalf, when=has_function)
def lanewise(k: Kernel, *inputs: Value) -> Value:
    """Any elementwise kernel: the library's op_NAME, of the inputs and then the attributes."""
    attributes = [scalar(value, inputs[0].dtype) for value in k.attributes.values()]
    result = k.infer(*(x.spec for x in inputs))
    assert isinstance(result, Spec)
    looping = Trait.LOOPS_ON_FLOATS if result.kind == "float" else Trait.LOOPS_ON_INTEGERS
    return elementwise(
        _function_name(k), *inputs, *attributes, dtype=result.dtype, loops=looping in k.traits
    )


def clipped(x: Value, low: float, high: float) -> Value:
    """Of floats, between bounds that are in order.

    The commonest activations are all clips, so they share programs, and several in a row are one.
    """
    if isinstance(x, Map) and x.function == _CLIP:
        earlier = [bound for bound in map(known_value, x.operands[1:]) if bound is not None]
        if len(earlier) == 2 and earlier[0] <= earlier[1]:
            x, (low, high) = x.operands[0], [min(max(bound, low), high) for bound in earlier]
    return elementwise(_CLIP, x, scalar(low, x.dtype), scalar(high, x.dtype))


def on_floats(k: Kernel, *inputs: Spec) -> bool:
    return all(x.kind == "float" for x in inputs)


@webgl.register(Relu, Relu6, when=on_floats)
def relu(k: Relu | Relu6, x: Value) -> Value:
    return clipped(x, 0, 6 if isinstance(k, Relu6) else math.inf)


@webgl.register(ClipByValue, when=on_floats)
def clip(k: ClipByValue, x: Value) -> Value:
    low, high = k.clip_value_min, k.clip_value_max
    return clipped(x, low, high) if low <= high else lanewise(k, x)


@webgl.register(Cast)
def cast(k: Cast, x: Value) -> Value:
    return elementwise(f"to_{k.dtype}", x, dtype=k.dtype)
