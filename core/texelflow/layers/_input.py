"""Where a model starts."""

from collections.abc import Sequence
from typing import Any

from texelflow._models.signature import TensorInfo
from texelflow._tensor import Tensor, as_tensor
from texelflow.layers._layer import Layer, register
from texelflow.layers._linear import check_indices
from texelflow.layers._symbols import Application, Symbol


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
        self._use.outputs = Symbol(tuple(self.batch_input_shape), self.dtype, self._use)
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


class IndexInfo(TensorInfo):
    """An input that holds indices. They are checked here, while they are still on the host."""

    limit: int

    def _accept(self, value: Any) -> Tensor:
        check_indices(as_tensor(value), self.limit, f"the input {self.name!r}")
        return super()._accept(value)
