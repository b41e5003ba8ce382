import math

import numpy as np

from texelflow.extend import Array, Kernel, Spec
from texelflow.kernels.reduce import All, Any, ArgMax, ArgMin, Max, Min, Prod, Reduction, Sum
from texelflow_cpu._table import cpu
from texelflow_cpu._threads import blocks, in_parallel

_UFUNCS: dict[type[Kernel], np.ufunc] = {
    Sum: np.add,
    Prod: np.multiply,
    Max: np.maximum,
    Min: np.minimum,
    All: np.logical_and,
    Any: np.logical_or,
}
# numpy adds pairwise only along a contiguous axis. Elsewhere float32 drifts beyond this many terms,
# since equal ones, as in a flat part of an image, all round one way: by a ULP for every eight.
LONGEST_RUN = 64
# Along a contiguous axis, einsum has several sums going at once.
_LONGEST_CONTIGUOUS_RUN = 256
# What fetching a term from memory costs, beside adding one in the cache.
_OPERATIONS = 3


def _sum_in_runs(terms: Array, run: int) -> Array:
    """Along the middle one of three axes. Only the runs' sums pay for float64."""
    outer, length, inner = terms.shape
    whole = length - length % run
    if 1 < inner < _LONGEST_CONTIGUOUS_RUN:  # Runs that interleave make numpy's inner loop long.
        runs = terms[:, :whole].reshape(outer, run, whole // run, inner).sum(1)
    else:
        cut = terms[:, :whole].reshape(outer, whole // run, run, inner)
        runs = np.empty((outer, whole // run, inner), terms.dtype)
        pieces = list(blocks(*cut.shape[:2], run * inner))
        in_parallel(
            lambda at: np.einsum("abcd->abd", cut[at], out=runs[at]), pieces, _OPERATIONS * cut.size
        )
    return np.asarray(runs.sum(1, np.float64) + terms[:, whole:].sum(1, np.float64))


@cpu.register(*_UFUNCS)
def reduce(k: Reduction, x: Array) -> Array:
    axes = k.axes(x.ndim)
    contiguous = axes == (x.ndim - 1,) and x.strides[-1] == x.itemsize
    run = _LONGEST_CONTIGUOUS_RUN if contiguous else LONGEST_RUN
    long = x.size and math.prod(x.shape[axis] for axis in axes) > run * (4 if contiguous else 1)
    if isinstance(k, Sum) and not long and axes == (x.ndim - 1,):
        sums: Array = np.einsum("...i->...", x)  # Several times faster over rows this short.
        return sums[..., None] if k.keep_dims else sums
    drifts = long and isinstance(k, Sum) and x.dtype == np.float32
    if drifts and axes[-1] - axes[0] == len(axes) - 1:
        terms = x.reshape(math.prod(x.shape[: axes[0]]), -1, math.prod(x.shape[axes[-1] + 1 :]))
        return _sum_in_runs(terms, run).reshape(k.infer(Spec.exactly(x)).shape)
    dtype = np.float64 if drifts else x.dtype
    return np.asarray(_UFUNCS[type(k)].reduce(x, axes, dtype, keepdims=k.keep_dims))


@cpu.register(ArgMax)
def argmax(k: ArgMax, x: Array) -> Array:
    return np.asarray(x.argmax(k.axis))


@cpu.register(ArgMin)
def argmin(k: ArgMin, x: Array) -> Array:
    return np.asarray(x.argmin(k.axis))
