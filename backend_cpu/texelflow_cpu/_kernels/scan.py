import numpy as np

from texelflow.extend import Array
from texelflow.kernels.scan import Cumprod, Scan
from texelflow_cpu._kernels.reduce import LONGEST_RUN
from texelflow_cpu._table import cpu

_BLOCK, _RUN = 1 << 16, 16
_FEWEST = 1 << 14
_TRIANGLE = np.triu(np.ones((_RUN, _RUN)))


def _by_products(rows: Array) -> Array | None:
    """Running sums of short runs at once, each after the total of those before it.

    None unless all is finite, since the triangle's zeros would spread a NaN backwards.
    """
    (count, length), y = rows.shape, np.empty_like(rows)
    step, runs = max(1, _BLOCK // length), -(-length // _RUN)
    for first in range(0, count, step):
        block = rows[first : first + step]
        terms = np.zeros((len(block), runs * _RUN))
        terms[:, :length] = block
        short = terms.reshape(-1, _RUN)
        totals = (short @ _TRIANGLE[0]).reshape(-1, runs).cumsum(1)
        if not np.isfinite(totals[:, -1]).all():
            return None
        terms[:, _RUN::_RUN] += totals[:, :-1]
        y[first : first + step] = (short @ _TRIANGLE).reshape(terms.shape)[:, :length]
    return y


@cpu.register(Scan)
def scan(k: Scan, x: Array) -> Array:
    product = isinstance(k, Cumprod)
    wide = x.dtype == np.float32 and (product or x.shape[k.axis] > LONGEST_RUN)
    plain = wide and not (product or k.exclusive or k.reverse) and k.axis % x.ndim == x.ndim - 1
    if plain and x.size >= _FEWEST and (y := _by_products(x.reshape(-1, x.shape[-1]))) is not None:
        return y.reshape(x.shape)
    y = np.empty(x.shape, np.float64 if wide else x.dtype)
    terms, totals = (np.moveaxis(a, k.axis, 0)[:: -1 if k.reverse else 1] for a in (x, y))
    if k.exclusive:
        totals[0] = k.identity
        terms, totals = terms[:-1], totals[1:]
    (np.multiply if product else np.add).accumulate(terms, 0, y.dtype, totals)
    return y
