from texelflow.kernels.random import RandomUniform
from texelflow_webgl._ir.layout import in_integers
from texelflow_webgl._ir.values import Value, shader, webgl


@webgl.register(RandomUniform)
def uniform(k: RandomUniform, seed: Value) -> Value:
    fraction = not in_integers(k.dtype)
    return shader(
        "random_uniform", k.shape, k.dtype, {"seed": seed}, stream=k.stream, FRACTION=fraction
    )
