import math

from texelflow.kernels.pool import AvgPooling, MaxPooling, Pooling
from texelflow_webgl._ir.values import Value, webgl
from texelflow_webgl._kernels.reduce import MAX, SUM, longest_run, looped
from texelflow_webgl._kernels.window import geometry


@webgl.register(MaxPooling, AvgPooling)
def pool(k: Pooling, x: Value) -> Value:
    window, average = k.window(x.shape), isinstance(k, AvgPooling)
    return looped(
        "pool",
        k.infer(x.spec).shape,
        {"x": x},
        taps := math.prod(window.size),
        longest_run(taps),
        SUM if average else MAX,
        AVERAGE=average,
        **geometry(window),
    )
