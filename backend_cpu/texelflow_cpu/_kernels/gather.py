import math

import numpy as np

from texelflow.extend import Array, Spec
from texelflow.kernels.gather import GatherV2
from texelflow_cpu._table import cpu


@cpu.register(GatherV2)
def gather(k: GatherV2, x: Array, indices: Array) -> Array:
    axis, batch = k.axes(x.shape, indices.shape)
    shape, length = k.infer(Spec.exactly(x), Spec.exactly(indices)).shape, x.shape[axis]
    zero = b"" if x.dtype == object else 0
    if not length:
        return np.full(shape, zero, x.dtype)
    groups = math.prod(x.shape[:batch])
    table = x.reshape(groups, -1, length, math.prod(x.shape[axis + 1 :]))
    picks = indices.reshape(groups, -1)
    if groups == 1:
        y = table.take(picks[0], 2, mode="clip")
    else:
        y = table[np.arange(groups)[:, None], :, picks.clip(0, length - 1)].swapaxes(1, 2)
    if (outside := (picks < 0) | (picks >= length)).any():
        np.copyto(y, np.array(zero, x.dtype), where=outside[:, None, :, None])
    return np.reshape(y, shape)
