import re

from texelflow.extend import Kernel, Spec, Trait
from texelflow.kernels.unary import Cast, RoundToHalf, Unary
from texelflow_shaders import defines
from texelflow_webgl._ir.values import Value, elementwise, scalar, webgl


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


@webgl.register(Cast)
def cast(k: Cast, x: Value) -> Value:
    return elementwise(f"to_{k.dtype}", x, dtype=k.dtype)
