from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, Kernel
from texelflow.kernels import conv as kernels
from texelflow.kernels.conv import Convolution, FusedConvolution
from texelflow_conformance._accuracy import Exact, Scaled
from texelflow_conformance._entries.fused import fused_accuracy, fused_examples, fused_reference
from texelflow_conformance._entries.window import (
    channel_counts,
    from_channels_last,
    geometries,
    patches,
)
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_LOOP_BUDGET, Maker


def convolution(k: Kernel, x: Array, filter: Array) -> Any:
    windows = patches(k, x, filter.shape[:-2], 0)
    weights = filter.reshape(windows.shape[-2], *filter.shape[-2:])
    if "Depthwise" not in k.name:
        return from_channels_last(k, np.einsum("...tc,tco->...o", windows, weights))
    y = np.einsum("...tc,tcm->...cm", windows, weights)
    return from_channels_last(k, y.reshape(*y.shape[:-2], y.shape[-2] * y.shape[-1]))


@entry(
    kernels.Conv2D,
    kernels.Conv3D,
    kernels.DepthwiseConv2dNative,
    reference=convolution,
    accuracy=Scaled(16),
)
def conv(make: Maker, kind: type[Convolution]) -> Iterator[Example]:
    rank, counts = kind.spatial_rank, channel_counts()
    ones = (1,) * (rank - 1)
    for turn, (lengths, size, attributes) in enumerate(geometries(make, rank, dilated=True)):
        channels, produced = (
            next(counts),
            (1, 1, 2, 1, 3)[turn % 5] if kind.depthwise else 6 - turn % 6,
        )
        yield Example(
            kind(**attributes),
            make.floats(2, *lengths, channels),
            make.floats(*size, channels, produced),
        )
    first = kind(
        pad=((0, 0), (0, 0), *[(1, 0)] * rank), data_format="NCHW" if rank == 2 else "NCDHW"
    )
    yield Example(first, make.floats(2, 3, *ones, 9), make.floats(*ones, 3, 3, 2))
    yield Example(kind(pad="same"), make.spiked(2, *ones, 19, 3), make.floats(*ones, 3, 3, 1))
    yield Example(kind(), make.floats(0, *ones, 4, 3), make.floats(*ones, 3, 3, 2))
    long = (*ones, PAST_LOOP_BUDGET // 3)
    yield Example(kind(), make.whole(1, *long, 1), make.whole(*long, 1, 1), accuracy=Exact())
    image = make.floats(1, *ones, 4, 3)
    yield Invalid(kind(), image, make.floats(*ones, 3, 2, 2))
    yield Example(kind(), image, make.floats(*ones, 5, 3, 2))
    yield Invalid(kind(strides=0), image, make.floats(*ones, 3, 3, 2))
    yield Invalid(kind(), image[0], make.floats(*ones, 3, 3, 2))


@entry(
    kernels.FusedConv2D,
    kernels.FusedDepthwiseConv2D,
    reference=fused_reference(convolution),
    accuracy=fused_accuracy(convolution),
)
def fused_conv(make: Maker, kind: type[FusedConvolution]) -> Iterator[Example]:
    filter = (3, 2, 5, 1 if kind.unfused.depthwise else 5)
    yield from fused_examples(make, kind(pad="same"), (2, 4, 9, 5), filter, channels=5)
    first = kind(data_format="NCHW", activation="prelu")
    yield Example(
        first, make.floats(1, 5, 7, 6), make.floats(*filter), make.floats(5), make.floats(5)
    )
