from typing import TypeVar

from texelflow._ops import every as ops
from texelflow._runtime.dispatch import SIMPLIFICATIONS, apply
from texelflow._runtime.tensor import Tensor
from texelflow.kernels.conv import Convolution
from texelflow.kernels.pool import Pooling
from texelflow.kernels.window import Sliding

_Sliding = TypeVar("_Sliding", bound=Sliding)


def channels_last(k: _Sliding) -> _Sliding:
    """The same kernel for images whose channel axis has moved to the end."""
    every_axis = isinstance(k.pad, tuple) and len(k.pad) > k.spatial_rank
    return k.replace(data_format=None, pad=k.pad[2:] if every_axis else k.pad)  # type: ignore[index]


@SIMPLIFICATIONS.register(Convolution, Pooling, when=lambda k, *specs: k.channels_first)
def channels_first(k: Sliding, x: Tensor, *others: Tensor) -> Tensor:
    return ops.moveaxis(apply(channels_last(k), ops.moveaxis(x, 1, -1), *others), -1, 1)
