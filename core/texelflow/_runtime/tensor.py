"""The immutable tensor, and the places where its values may live."""

import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NewType, TypeAlias

import numpy as np
import numpy.typing as npt

from texelflow._base.arrays import frozen_copy, own_dtype
from texelflow._base.carriers import carrier_spec, from_carrier, to_carrier
from texelflow._base.dtypes import (
    ALL_DTYPES,
    BASIC,
    DOUBLES,
    DTYPES,
    INTEGERS,
    KEPT_DTYPES,
    DType,
    as_dtype,
    at_least,
    dtype_for,
    exact_dtype,
)
from texelflow._base.quantized import Quantization
from texelflow._base.spec import Array, Spec
from texelflow._runtime.backend import Backend
from texelflow._runtime.operators import OPS, Operand

if TYPE_CHECKING:
    #: A tensor, a variable, or whatever `tensor` makes one from.
    TensorLike: TypeAlias = Operand | npt.ArrayLike
else:  # `help` would spell the union out, at a thousand characters for each argument.
    TensorLike = NewType("TensorLike", object)
    TensorLike.__module__ = "texelflow"

_serials = itertools.count()
_PYTHON_DTYPES: dict[type, DType] = {bool: "bool", int: "int32", float: "float32"}


class TracingError(RuntimeError):
    """A function under `jit` needs values, which do not exist while it is traced."""


class SmallCopies(dict[Backend[Any], Any]):
    """Marks a tensor, and its aliases, as one that backends are to store in few bits."""

    def __init__(self, quantization: Quantization | None = None) -> None:
        self.quantization = quantization


class Tensor(Operand):
    """An immutable array whose values live on the host or on a backend. See `tx.tensor`."""

    __slots__ = ("__weakref__", "_copies", "_host", "_mask", "_serial", "_traced")

    def __init__(
        self,
        spec: Spec,
        host: Array | None = None,
        copies: dict[Backend[Any], Any] | None = None,
        traced: tuple[object, int] | None = None,
    ) -> None:
        if type(spec) is not Spec:
            raise TypeError(
                "make a tensor with tx.tensor(values); the class has no public constructor"
            )
        self.spec = spec
        # Set only where the values came from the host, which is what lets indices be checked.
        self._host = host
        self._copies = {} if copies is None else copies
        # The trace and the slot in it that this tensor stands in for.
        self._traced = traced
        # Unlike id(), never reused, so a tape can name a tensor without keeping it alive.
        self._serial = next(_serials)
        # Which steps of a layer's output are real, as opposed to padding.
        self._mask: Tensor | None = None

    def numpy(self) -> Array:
        """The values, as a new array."""
        if self._host is not None:
            return self._host.copy()
        if self._traced is not None:
            raise TracingError(
                f"cannot read a {self.spec} that stands in for a value under jit; return it from "
                "the function, alone or in a tuple, list or dict, or use tx.where in place of `if`"
            )
        backend, data = next(iter(self._copies.copy().items()))
        return _arrived(backend.download(data, stored_spec(self.spec, backend)), self, backend)

    def _current(self) -> "Tensor":
        return self

    def _read(self) -> Array:
        """The values as a read-only array, copied only if need be."""
        if self._host is not None:
            return self._host
        array = np.asarray(self.numpy(), order="C")
        array.flags.writeable = False
        return array

    def _data_on(self, backend: Backend[Any]) -> Any:
        data = self._copies.get(backend)
        if data is None:
            is_carried = stored_spec(self.spec, backend) is not self.spec
            array = to_carrier(self._read()) if is_carried else self._read()
            if type(self._copies) is not SmallCopies:
                data = backend.upload(array)
            elif self._copies.quantization:
                data = backend.upload_quantized(array, self._copies.quantization)
            else:
                data = backend.upload_small(array)
            self._copies[backend] = data
        return data

    def _alias(self, mask: "Tensor | None" = None) -> "Tensor":
        """The same values under an identity that no tape knows, with this mask or none."""
        alias = Tensor(self.spec, self._host, self._copies, self._traced)
        alias._mask = mask
        return alias

    # Immutable, and a copy would be cut off from its gradient.
    def __copy__(self) -> "Tensor":
        return self

    def __deepcopy__(self, memo: object) -> "Tensor":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        slots: dict[str, Any] = {} if self._mask is None else {"_mask": self._mask}
        if type(self._copies) is SmallCopies:
            slots["_copies"] = SmallCopies(self._copies.quantization)
        return (
            tensor if self.spec.dtype in BASIC else from_host,
            (self.numpy(), self.spec.dtype),
            (None, slots) if slots else None,
        )

    def __repr__(self) -> str:
        if self._traced is not None:
            return f"Tensor(<traced>, {self.spec})"
        values = np.array2string(self._read(), separator=", ", prefix="Tensor(")
        return f"Tensor({values}, {self.spec})"


def stored_spec(spec: Spec, backend: Backend[Any]) -> Spec:
    """What a backend holds for a tensor: the same, or its carrier."""
    if spec.dtype in BASIC or spec.dtype in backend.dtypes:
        return spec
    if spec.dtype in DOUBLES:
        raise TypeError(
            f"backend {backend.name!r} has no {spec.dtype}; use the backend 'cpu', or convert with "
            f"astype({DTYPES[spec.dtype].narrowed!r})"
        )
    return carrier_spec(spec)


def _arrived(array: Array, x: Tensor, backend: Backend[Any]) -> Array:
    return array if stored_spec(x.spec, backend) is x.spec else from_carrier(array, x.spec.dtype)


def read_together(tensors: Sequence[Tensor]) -> list[Array]:
    """`numpy` for each, with one request to a backend that holds several."""
    arrays: dict[int, Array] = {}
    held: dict[Backend[Any], dict[int, Any]] = {}
    for i, x in enumerate(tensors):
        if x._host is None and x._traced is None:
            backend, data = next(iter(x._copies.copy().items()))
            held.setdefault(backend, {})[i] = data
    for backend, group in held.items():
        specs = [stored_spec(tensors[i].spec, backend) for i in group]
        for i, array in zip(group, backend.download_all(list(group.values()), specs), strict=True):
            arrays[i] = _arrived(array, tensors[i], backend)
    return [arrays[i] if i in arrays else x.numpy() for i, x in enumerate(tensors)]


def from_host(value: Any, dtype: DType | None = None) -> Tensor:
    array = frozen_copy(value, dtype)
    return Tensor(Spec.exactly(array), array)


@functools.lru_cache(maxsize=256, typed=True)
def shared_scalar(value: float, text: str, dtype: DType | None) -> Tensor:
    """Shared, so that a constant in a loop is uploaded once. `text` tells -0.0 from 0.0."""
    return from_host(value, dtype)


def as_tensor(value: TensorLike, dtype: DType | None = None) -> Tensor:
    """`value` as a tensor. `dtype` applies only to values that are not tensors yet."""
    if type(value) is Tensor:
        return value
    if isinstance(value, Operand):
        return value._current()
    if dtype is None and ALL_DTYPES.get() and not holds_tensors(value):
        dtype = own_dtype(value)
    if isinstance(value, int | float):
        return shared_scalar(value, repr(value), dtype)._alias()
    if holds_tensors(value):
        return OPS["stack"](value)
    return from_host(value, dtype)


def host_dtype(value: Any, beside: DType) -> DType:
    """The dtype that a value counts as beside a tensor's.

    Python's numbers take that of the tensor if its kind holds them, and so does an array that fits.
    """
    if isinstance(value, Operand):
        return value.spec.dtype
    if holds_tensors(value):
        return as_tensor(value).spec.dtype
    if isinstance(value, np.ndarray | np.generic):
        own = exact_dtype(value.dtype)
        fits = own == beside or (
            own in INTEGERS and beside in INTEGERS and np.can_cast(own, beside)
        )
        return beside if fits else dtype_for(value.dtype)
    own = _PYTHON_DTYPES.get(type(value)) or DTYPES[own_dtype(value)].narrowed
    return own if "string" in (own, beside) else at_least(beside, own)


def holds_tensors(value: object) -> bool:
    """Whether this is a list with tensors in it, which numpy would cut off from their gradients."""
    if not isinstance(value, list | tuple):
        return False
    kinds = set(map(type, value))
    if any(issubclass(kind, Operand) for kind in kinds):
        return True
    return bool(kinds & {list, tuple}) and any(map(holds_tensors, value))


def tensor(value: TensorLike, dtype: npt.DTypeLike | None = None) -> Tensor:
    """Make a tensor from a copy of an array, a nested list or a scalar.

    Outside `all_dtypes`, dtypes are narrowed to bool, int32, float32, complex64 or string (bytes),
    but for that of a tensor. An integer that does not fit raises ValueError.
    """
    if dtype is None:
        return as_tensor(value)
    wanted = as_dtype(dtype)
    if wanted not in BASIC and isinstance(value, list | tuple) and holds_tensors(value):
        # Item by item, since the dtype that they share may lose digits.
        return OPS["stack"]([tensor(item, KEPT_DTYPES[wanted]) for item in value])
    result = as_tensor(value, wanted)
    return result if result.spec.dtype == wanted else result.astype(KEPT_DTYPES[wanted])
