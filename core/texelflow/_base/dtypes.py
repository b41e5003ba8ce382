"""The table of dtypes, how they promote, and which one a user's request gives."""

import contextlib
import functools
import warnings
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
import numpy.typing as npt

from texelflow._base.frames import callers_level
from texelflow._base.interrupts import Switch

DType: TypeAlias = Literal[
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "float32",
    "float64",
    "complex64",
    "complex128",
    "string",
]
Kind: TypeAlias = Literal["bool", "integer", "float", "complex", "string"]


class DTypeInfo(NamedTuple):
    kind: Kind
    bits: int
    #: The least and the largest finite value, of each part for a complex dtype.
    min: Any
    max: Any
    #: What it is narrowed to outside `all_dtypes`.
    narrowed: DType

    @property
    def signed(self) -> bool:
        return bool(self.min < 0)


_KINDS: dict[str, tuple[Kind, DType]] = {
    "b": ("bool", "bool"),
    **dict.fromkeys("iu", ("integer", "int32")),
    "f": ("float", "float32"),
    "c": ("complex", "complex64"),
    **dict.fromkeys("SUTO", ("string", "string")),
}
_ORDER: tuple[Kind, ...] = ("bool", "integer", "float", "complex")


def _info(dtype: np.dtype[Any]) -> DTypeInfo:
    kind, narrowed = _KINDS[dtype.kind]
    limits: tuple[Any, Any] = (0, 1)
    if kind == "integer":
        limits = np.iinfo(dtype).min, np.iinfo(dtype).max
    elif kind in ("float", "complex"):
        limits = float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    return DTypeInfo(kind, dtype.itemsize * 8, *limits, narrowed)


NUMPY_DTYPES: dict[DType, np.dtype[Any]] = {
    name: np.dtype(object if name == "string" else name) for name in get_args(DType)
}
DTYPES = {name: _info(dtype) for name, dtype in NUMPY_DTYPES.items()}


def _of_kinds(*kinds: Kind) -> tuple[DType, ...]:
    """The default of each kind comes first, as messages name it."""
    names = [name for name, info in DTYPES.items() if info.kind in kinds]
    return tuple(sorted(names, key=lambda name: name != DTYPES[name].narrowed))


INTEGERS, FLOATS, COMPLEXES = _of_kinds("integer"), _of_kinds("float"), _of_kinds("complex")
REAL, INEXACT = _of_kinds("integer", "float"), _of_kinds("float", "complex")
NUMERIC = _of_kinds("integer", "float", "complex")
#: The floats, and the integers that int32 holds.
FLOATS_AND_SHORT = tuple(name for name in REAL if name in FLOATS or DTYPES[name].max < 2**31)
#: What every backend has. Strings stay on the host.
BASIC = frozenset(info.narrowed for info in DTYPES.values())
#: Core cannot build these from the basic ones.
DOUBLES = frozenset({"float64", "complex128"})

_BY_LAYOUT = {(dtype.kind, dtype.itemsize): name for name, dtype in NUMPY_DTYPES.items()}
_MARK = {"texelflow": "kept"}
#: As tensors give them. The mark lets `dtype=x.dtype` keep what a name would have narrowed.
KEPT_DTYPES = {
    name: dtype if name in BASIC else np.dtype(dtype, metadata=_MARK)
    for name, dtype in NUMPY_DTYPES.items()
}

ALL_DTYPES: ContextVar[bool] = ContextVar("texelflow dtypes", default=False)
_UNCHANGED = contextlib.nullcontext()
_warned_of: set[DType] = set()


def all_dtypes() -> contextlib.AbstractContextManager[None]:
    """Within a `with` block, arrays and named dtypes are kept as they are, and not narrowed.

    Python's own numbers still give int32 and float32, but for an integer that needs 64 bits.
    """
    return Switch(ALL_DTYPES, lambda _: True)


def narrowing() -> contextlib.AbstractContextManager[None]:
    """For rules, whose arrays of constants mean the same within `all_dtypes` as outside."""
    return Switch(ALL_DTYPES, lambda _: False) if ALL_DTYPES.get() else _UNCHANGED


def exact_dtype(dtype: np.dtype[Any]) -> DType:
    """The dtype that holds such an array as it is. bfloat16 is widened."""
    if name := _BY_LAYOUT.get((dtype.kind, dtype.itemsize)):
        return name
    if dtype.name == "bfloat16":
        return "float32"
    if dtype.kind not in _KINDS:
        raise TypeError(f"tensors cannot hold {dtype}; use {', '.join(DTYPES)}")
    return _KINDS[dtype.kind][1]


def dtype_for(array: np.dtype[Any]) -> DType:
    """The dtype that a user's array gets at present."""
    name = exact_dtype(array)
    return name if ALL_DTYPES.get() else DTYPES[name].narrowed


def is_kept(dtype: np.dtype[Any]) -> bool:
    """Whether it escapes narrowing at present."""
    return ALL_DTYPES.get() or dtype.metadata == _MARK


def as_dtype(dtype: npt.DTypeLike) -> DType:
    """The dtype that a `dtype=` argument gives at present."""
    if isinstance(dtype, str) and dtype in BASIC:
        return dtype
    given = np.dtype(dtype)
    name = exact_dtype(given)
    narrowed = DTYPES[name].narrowed
    if dtype is None or (isinstance(dtype, type) and dtype in (int, float, complex)):
        return narrowed
    if is_kept(given):
        return name
    if DTYPES[name].bits > DTYPES[narrowed].bits and name not in _warned_of:
        warnings.warn(
            f"{name} is narrowed to {narrowed}; to get it, ask within `with tx.all_dtypes():`",
            stacklevel=callers_level(),
        )
        _warned_of.add(name)
    return narrowed


def promote(*dtypes: DType) -> DType:
    """The dtype of a result. Within a kind it is NumPy's; an integer does not widen a float."""
    if not dtypes:
        raise ValueError("at least one tensor is needed")
    return dtypes[0] if len(distinct := frozenset(dtypes)) == 1 else _promoted(distinct)


@functools.cache
def _promoted(dtypes: frozenset[DType]) -> DType:
    if "string" in dtypes:
        raise TypeError("strings cannot be combined with numbers")
    deciding = [name for name in dtypes if name in INEXACT] or list(dtypes)
    result = exact_dtype(np.result_type(*deciding))
    if result in FLOATS and dtypes.isdisjoint(INEXACT):
        raise TypeError(f"no integer dtype holds {' and '.join(sorted(dtypes))}; use astype")
    return result


def at_least(dtype: DType, floor: DType) -> DType:
    """`dtype` if its kind is that of `floor` or a later one, and else the two promoted."""
    kinds = DTYPES[dtype].kind, DTYPES[floor].kind
    later = "string" in kinds or _ORDER.index(kinds[0]) >= _ORDER.index(kinds[1])
    return dtype if later else promote(dtype, floor)


def working_float(dtype: DType) -> np.dtype[Any]:
    """What layers, losses and optimizers compute in: float32, unless they are given float64."""
    return KEPT_DTYPES[dtype if dtype in FLOATS and dtype in DOUBLES else "float32"]


def real_part(dtype: DType) -> DType:
    return exact_dtype(np.finfo(dtype).dtype) if dtype in COMPLEXES else dtype


def summed(dtype: DType) -> DType:
    """The dtype of a sum or a product, in which short integers do not wrap round so soon."""
    info = DTYPES[dtype]
    if info.kind != "integer" or info.bits >= 32:
        return dtype
    return "int32" if info.signed else "uint32"
