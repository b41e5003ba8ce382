import math

from texelflow.kernels.morphology import (
    Dilation2D,
    Dilation2DBackpropFilter,
    Dilation2DBackpropInput,
    Morphology,
)
from texelflow_webgl._ir.values import Value, webgl
from texelflow_webgl._kernels.pool_backprop import find_winners, shared_out
from texelflow_webgl._kernels.reduce import MAX, MAX_STEPS, looped
from texelflow_webgl._kernels.window import geometry, in_3d
from texelflow_webgl._kernels.window_backprop import is_reversible


@webgl.register(Dilation2D)
def dilation(k: Morphology, x: Value, filter: Value) -> Value:
    window, shape = k.window(x.shape, filter.shape), k.dilated(x.spec, filter.spec).shape
    inputs, taps = {"x": x, "b": filter}, math.prod(window.size)
    return looped("dilate", shape, inputs, taps, MAX_STEPS, MAX, **geometry(window))


def _winners(k: Morphology, x: Value, filter: Value) -> Value:
    return find_winners(x, dilation(k, x, filter), k.window(x.shape, filter.shape), filter)


@webgl.register(
    Dilation2DBackpropInput,
    when=lambda k, x, filter, dy: is_reversible(k.window(x.shape, filter.shape)),
)
def backprop_input(k: Dilation2DBackpropInput, x: Value, filter: Value, dy: Value) -> Value:
    return shared_out(dy, k.window(x.shape, filter.shape), _winners(k, x, filter))


@webgl.register(Dilation2DBackpropFilter)
def backprop_filter(k: Dilation2DBackpropFilter, x: Value, filter: Value, dy: Value) -> Value:
    window = k.window(x.shape, filter.shape)
    bases = (x.shape[0], *in_3d(window.output))
    return looped(
        "dilation_backprop_filter",
        filter.shape,
        {"dy": dy, "winners": _winners(k, x, filter)},
        math.prod(bases),
        frugal=True,
        bases=bases,
        **geometry(window),
    )
