"""Calls for the `fused` check that are so large that a backend may run the work block by block."""

from collections.abc import Iterator

from texelflow.extend import Kernel
from texelflow.kernels.binary import Add, Multiply
from texelflow.kernels.conv import Conv2D, DepthwiseConv2dNative
from texelflow.kernels.lrn import LRN
from texelflow.kernels.matmul import BatchMatMul
from texelflow.kernels.normalize import FusedBatchNorm
from texelflow.kernels.reduce import Sum
from texelflow.kernels.slicing import StridedSlice
from texelflow_conformance._entry import Example
from texelflow_conformance._maker import Maker

#: A megabyte of floats and a ragged tail.
_PAST_A_BLOCK = 2**18 + 3


def large_examples(make: Maker, kind: type[Kernel]) -> Iterator[Example]:
    """For a kernel of each way of fusing. The others have none."""
    if kind is Add:  # A bias, and a row that no block holds.
        yield Example(kind(), make.floats(3, 2, 1250, 37), make.floats(37))
        yield Example(kind(), make.floats(_PAST_A_BLOCK), make.floats(2, _PAST_A_BLOCK))
    elif kind is Multiply:  # The short operand is the one that varies.
        yield Example(kind(), make.floats(37), make.floats(7100, 37))
        yield Example(kind(), make.floats(_PAST_A_BLOCK), make.floats())
    elif kind is FusedBatchNorm:  # A long chain.
        others = (make.floats(37, low=0.5) for _ in range(4))
        yield Example(kind(), make.floats(2, 60, 61, 37), *others)
    elif kind is Sum:  # Short rows past the cache, and a single long one.
        yield Example(kind(axis=-1), make.whole(3, 5430, 129))
        yield Example(kind(), make.whole(_PAST_A_BLOCK))
    elif kind is StridedSlice:
        yield Example(kind((1, 2), (1100, 500), (1, 2)), make.floats(1101, 503))
    elif kind is LRN:  # A stencil, if built from slices.
        yield Example(kind(depth_radius=2), make.floats(1, 9, 7, 150))
    elif kind is BatchMatMul:
        yield Example(kind(), make.floats(2, 1030, 19), make.floats(19, 131))
    elif kind is Conv2D:
        yield Example(kind(pad="same"), make.floats(2, 90, 67, 7), make.floats(3, 3, 7, 23))
    elif kind is DepthwiseConv2dNative:
        yield Example(kind(pad="same"), make.floats(2, 90, 67, 23), make.floats(3, 3, 23, 1))
