"""Where the numpy kernels register, and how they are called."""

import functools
import inspect
from collections.abc import Callable, Sequence

import numpy as np

from texelflow.extend import NUMPY_DTYPES, Array, Call, Kernel, KernelTable

cpu = KernelTable()

# NaN and infinities are results here, as they are on a GPU.
quietly = np.errstate(all="ignore")
# numpy copies broadcast rows shorter than its buffer, which for long ones costs ten times the
# arithmetic. Leaving `quietly` restores the caller's size.
BUFFER = 256


@functools.cache
def takes_out(function: Callable[..., Array]) -> bool:
    """Whether it can be pointed at an array for its result, which may be one of its inputs."""
    return isinstance(function, np.ufunc) or "out" in inspect.signature(function).parameters


#: Does for a kernel and its inputs' shapes all that needs no values, and gives the rest.
Planner = Callable[..., Callable[..., Array]]
#: Hears how many elements at the start of a result are final, while they are still in the cache.
#: A planner's function may take one as `progress`.
Progress = Callable[[Array, int], None]
_PLANNERS: dict[Callable[..., Array], Planner] = {}


def planned(*kernels: type[Kernel]) -> Callable[[Planner], Planner]:
    """Like `cpu.register`, for a planner."""

    def register(planner: Planner) -> Planner:
        cached = functools.lru_cache(maxsize=256)(planner)

        @cpu.register(*kernels)
        @functools.wraps(planner)
        def run(k: Kernel, *inputs: Array) -> Array:
            return cached(k, *[x.shape for x in inputs])(*inputs)

        _PLANNERS[run] = cached
        return planner

    return register


def bound(call: Call) -> Callable[..., Array]:
    """Its function of the inputs alone, for many calls."""
    if planner := _PLANNERS.get(call.function):
        return planner(call.kernel, *[x.shape for x in call.inputs])
    return functools.partial(call.function, call.kernel)


def reports_progress(call: Call) -> bool:
    return call.function in _PLANNERS and "progress" in inspect.signature(bound(call)).parameters


def run_call(call: Call, inputs: Sequence[Array]) -> Sequence[Array]:
    result = call.function(call.kernel, *inputs)
    if not call.kernel.several_outputs:
        return (np.asarray(result, NUMPY_DTYPES[call.outputs[0].dtype]),)
    pairs = zip(result, call.outputs, strict=True)
    return [np.asarray(array, NUMPY_DTYPES[spec.dtype]) for array, spec in pairs]
