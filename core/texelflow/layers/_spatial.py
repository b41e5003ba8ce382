"""What layers over sequences, images and volumes share."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor
from texelflow.layers._fields import DataFormat
from texelflow.layers._layer import Layer, with_fields
from texelflow.layers._symbols import OpenShape, fixed_length

#: Longer than any window, stride or crop. Nothing of this size is allocated.
LONG_PROBE = 2**16


@with_fields
class Spatial(Layer):
    """Has `_rank` spatial axes, and its channels after or before them."""

    _: KW_ONLY
    data_format: DataFormat = "channels_last"

    _rank: ClassVar[int]
    _probe = LONG_PROBE

    def __init_subclass__(cls, rank: int = 0, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if rank:
            cls._rank, cls._ranks = rank, vars(cls).get("_ranks", (rank + 2, rank + 2))

    @property
    def _channels_first(self) -> bool:
        return self.data_format == "channels_first"

    def _channels(self, shape: OpenShape) -> int:
        return fixed_length(shape, 1 if self._channels_first else -1)

    def _to_channels_last(self, x: Tensor) -> Tensor:
        return ops.moveaxis(x, 1, -1) if self._channels_first else x

    def _from_channels_last(self, x: Tensor) -> Tensor:
        return ops.moveaxis(x, -1, 1) if self._channels_first else x

    def _transform(self, x: Tensor) -> Tensor:
        """The layer's work, on channels-last values."""
        raise NotImplementedError

    def _require_cells(self, x: Tensor, y: Tensor) -> Tensor:
        """The result y for the channels-last x, unless it is empty for want of room."""
        if 0 in y.shape[1:-1] and 0 not in x.shape[1:-1]:
            raise ValueError(
                f"the window does not fit in the lengths {list(x.shape[1:-1])}; "
                "use padding='same', or a smaller window"
            )
        return y

    def call(self, inputs: Tensor) -> Tensor:
        return self._from_channels_last(self._transform(self._to_channels_last(inputs)))
