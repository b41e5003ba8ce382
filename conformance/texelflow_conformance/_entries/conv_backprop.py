from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, Shape
from texelflow.kernels import conv_backprop as kernels
from texelflow.kernels.conv_backprop import ConvBackpropFilter, ConvBackpropInput
from texelflow_conformance._accuracy import Exact, Scaled
from texelflow_conformance._entries.conv import (
    DEPTHWISE,
    DEPTHWISE_SPECIALS,
    DEPTHWISE_WINDOWS,
    FULL,
    FULL_SPECIALS,
    FULL_WINDOWS,
    VOLUME_SPECIALS,
)
from texelflow_conformance._entries.sliding import (
    layers,
    narrowed,
    sliding,
    windows_of,
)
from texelflow_conformance._entries.window import (
    channel_counts,
    geometries,
    patches,
    result_shape,
    scattered,
    to_channels_last,
)
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_LOOP_BUDGET, PAST_TEXTURE_SIDE, Maker
from texelflow_conformance._space import Size, space


def input_gradient(k: ConvBackpropInput, dy: Array, filter: Array) -> Any:
    dy, weights = to_channels_last(k, dy), filter.reshape(-1, *filter.shape[-2:])
    if "Depthwise" in k.name:
        grouped = dy.reshape(*dy.shape[:-1], *filter.shape[-2:])
        shares = np.einsum("...cm,tcm->...tc", grouped, weights)
    else:
        shares = np.tensordot(dy, weights, (-1, -1))
    return scattered(k, shares, k.input_shape, filter.shape[:-2])


def filter_gradient(k: ConvBackpropFilter, x: Array, dy: Array) -> Any:
    shape, dy = k.filter_shape, to_channels_last(k, dy)
    windows = patches(k, x, shape[:-2], 0)
    windows = windows.reshape(-1, *windows.shape[-2:])
    if "Depthwise" in k.name:
        return np.einsum("ntc,ncm->tcm", windows, dy.reshape(-1, *shape[-2:])).reshape(shape)
    return np.tensordot(windows, dy.reshape(-1, shape[-1]), (0, 0)).reshape(shape)


def _call(kind: Any, x: Shape, filter: Shape, values: Any, **attributes: Any) -> list[Any]:
    """The kernel and its inputs, for the convolution of an image and a filter of these shapes."""
    to_input = issubclass(kind, ConvBackpropInput)
    k = kind(**attributes, **({"input_shape": x} if to_input else {"filter_shape": filter}))
    produced = filter[-1] * (filter[-2] if kind.forward.depthwise else 1)
    dy = values(*result_shape(k, x, filter[:-2], produced))
    return [k, dy, values(*filter)] if to_input else [k, values(*x), dy]


@entry(
    kernels.Conv2DBackpropInput,
    kernels.Conv3DBackpropInputV2,
    kernels.DepthwiseConv2dNativeBackpropInput,
    reference=input_gradient,
    accuracy=Scaled(16),
)
@entry(
    kernels.Conv2DBackpropFilter,
    kernels.Conv3DBackpropFilterV2,
    kernels.DepthwiseConv2dNativeBackpropFilter,
    reference=filter_gradient,
    accuracy=Scaled(16),
)
def conv_backprop(make: Maker, kind: Any) -> Iterator[Example]:
    rank, depthwise, counts = kind.spatial_rank, kind.forward.depthwise, channel_counts()
    ones, to_input = (1,) * (rank - 1), issubclass(kind, ConvBackpropInput)

    def call(x: Shape, filter: Shape, values: Any = make.floats, **attributes: Any) -> list[Any]:
        return _call(kind, x, filter, values, **attributes)

    for turn, (lengths, size, attributes) in enumerate(geometries(make, rank, dilated=True)):
        channels = next(counts)
        produced = (1, 1, 2, 1, 3)[turn % 5] if depthwise else 6 - turn % 6
        yield Example(*call((2, *lengths, channels), (*size, channels, produced), **attributes))
    filter, layout = (*ones, 3, 3, 2), "NCHW" if rank == 2 else "NCDHW"
    pairs = ((0, 0), (0, 0), *[(1, 0)] * rank)
    yield Example(*call((2, 3, *ones, 9), filter, pad=pairs, data_format=layout))
    yield Example(*call((2, *ones, 19, 3), filter, pad="same", strides=2, dilations=2))
    yield Example(*call((2, *ones, 19, 3), filter, make.spiked, pad="same"))
    yield Example(*call((2, *ones, 19, 3), filter, make.spiked, strides=2))
    yield Example(*call((0, *ones, 4, 3), filter))
    for stride in make.more(2, 7):
        yield Example(*call((1, *ones, 5, 3), filter, pad=4, strides=stride))
    # One long sum: over the output channels for the input, and over the pixels for the filter.
    if to_input:
        shapes = [((1, *ones, 2, 1), (*ones, 2, 1, PAST_LOOP_BUDGET))]
    else:
        shapes = [((1, *ones, PAST_LOOP_BUDGET, 1), (*ones, 1, 1, 1))]
    shapes += make.more(((1, *ones, PAST_TEXTURE_SIDE + 1, 1), (*ones, PAST_TEXTURE_SIDE, 1, 1)))
    for image, long in shapes:
        yield Example(*call(image, long, make.whole), accuracy=Exact())
    k, first, second = call((1, *ones, 4, 3), filter)
    yield Invalid(k.replace(pad="same"), first, second)
    yield Invalid(k.replace(strides=0), first, second)
    yield Invalid(k, first[..., 1:], second)
    yield Invalid(k, first[0], second)


#: Layers that are trained: of ResNet and MobileNet, and of a small classifier.
_TRAINED = layers(
    *((224, 3, 7, 2, 64), (56, 64, 3, 1, 64), (28, 128, 3, 2, 256), (7, 256, 3, 1, 256)),
    *((56, 24, 1, 1, 144), (28, 256, 1, 2, 512), (28, 1, 3, 1, 32), (14, 32, 5, 1, 64)),
)
#: Transposed convolutions of U-Net, DCGAN and FCN, each as the convolution that it undoes.
_TRANSPOSED = layers(
    (56, 64, 2, 2, 128), (16, 128, 4, 2, 256), (64, 3, 4, 2, 64), (64, 21, 16, 8, 21)
)
_FULL: dict[str, Any] = narrowed(FULL, size=[3, 1, 2]) | {
    "most": 2**14,
    "networks": _TRAINED + _TRANSPOSED,
}
_VOLUME: dict[str, Any] = narrowed(FULL, size=[3, 2], pad=["same", "valid"]) | {
    "most": 2**11,
    **dict.fromkeys(("width", "channels", "produced"), Size(longest=65)),
    "networks": layers((8, 32, 3, 1, 32), (16, 32, 2, 2, 64)),
}
_DEPTHWISE: dict[str, Any] = narrowed(DEPTHWISE, size=[3, 5], pad=["same", "valid"]) | {
    "most": 5000
}


@space(
    kernels.Conv2DBackpropInput,
    kernels.Conv2DBackpropFilter,
    **_FULL,
    tailed=windows_of((1, 1, "valid"), (3, 2, "same")),
    crossed=FULL_WINDOWS,
    listed=FULL_SPECIALS,
)
@space(
    kernels.Conv3DBackpropInputV2, kernels.Conv3DBackpropFilterV2, **_VOLUME, listed=VOLUME_SPECIALS
)
@space(
    kernels.DepthwiseConv2dNativeBackpropInput,
    kernels.DepthwiseConv2dNativeBackpropFilter,
    **_DEPTHWISE,
    crossed=DEPTHWISE_WINDOWS,
    listed=DEPTHWISE_SPECIALS,
)
def _backprop_call(make: Maker, kind: Any, produced: int, **point: Any) -> Example:
    image, size, attributes = sliding(kind.spatial_rank, **point)
    filter = (*size, point["channels"], produced)
    return Example(*_call(kind, image, filter, make.floats, **attributes))
