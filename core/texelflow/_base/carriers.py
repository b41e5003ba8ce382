"""How a backend holds a dtype that it lacks: in a *carrier* of int32 or float32.

Short integers and float16 keep their values, and uint32 its bits. A 64-bit integer is its low and
its high half, along a new first axis.
"""

import numpy as np

from texelflow._base.dtypes import DTYPES, NUMPY_DTYPES, DType
from texelflow._base.kernel import Kernel
from texelflow._base.spec import Array, Shape, Spec


def is_long(dtype: DType) -> bool:
    return DTYPES[dtype][:2] == ("integer", 64)


def carrier_spec(spec: Spec) -> Spec:
    return Spec((2,) * is_long(spec.dtype) + spec.shape, DTYPES[spec.dtype].narrowed)


def to_carrier(array: Array) -> Array:
    spec = Spec.exactly(array)
    parts = np.stack([array, array >> 32]) if is_long(spec.dtype) else array
    carrier: Array = parts.astype(NUMPY_DTYPES[carrier_spec(spec).dtype])
    carrier.flags.writeable = False
    return carrier


def from_carrier(carrier: Array, dtype: DType) -> Array:
    if is_long(dtype):
        low, high = carrier.astype(np.int64)
        carrier = np.asarray(high << 32 | low & 0xFFFFFFFF)
    return carrier.astype(NUMPY_DTYPES[dtype])


class Relabel(Kernel, abstract=True):
    """A tensor as its carrier, or the reverse. Its data stays as it is, so no backend sees this."""

    shape: Shape
    dtype: DType

    def infer(self, x: Spec) -> Spec:
        return Spec(self.shape, self.dtype)
