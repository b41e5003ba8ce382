import numpy as np

from texelflow.extend import Array
from texelflow.kernels.scan import Cumprod, Scan
from texelflow_cpu._kernels.reduce import LONGEST_RUN
from texelflow_cpu._table import cpu


@cpu.register(Scan)
def scan(k: Scan, x: Array) -> Array:
    product = isinstance(k, Cumprod)
    wide = x.dtype == np.float32 and (product or x.shape[k.axis] > LONGEST_RUN)
    y = np.empty(x.shape, np.float64 if wide else x.dtype)
    terms, totals = (np.moveaxis(a, k.axis, 0)[:: -1 if k.reverse else 1] for a in (x, y))
    if k.exclusive:
        totals[0] = k.identity
        terms, totals = terms[:-1], totals[1:]
    (np.multiply if product else np.add).accumulate(terms, 0, y.dtype, totals)
    return y
