import math

from texelflow.kernels.gather import GatherV2
from texelflow_webgl._values import Value, shader, webgl


@webgl.register(GatherV2)
def gather(k: GatherV2, x: Value, indices: Value) -> Value:
    axis, batch = k.axes(x.shape, indices.shape)
    return shader(
        "gather",
        *k.infer(x.spec, indices.spec),
        {"x": x, "indices": indices},
        outer=math.prod(x.shape[batch:axis]),
        count=x.shape[axis],
        picks=math.prod(indices.shape[batch:]),
        inner=math.prod(x.shape[axis + 1 : -1]),
        WHOLE_ROWS=axis < x.ndim - 1,
    )
