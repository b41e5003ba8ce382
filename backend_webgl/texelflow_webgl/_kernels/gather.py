import math

from texelflow.kernels.gather import GatherNd, GatherV2
from texelflow_webgl._ir.values import Value, reshape, shader, webgl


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


@webgl.register(GatherNd, when=lambda k, params, indices: indices.shape[-1] > 0)
def gather_nd(k: GatherNd, params: Value, indices: Value) -> Value:
    *outer, depth = indices.shape
    lengths = list(params.shape[:depth])
    positions = shader(
        "flat_position", outer, "int32", {"indices": indices}, lengths=lengths, DEPTH=depth
    )
    slices = reshape(params, (math.prod(lengths), *params.shape[depth:]))
    return gather(GatherV2(), slices, positions)
