"""Where a model starts."""

from collections.abc import Sequence
from typing import Any

from texelflow._base.dtypes import KEPT_DTYPES, REAL
from texelflow._graphs.tensor_info import TensorInfo
from texelflow._runtime.tensor import Tensor, as_tensor, from_host
from texelflow._transforms.tape import needs_gradient
from texelflow.layers._layer import Layer
from texelflow.layers._linear import check_indices
from texelflow.layers._registry import register
from texelflow.layers._symbols import Application, Symbol, fits, fitted_shape

_EXACT_IN_FLOAT32 = 2**24


@register
class InputLayer(Layer):
    """An input of a model, described by `input_shape` or `batch_input_shape`. See `Input`."""

    _fixed_keys = {"sparse": False, "ragged": False}
    _idle_keys = ("optional",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.batch_input_shape is None:
            raise ValueError("InputLayer needs input_shape or batch_input_shape")
        self.dtype = self.dtype or "float32"
        self._use = Application(self, [], {})
        self._use.outputs = self._use.symbol(tuple(self.batch_input_shape), self.dtype, 0)
        self.built = True

    def _first_use(self) -> Application:
        return self._use

    def call(self, inputs: Any) -> Any:
        raise TypeError("an InputLayer is not applied to anything; use its `output`")


def Input(
    shape: Sequence[int | None] | None = None,
    batch_size: int | None = None,
    *,
    name: str = "",
    dtype: Any = "float32",
    batch_shape: Sequence[int | None] | None = None,
) -> Symbol:
    """The symbol that a model starts from. `shape` leaves out the batch; None is any length."""
    if (shape is None) == (batch_shape is None):
        raise ValueError("Input takes either shape or batch_shape")
    layer = InputLayer(
        input_shape=shape,
        batch_size=batch_size,
        batch_input_shape=batch_shape,
        name=name,
        dtype=dtype,
    )
    symbol: Symbol = layer.output
    return symbol


def reshaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Values from the host stay there, where indices are checked and text is read."""
    if x._host is None or needs_gradient(x):
        return x.reshape(shape)
    return from_host(x._host.reshape(shape), x.spec.dtype)


class InputInfo(TensorInfo):
    """An input of a layers model. Bools are cast, and indices are checked while on the host."""

    #: What the values must stay below, if they are indices.
    _limit: int | None = None

    def __repr__(self) -> str:
        return repr(TensorInfo(*self))

    def _accept(self, value: Any) -> Tensor:
        x = self._as_tensor(value)
        if x.spec.kind == "bool" and self.dtype in REAL:
            x = as_tensor(value, self.dtype).astype(KEPT_DTYPES[self.dtype])
        if self.shape is not None and x.ndim != len(self.shape) and fits(x.shape, self.shape):
            x = reshaped(x, fitted_shape(x.shape, self.shape))
        if self._limit is not None:
            check_indices(x, self._limit, f"the input {self.name!r}")
            if self._limit > _EXACT_IN_FLOAT32 and x.spec.kind == "integer":
                return TensorInfo(self.name, self.shape, x.spec.dtype)._accept(x)
        return super()._accept(x)
