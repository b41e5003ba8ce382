import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, Kernel
from texelflow.kernels import conv as kernels
from texelflow.kernels.conv import Convolution, FusedConvolution
from texelflow_conformance._accuracy import Exact, Scaled
from texelflow_conformance._entries.fused import (
    ENDINGS,
    each_ending,
    each_spread,
    fused_accuracy,
    fused_examples,
    fused_reference,
    with_ending,
)
from texelflow_conformance._entries.patterns import structured
from texelflow_conformance._entries.sliding import (
    STRUCTURED_FILTERS,
    crossed_windows,
    layers,
    sliding,
    sliding_factors,
    special_windows,
    volume_windows,
    windows_of,
)
from texelflow_conformance._entries.window import (
    channel_counts,
    from_channels_last,
    geometries,
    over_patches,
)
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_LOOP_BUDGET, Maker
from texelflow_conformance._space import Choice, Size, combined, space


def convolution(k: Kernel, x: Array, filter: Array) -> Any:
    size = filter.shape[:-2]
    weights = filter.reshape(math.prod(size), *filter.shape[-2:])
    if "Depthwise" not in k.name:
        return from_channels_last(
            k, over_patches(k, x, size, 0, lambda p: np.tensordot(p, weights, 2))
        )
    y = over_patches(k, x, size, 0, lambda p: np.einsum("...tc,tcm->...cm", p, weights))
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


#: ResNet, VGG, MobileNet, EfficientNet, Inception, a vision transformer's patches, and LeNet.
FULL: dict[str, Any] = {
    **sliding_factors(dilated=True),
    "produced": Size(),
    "most": 2**18,
    "networks": layers(
        *((224, 3, 7, 2, 64), (224, 3, 3, 2, 32), (56, 64, 3, 1, 64), (56, 64, 3, 2, 128)),
        *((28, 128, 3, 1, 128), (14, 256, 3, 1, 256), (7, 512, 3, 1, 512), (56, 256, 1, 2, 128)),
        *((112, 32, 1, 1, 16), (56, 24, 1, 1, 144), (14, 576, 1, 1, 96), (7, 320, 1, 1, 1280)),
        *((1, 672, 1, 1, 28), (17, 128, (1, 7), 1, 192), (224, 3, 16, 16, 192), (14, 6, 5, 1, 16)),
    ),
}
#: Here `produced` is the multiplier.
DEPTHWISE: dict[str, Any] = {
    **sliding_factors(dilated=True),
    "produced": Choice([1, 2], [3, 4, 8]),
    "most": 2**15 + 2**12,
    "networks": layers(
        *((112, 32, 3, 1), (112, 96, 3, 2), (56, 144, 3, 1), (56, 144, 5, 2), (28, 240, 5, 1)),
        *((14, 576, 3, 2), (14, 672, 5, 1), (7, 960, 3, 1), (56, 96, 7, 1)),
    ),
}
VOLUME: dict[str, Any] = FULL | {"most": 2**15, "networks": layers((14, 32, 3, 1, 32))}
FULL_WINDOWS = crossed_windows(1, 2, 3, 4, 5, (1, 3), (3, 1), dilated=True, produces=True)
DEPTHWISE_WINDOWS = crossed_windows(3, 5, 7, dilated=True)
FULL_SPECIALS = special_windows(dilated=True, produces=True)
DEPTHWISE_SPECIALS = special_windows(dilated=True, multiplies=True)
VOLUME_SPECIALS = volume_windows(dilated=True, produces=True)
_VOLUME_WINDOWS = crossed_windows(1, (3, 3, 3), (1, 1, 3), (3, 3, 1), produces=True)
_USUAL = windows_of((3, 1, "same"), (1, 1, "valid"), (3, 2, "same"), (5, 1, "same"))


@space(
    kernels.Conv2D,
    **FULL,
    usual=_USUAL,
    crossed=FULL_WINDOWS,
    listed=FULL_SPECIALS + combined(STRUCTURED_FILTERS, [{"produced": 16}]),
)
@space(
    kernels.Conv3D,
    **VOLUME,
    tailed=[{"size": (3, 3, 3)}],
    crossed=_VOLUME_WINDOWS,
    listed=VOLUME_SPECIALS,
)
@space(
    kernels.DepthwiseConv2dNative,
    **DEPTHWISE,
    usual=[_USUAL[0], *_USUAL[2:]],
    crossed=DEPTHWISE_WINDOWS,
    listed=DEPTHWISE_SPECIALS + STRUCTURED_FILTERS,
)
def _conv_call(make: Maker, kind: type[Convolution], produced: int, **point: Any) -> Example:
    image, size, attributes = sliding(kind.spatial_rank, **point)
    filter = structured(
        make, point.get("structure"), make.floats(*size, point["channels"], produced)
    )
    return Example(kind(**attributes), make.floats(*image), filter)


_ALIGNED = {"batch": 2, "height": 8, "width": 16, "channels": 32}
_RAGGED = {"batch": 3, "height": 9, "width": 11, "channels": 18}
_PRODUCING = [image | {"produced": image["channels"]} for image in (_ALIGNED, _RAGGED)]


@space(
    kernels.FusedConv2D,
    **FULL,
    usual=_USUAL[:1],
    tailed=_USUAL[1:2],
    ending=ENDINGS,
    listed=each_spread(*_PRODUCING) + each_ending(*combined(_PRODUCING, _USUAL[:2])),
)
@space(
    kernels.FusedDepthwiseConv2D,
    **DEPTHWISE,
    usual=_USUAL[:1],
    ending=ENDINGS,
    listed=each_spread(_ALIGNED, _RAGGED) + each_ending(_ALIGNED, _RAGGED),
)
def _fused_conv_call(
    make: Maker,
    kind: type[FusedConvolution],
    ending: tuple[str, bool],
    spread: str | None = None,
    **point: Any,
) -> Example:
    return with_ending(make, kind, _conv_call(make, kind.unfused, **point), ending, spread)
