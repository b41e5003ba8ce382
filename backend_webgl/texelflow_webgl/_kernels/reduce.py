import itertools
import math
from typing import Any, NamedTuple

from texelflow.extend import DType, Kernel, Shape
from texelflow.kernels.reduce import All, Max, Mean, Min, Prod, Reduction, Sum
from texelflow.kernels.reduce import Any as AnyTrue
from texelflow_webgl._ir.layout import Layout, ceil_div, three_axes
from texelflow_webgl._ir.target import TARGET, lanes, texel_count
from texelflow_webgl._ir.values import Value, elementwise, number, reshape, scalar, shader, webgl

# Well inside llvmpipe's budget of 65,535 iterations, which neighbouring fragments share.
MAX_STEPS = 4096
# Short runs keep rounding errors small: equal terms all round one way, by a ULP for every eight.
LONGEST_RUN = 128
# The most for all parts of a frugal loop.
_MOST_PARTIAL_TEXELS = 2**23
# An estimate for a GPU: this many steps take no longer than to start and wait for one more pass.
_WORTH_NO_PASS = 48


class Combiner(NamedTuple):
    function: str
    identity: float
    #: The most steps in each pass.
    longest: int = LONGEST_RUN

    def over(self, steps: int) -> "Combiner":
        """For this many in all. Each pass rounds, so the more passes, the shorter their runs."""
        halvings = (steps > self.longest) + (steps > (self.longest // 2) ** 2)
        return self._replace(longest=self.longest >> halvings)


SUM, MAX = Combiner("op_add", 0), Combiner("op_maximum", -math.inf)
MIN = Combiner("op_minimum", math.inf)
_COMBINERS: dict[type[Kernel], Combiner] = {
    Sum: SUM,
    Mean: SUM,
    Prod: Combiner("op_multiply", 1),
    Max: MAX,
    Min: MIN,
    All: Combiner("op_logical_and", 1),
    AnyTrue: Combiner("op_logical_or", 0),
}


def _texels(shape: Shape) -> int:
    return Layout(*three_axes(shape), lanes()).positions


def part_length(steps: int, invocations: int, longest: int, heavy: bool) -> int:
    """The steps in each part of a loop, so that the parts together fill the device.

    Parts cost a further pass, which only a long loop repays where the device is soon full.
    """
    if steps <= min(_WORTH_NO_PASS, longest):
        return max(steps, 1)
    threads = TARGET.get().threads
    shortest = max(4, 2**18 // threads) * (1 if heavy else 4)
    return min(longest, max(shortest, ceil_div(steps, max(1, threads // max(1, invocations)))))


def looped(
    function: str,
    shape: Shape,
    inputs: dict[str, Value],
    steps: int,
    steps_per_part: int | None = None,
    combiner: Combiner = SUM,
    dtype: DType | None = None,
    unrolled: bool = False,
    frugal: bool = False,
    **arguments: Any,
) -> Value:
    """A `shader` with a loop of any length, whose function starts with `take_part(at, parts)`.

    The loop is cut into parts whose results are combined afterwards: llvmpipe silently stops a
    shader after 65,535 iterations, and a GPU's watchdog ends one that runs for long. The result has
    the first input's dtype by default, and the function may use COMBINE and `identity`. One that is
    `unrolled` is worth a program of its own for a single part.

    Parts are the combiner's runs by default. Where each is as large as an input, the loop is
    `frugal`: it takes fewer and longer parts rather than much memory.
    """
    dtype = dtype or next(iter(inputs.values())).dtype
    if steps_per_part is None:
        combiner = combiner.over(steps)
    count = max(1, ceil_div(steps, steps_per_part or combiner.longest))
    if frugal:
        room = min(_MOST_PARTIAL_TEXELS, TARGET.get().max_side ** 2 // 2)
        fitting = room // max(1, _texels(shape))
        count = max(1, ceil_div(steps, MAX_STEPS), min(count, fitting))
    partial = shader(
        function,
        shape if count == 1 else (count, *(1, 1)[len(shape) :], *shape),
        dtype,
        inputs,
        steps=ceil_div(steps, count),
        parts=(three_axes(shape)[0], ceil_div(steps, count), steps),
        identity=number(combiner.identity, dtype),
        IN_PARTS=count > 1 or not unrolled,
        COMBINE=combiner.function,
        **arguments,
    )
    return partial if count == 1 else reshape(reduced(partial, (0,), combiner), shape)


def _reduced_run(x: Value, axes: list[int], combiner: Combiner) -> Value:
    """Reduce the columns, the rows, or neighbouring axes of the planes."""
    shape = tuple(1 if axis in axes else length for axis, length in enumerate(x.shape))
    steps, inner, skipped = math.prod(x.shape[axis] for axis in axes), 1, 0
    if axes == [x.ndim - 1]:
        steps, direction = texel_count(steps), (0, 0, 1)
    elif axes == [x.ndim - 2]:
        direction = (0, 1, 0)
    else:
        inner = math.prod(x.shape[axes[-1] + 1 : -2])
        direction, skipped = (inner, 0, 0), (steps - 1) * inner
    arguments: dict[str, Any] = {"direction": direction, "inner": inner, "skipped": skipped}
    return looped(
        "reduce",
        shape,
        {"x": x},
        steps,
        part_length(steps, _texels(shape), combiner.longest, heavy=False),
        combiner,
        fetches=1,
        ACROSS_LANES=direction[2],
        **arguments,
    )


def reduced(x: Value, axes: Shape, combiner: Combiner) -> Value:
    """`x` with these axes at length 1. The columns go last, since one column wastes three lanes."""
    runs = itertools.groupby(range(x.ndim), lambda axis: (axis in axes, max(axis, x.ndim - 3)))
    for (chosen, _), group in runs:
        run = list(group)
        if chosen and any(x.shape[axis] != 1 for axis in run):
            x = _reduced_run(x, run, combiner)
    return x


@webgl.register(*_COMBINERS)
def reduce(k: Reduction, x: Value) -> Value:
    axes, combiner = k.axes(x.ndim), _COMBINERS[type(k)]
    if combiner is SUM and not x.integer:
        steps = (texel_count(x.shape[i]) if i == x.ndim - 1 else x.shape[i] for i in axes)
        combiner = SUM.over(math.prod(steps))
    y = reduced(x, axes, combiner)
    if isinstance(k, Mean):
        y = elementwise("op_real_div", y, scalar(math.prod(x.shape[i] for i in axes), "float32"))
    return reshape(y, k.infer(x.spec).shape)
