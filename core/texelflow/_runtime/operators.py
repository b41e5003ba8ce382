"""The operators and methods that tensors and variables share."""

from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import numpy.typing as npt

from texelflow._base.dtypes import KEPT_DTYPES
from texelflow._base.spec import Array, Shape, Spec

if TYPE_CHECKING:
    from texelflow._runtime.tensor import Tensor

#: Ops by name. They stand above tensors, so the ops package fills this in.
OPS: dict[str, Callable[..., "Tensor"]] = {}

Axes = int | Sequence[int] | None


def _unary(op: str) -> Callable[[Any], "Tensor"]:
    return lambda self: OPS[op](self)


def _binary(op: str) -> Callable[[Any, Any], "Tensor"]:
    def method(self: Any, other: Any) -> Any:
        # numpy's sign for a class whose own operators are to be used, such as a layer's symbol.
        defers = getattr(other, "__array_ufunc__", True) is None
        return NotImplemented if defers else OPS[op](self, other)

    return method


def _reflected(op: str) -> Callable[[Any, Any], "Tensor"]:
    return lambda self, other: OPS[op](other, self)


class Operand:
    __slots__ = ("spec",)
    spec: Spec

    # Makes subclasses of ndarray with operators of their own defer to the tensor.
    __array_priority__ = 100

    def numpy(self) -> Array:
        """The values, as a new array."""
        raise NotImplementedError

    def _current(self) -> "Tensor":
        raise NotImplementedError

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return KEPT_DTYPES[self.spec.dtype]

    @property
    def ndim(self) -> int:
        return len(self.spec.shape)

    @property
    def size(self) -> int:
        return self.spec.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """Those of its numpy array. A backend may take more."""
        return self.size * self.itemsize

    @property
    def T(self) -> "Tensor":
        return OPS["transpose"](self)

    @property
    def at(self) -> Any:
        """`x.at[index].set(values)` is a changed copy; see also add, multiply, min and max."""
        return OPS["at"](self)

    @property
    def mT(self) -> "Tensor":
        """With the last two axes exchanged."""
        self.spec.require(min_ndim=2)
        return OPS["swapaxes"](self, -1, -2)

    @property
    def real(self) -> "Tensor":
        return OPS["real"](self)

    @property
    def imag(self) -> "Tensor":
        return OPS["imag"](self)

    def astype(self, dtype: npt.DTypeLike, *, copy: bool = True) -> "Tensor":
        """See `tx.cast`. Tensors never change, so `copy` makes no difference."""
        return OPS["cast"](self, dtype)

    def reshape(self, *shape: int | Sequence[int]) -> "Tensor":
        return OPS["reshape"](self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: int | Sequence[int]) -> "Tensor":
        return OPS["transpose"](self, axes[0] if len(axes) == 1 else axes or None)

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> "Tensor":
        return OPS["sum"](self, axis, keepdims=keepdims)

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> "Tensor":
        return OPS["mean"](self, axis, keepdims=keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> "Tensor":
        return OPS["max"](self, axis, keepdims=keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> "Tensor":
        return OPS["min"](self, axis, keepdims=keepdims)

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> "Tensor":
        return OPS["all"](self, axis, keepdims=keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> "Tensor":
        return OPS["any"](self, axis, keepdims=keepdims)

    def prod(self, axis: Axes = None, *, keepdims: bool = False) -> "Tensor":
        return OPS["prod"](self, axis, keepdims=keepdims)

    def var(self, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> "Tensor":
        return OPS["var"](self, axis, ddof=ddof, keepdims=keepdims)

    def std(self, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> "Tensor":
        return OPS["std"](self, axis, ddof=ddof, keepdims=keepdims)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> "Tensor":
        return OPS["argmax"](self, axis, keepdims=keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> "Tensor":
        return OPS["argmin"](self, axis, keepdims=keepdims)

    def argsort(self, axis: int | None = -1) -> "Tensor":
        return OPS["argsort"](self, axis)

    def cumsum(self, axis: int | None = None) -> "Tensor":
        return OPS["cumsum"](self, axis)

    def cumprod(self, axis: int | None = None) -> "Tensor":
        return OPS["cumprod"](self, axis)

    def clip(self, min: Any = None, max: Any = None) -> "Tensor":
        return OPS["clip"](self, min, max)

    def round(self, decimals: int = 0) -> "Tensor":
        return OPS["round"](self, decimals)

    def conj(self) -> "Tensor":
        return OPS["conj"](self)

    conjugate = conj

    def nonzero(self) -> tuple["Tensor", ...]:
        return tuple(OPS["nonzero"](self))

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> "Tensor":
        return OPS["diagonal"](self, offset, axis1, axis2)

    def trace(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> "Tensor":
        return OPS["trace"](self, offset, axis1, axis2)

    def copy(self) -> "Tensor":
        return OPS["copy"](self)

    def dot(self, other: Any) -> "Tensor":
        return OPS["dot"](self, other)

    def ravel(self) -> "Tensor":
        return OPS["reshape"](self, self.size)

    flatten = ravel

    def squeeze(self, axis: Axes = None) -> "Tensor":
        return OPS["squeeze"](self, axis)

    def swapaxes(self, axis1: int, axis2: int) -> "Tensor":
        return OPS["swapaxes"](self, axis1, axis2)

    def repeat(self, repeats: int | Sequence[int], axis: int | None = None) -> "Tensor":
        return OPS["repeat"](self, repeats, axis)

    def take(self, indices: Any, axis: int | None = None) -> "Tensor":
        return OPS["take"](self, indices, axis)

    def item(self) -> Any:
        """The only element, as a Python value."""
        if self.size != 1:
            raise ValueError(f"{self.spec} is not a single value; reduce or index it first")
        return self.numpy().item()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a tensor's values cannot be viewed without a copy")
        return np.asarray(OPS["hand_to_numpy"](self), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return OPS["call_numpy"](function, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return OPS["call_numpy"](function, args, kwargs)

    @property
    def device(self) -> str:
        """The backend that computed it or that it was sent to; else the active one."""
        return str(OPS["device_of"](self))

    def to_device(self, device: str, /, *, stream: None = None) -> "Tensor":
        """The same values, stored on the backend of this name. Ops still run on the active one."""
        if stream is not None:
            raise ValueError(f"backends have no streams, got {stream!r}")
        return OPS["to_device"](self, device)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        namespace = import_module("texelflow.array_api")  # It stands above tensors.
        if api_version not in (None, *namespace._VERSIONS):
            known = ", ".join(namespace._VERSIONS)
            raise ValueError(f"the array API's versions are {known}, not {api_version!r}")
        return namespace

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: Any = None,
    ) -> Any:
        options = {"max_version": max_version, "dl_device": dl_device, "copy": copy}
        # numpy 2.0 knows only `stream`.
        given = {name: value for name, value in options.items() if value is not None}
        return self.numpy().__dlpack__(stream=stream, **given)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Tensor"]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(OPS["any"](self == value))

    def __getitem__(self, index: Any) -> "Tensor":
        return OPS["getitem"](self, index)

    def __setitem__(self, index: Any, values: Any) -> NoReturn:
        raise TypeError(
            "a tensor cannot be changed in place; write x = x.at[i].set(v) for x[i] = v, "
            "x = x.at[i].add(v) for x[i] += v, and x.assign(x.at[i].set(v)) for a variable"
        )

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.shape or self.spec.kind != "integer":
            raise TypeError(f"only an integer scalar can serve as an index, not {self.spec}")
        return int(self)

    def __format__(self, format_spec: str) -> str:
        return format(self.item(), format_spec) if format_spec else str(self)

    def __eq__(self, other: object) -> "Tensor":  # type: ignore[override]
        return NotImplemented if other is None else OPS["equal"](self, other)

    def __ne__(self, other: object) -> "Tensor":  # type: ignore[override]
        return NotImplemented if other is None else OPS["not_equal"](self, other)

    def __divmod__(self, other: Any) -> tuple["Tensor", "Tensor"]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple["Tensor", "Tensor"]:
        return OPS["floor_divide"](other, self), OPS["mod"](other, self)

    __hash__ = object.__hash__

    __neg__, __pos__ = _unary("negative"), _unary("copy")
    __abs__, __invert__ = _unary("abs"), _unary("invert")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __add__, __radd__ = _binary("add"), _reflected("add")
    __sub__, __rsub__ = _binary("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _binary("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _binary("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _binary("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _binary("mod"), _reflected("mod")
    __pow__, __rpow__ = _binary("power"), _reflected("power")
    __matmul__, __rmatmul__ = _binary("matmul"), _reflected("matmul")
    __and__, __rand__ = _binary("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _binary("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _binary("bitwise_xor"), _reflected("bitwise_xor")
    __lshift__, __rlshift__ = _binary("left_shift"), _reflected("left_shift")
    __rshift__, __rrshift__ = _binary("right_shift"), _reflected("right_shift")
