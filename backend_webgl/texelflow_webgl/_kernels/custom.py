import re

from texelflow.kernels.custom import Elementwise
from texelflow_shaders import isolated
from texelflow_webgl._ir.values import Map, Value, scalar, webgl


@webgl.register(Elementwise, when=lambda k, *specs: bool(k.glsl))
def elementwise(k: Elementwise, *inputs: Value) -> Value:
    function, source = isolated(k.glsl)
    operands = (*inputs, *(scalar(value, "float32") for value in k.attributes.values()))
    loops = bool(re.search(r"\b(for|while)\s*\(", source))
    return Map(*k.infer(*(x.spec for x in inputs)), function, operands, source, loops)
