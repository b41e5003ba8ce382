import math

from texelflow.kernels.pool_backprop import AvgPoolingGrad, MaxPoolingGrad, MaxPoolWithArgmax
from texelflow.kernels.window import Window
from texelflow_webgl._ir.values import Value, shader, webgl
from texelflow_webgl._kernels.pool import pool
from texelflow_webgl._kernels.reduce import MAX_STEPS, MIN, SUM, looped
from texelflow_webgl._kernels.window import geometry
from texelflow_webgl._kernels.window_backprop import most_windows, reverse_geometry

# Runs short enough for the 8 ULP of a pool's gradient.
_SHARES = SUM._replace(longest=52)


def find_winners(x: Value, best: Value, window: Window, filter: Value | None = None) -> Value:
    """`best` holds the windows' highest scores. It is computed only for very long windows."""
    taps = math.prod(window.size)
    split = taps > MAX_STEPS
    return looped(
        "find_winners",
        best.shape,
        {"x": x} | ({"best": best} if split else {}) | ({} if filter is None else {"b": filter}),
        taps,
        MAX_STEPS,
        MIN,
        "int32",
        SCORE="ivec4" if x.integer else "vec4",
        SPLIT=split,
        FILTERED=filter is not None,
        **geometry(window),
    )


def shared_out(dy: Value, window: Window, winners: Value | None = None) -> Value:
    """Send each value of dy to the winner of its window, or else to all of its cells."""
    return looped(
        "pool_backprop",
        (dy.shape[0], *window.input, dy.shape[-1]),
        {"dy": dy} | ({} if winners is None else {"winners": winners}),
        math.prod(most_windows(window)),
        combiner=_SHARES,
        frugal=True,
        AVERAGE=winners is None,
        **reverse_geometry(window),
    )


@webgl.register(AvgPoolingGrad)
def avg_pool_grad(k: AvgPoolingGrad, dy: Value, x: Value) -> Value:
    return shared_out(dy, k.window(x.shape))


@webgl.register(MaxPoolingGrad)
def max_pool_grad(k: MaxPoolingGrad, dy: Value, x: Value, y: Value) -> Value:
    window = k.window(x.shape)
    return shared_out(dy, window, find_winners(x, pool(k.pooling, x), window))


@webgl.register(MaxPoolWithArgmax)
def max_pool_with_argmax(k: MaxPoolWithArgmax, x: Value) -> tuple[Value, Value]:
    window, y = k.window(x.shape), pool(k.pooling, x)
    cells = math.prod(window.input)
    return y, shader(
        "winner_positions",
        y.shape,
        "int32",
        {"winners": find_winners(x, y, window)},
        planes=y.shape[1],
        cells=cells,
        batch_step=cells * k.include_batch_in_index,
    )
