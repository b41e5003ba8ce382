from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, Kernel
from texelflow.kernels.resize_backprop import (
    ResizeBilinearGrad,
    ResizeGrad,
    ResizeNearestNeighborGrad,
)
from texelflow_conformance._accuracy import Exact, Scaled
from texelflow_conformance._entries.resize import EACH_RATIO, RESIZING, neighbours, resized_shapes
from texelflow_conformance._entries.sliding import narrowed
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_TEXTURE_SIDE, Maker
from texelflow_conformance._space import space


def _shared_out(k: Kernel, dy: Array, images: Array, weighted: bool = True) -> Any:
    for axis in (1, 2):
        before, after, share = neighbours(k, images.shape[axis], dy.shape[axis])
        lines, between = np.moveaxis(dy, axis, 0), share > 0
        weights = np.append(1 - share, share[between]).reshape(-1, 1, 1, 1) if weighted else 1
        shares = np.concatenate([lines, lines[between]]) * weights
        total = np.zeros((images.shape[axis], *lines.shape[1:]))
        places = np.arange(total.size).reshape(total.shape)[np.append(before, after[between])]
        np.add.at(total.reshape(-1), places.ravel(), shares.ravel())
        dy = np.moveaxis(total, 0, axis)
    return dy


@entry(
    ResizeBilinearGrad,
    ResizeNearestNeighborGrad,
    reference=_shared_out,
    accuracy=Scaled(8, lambda k, dy, images: _shared_out(k, abs(dy), images, weighted=False)),
)
def resize_grad(make: Maker, kind: type[ResizeGrad]) -> Iterator[Example]:
    for flags in ((False, False), (True, False), (False, True)):
        for channels, size in enumerate(((9, 5), (5, 13), (6, 14), (1, 1), (3, 7)), 1):
            dy, images = make.floats(2, *size, channels), make.floats(2, 3, 7, channels)
            yield Example(kind(size, *flags), dy, images)
        yield Example(kind(None, *flags), make.floats(1, 4, 3, 2), make.floats(1, 1, 1, 2))
    yield Example(kind(), make.spiked(2, 6, 9, 3), make.ints(2, 3, 4, 3))
    yield Example(kind(), make.floats(0, 6, 9, 3), make.floats(0, 3, 4, 3))
    for width in make.more(PAST_TEXTURE_SIDE):
        dy = make.whole(1, 1, width, 1)
        yield Example(kind(), dy, make.floats(1, 1, 1, 1), accuracy=Exact())
        yield Example(kind(half_pixel_centers=True), dy, make.floats(1, 1, width - 7, 1))
    yield Invalid(kind((3, 2)), make.floats(1, 2, 3, 1), make.floats(1, 2, 2, 1))
    yield Invalid(kind(), make.floats(1, 2, 3, 2), make.floats(1, 2, 2, 1))
    yield Invalid(kind(), make.floats(2, 2), make.floats(2, 2))


@space(
    ResizeBilinearGrad,
    ResizeNearestNeighborGrad,
    **narrowed(RESIZING, ratio=["2", "up", "down"]),
    sized=(True, False),
    listed=EACH_RATIO,
)
def _resize_grad_call(
    make: Maker, kind: Any, flags: tuple[bool, bool], sized: bool, **point: Any
) -> Example:
    old, new = resized_shapes(**point)
    return Example(kind(new[1:3] if sized else None, *flags), make.floats(*new), make.floats(*old))
