from texelflow.kernels.custom import Elementwise
from texelflow_shaders import holds_loop, isolated, link
from texelflow_webgl._ir.values import Value, elementwise, scalar, webgl


@webgl.register(Elementwise, when=lambda k, *specs: bool(k.glsl))
def custom(k: Elementwise, *inputs: Value) -> Value:
    function, source = isolated(k.glsl)
    attributes = [scalar(value, "float32") for value in k.attributes.values()]
    loops, unbounded = holds_loop(link(source, function)), holds_loop(source)
    return elementwise(
        function, *inputs, *attributes, source=source, loops=loops, unbounded=unbounded
    )
