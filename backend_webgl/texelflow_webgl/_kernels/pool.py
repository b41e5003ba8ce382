import math

from texelflow.kernels.pool import AvgPooling, MaxPooling, Pooling
from texelflow_webgl._ir.values import Value, webgl
from texelflow_webgl._kernels.reduce import LONGEST_RUN, MAX, SUM, looped
from texelflow_webgl._kernels.window import geometry


@webgl.register(MaxPooling, AvgPooling)
def pool(k: Pooling, x: Value) -> Value:
    window, average = k.window(x.shape), isinstance(k, AvgPooling)
    cells = math.prod(window.size)
    taps = window.size[-1] if window.size[-1] in (2, 3) and cells <= LONGEST_RUN else 1
    return looped(
        "pool",
        k.infer(x.spec).shape,
        {"x": x},
        cells // taps,
        combiner=SUM if average else MAX,
        unrolled=taps > 1,
        TAPS=taps,
        AVERAGE=average,
        **geometry(window),
    )
