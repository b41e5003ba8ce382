"""Reads another library's array through DLPack, also as bfloat16, which numpy refuses."""

import ctypes
from typing import Any

import numpy as np

from texelflow._base.spec import Array

_UNSIGNED, _BFLOAT = 1, 4
#: Where a DLTensor has its type code and its bits: after its data, its device and its rank.
_TYPE_OFFSET = ctypes.sizeof(ctypes.c_void_p) + 12
#: By a capsule's name, what precedes its DLTensor: a version, two pointers and flags.
_HEADERS = {b"dltensor": 0, b"dltensor_versioned": 16 + 2 * ctypes.sizeof(ctypes.c_void_p)}

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def element_type(capsule: Any) -> "ctypes.Array[ctypes.c_uint8]":
    """The type code and the bits in a capsule, which can be changed in place."""
    name = _name_of(capsule)
    address = _pointer_in(capsule, name) + _HEADERS[name] + _TYPE_OFFSET
    return (ctypes.c_uint8 * 2).from_address(address)


class _Bits:
    """Offers bfloat16 as uint16, and anything else as it is."""

    def __init__(self, source: Any) -> None:
        self._source, self.were_floats = source, False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._source.__dlpack__(**options)
        if tuple(element := element_type(capsule)) == (_BFLOAT, 16):
            element[0], self.were_floats = _UNSIGNED, True
        return capsule


def from_dlpack(source: Any) -> Array:
    """bfloat16 is widened to float32, of which it is the upper half."""
    array = np.from_dlpack(bits := _Bits(source))
    return np.asarray(array.astype(np.uint32) << 16).view(np.float32) if bits.were_floats else array
