from texelflow.kernels.random import RandomUniform
from texelflow_webgl._ir.values import Value, shader, webgl


@webgl.register(RandomUniform)
def uniform(k: RandomUniform, seed: Value) -> Value:
    fraction = k.dtype == "float32"
    return shader(
        "random_uniform", k.shape, k.dtype, {"seed": seed}, stream=k.stream, FRACTION=fraction
    )
