from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, DType, Kernel, Shape
from texelflow.kernels.resize import Resize, ResizeBilinear, ResizeNearestNeighbor
from texelflow_conformance._accuracy import Exact, Scaled
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_TEXTURE_SIDE, Maker
from texelflow_conformance._space import Choice, Size, combined, each_of, space


def neighbours(k: Kernel, old: int, new: int) -> tuple[Array, Array, Array]:
    """For each output cell, the input cells on either side of its place, and the latter's share."""
    corners, centers = k.attributes["align_corners"], k.attributes["half_pixel_centers"]
    # Places are whole numbers, in a unit that makes half an input cell `half` long.
    step, half = (old - 1, new - 1) if corners and new > 1 else (old, new)
    exact, cell = (2 * np.arange(new) + centers) * step, 2 * half
    at = (exact + half * corners) // cell * cell if "Nearest" in k.name else exact - half * centers
    at = at.clip(0, (old - 1) * cell)
    return at // cell, -(-at // cell), at % cell / cell


def _resized(k: Resize, x: Array, widest: bool = False) -> Any:
    for axis, new in zip((1, 2), k.size, strict=True):
        before, after, share = neighbours(k, x.shape[axis], new)
        lower, upper = x.take(before, axis), x.take(after, axis)
        share = share.reshape(-1, *(1,) * (3 - axis))
        blend = np.maximum(lower, upper) if widest else lower * (1 - share) + upper * share
        x = lower if isinstance(k, ResizeNearestNeighbor) else blend
    return x


@entry(
    ResizeBilinear, reference=_resized, accuracy=Scaled(8, lambda k, x: _resized(k, abs(x), True))
)
@entry(ResizeNearestNeighbor, reference=_resized, accuracy=Exact(signed_zeros=True))
def resize(make: Maker, kind: type[Resize]) -> Iterator[Example]:
    for flags in ((False, False), (True, False), (False, True)):
        for channels, size in enumerate(((9, 5), (5, 13), (6, 14), (1, 1), (3, 7)), 1):
            yield Example(kind(size, *flags), make.floats(2, 3, 7, channels))
    yield Example(
        kind((4, 4)), make.of("int32", 1, 3, 2, 2) if kind.nearest else make.ints(1, 3, 2, 2)
    )
    for width in make.more(PAST_TEXTURE_SIDE):
        yield Example(kind((1, width - 7), half_pixel_centers=True), make.floats(1, 1, width, 1))
    yield Invalid(kind((0, 2)), make.floats(1, 2, 2, 1))
    yield Invalid(kind((2, 2)), make.floats(2, 2))


#: The old and the new length of an axis, from the shorter of them.
_RATIOS: dict[str, Callable[[int], tuple[int, int]]] = {
    "same": lambda n: (n, n),
    "up": lambda n: (n, n * 7 // 5 + 1),
    "down": lambda n: (n * 7 // 5 + 1, n),
    "2": lambda n: (n, 2 * n),
    "3": lambda n: (n, 3 * n),
    "4": lambda n: (n, 4 * n),
    "8": lambda n: (n, 8 * n),
    "1/2": lambda n: (2 * n, n),
    "1/3": lambda n: (3 * n, n),
    "1/4": lambda n: (4 * n, n),
    "3/2": lambda n: (2 * n, 3 * n),
    "2 between corners": lambda n: (n, 2 * n - 1),
    "to 1": lambda n: (n, 1),
    "from 1": lambda n: (1, n),
}
_USUAL_RATIOS = ("2", "1/2", "same", "up", "down")
_RARE_RATIOS = (
    *(ratio for ratio in _RATIOS if ratio not in _USUAL_RATIOS),
    *(("same", "2"), ("2", "same"), ("same", "down"), ("up", "same"), ("same", "up")),
    *(("2", "1/2"), ("down", "up")),
)
#: Neither, align_corners, and half_pixel_centers.
_FLAGS = (False, False), (True, False), (False, True)
_SHAPES = [
    {"batch": 2, "height": 4, "width": 8, "channels": 8},
    {"batch": 1, "height": 3, "width": 131, "channels": 3},
    {"batch": 1, "height": 2, "width": 197, "channels": 1},
]
RESIZING: dict[str, Any] = {
    "height": Size(longest=257),
    "width": Size(),
    "channels": Size(),
    "batch": Choice((1, 2), (3, 8, 17)),
    # One for both axes, or one for each.
    "ratio": Choice(_USUAL_RATIOS, _RARE_RATIOS),
    "flags": Choice(_FLAGS, [(True, True)]),
    "most": 2**13,
    # The decoders of U-Net, YOLO and DeepLab, and a photograph on its way into a classifier.
    "networks": [
        {"height": side, "width": side, "channels": channels, "ratio": ratio, "flags": flags}
        for side, channels, ratio in (
            (28, 128, "2"),
            (13, 256, "2"),
            (33, 21, "4"),
            (224, 3, "down"),
        )
        for flags in _FLAGS
    ],
}


_RATIOS_AND_FLAGS = each_of(ratio=_RATIOS, flags=_FLAGS)
# A path that works in tiles needs both sides long, which none of _SHAPES has.
_TALL_AND_WIDE = combined(*_RATIOS_AND_FLAGS, [{"height": 16, "width": 19, "channels": 4}])
EACH_RATIO = combined(*_RATIOS_AND_FLAGS, _SHAPES[:1]) + _TALL_AND_WIDE
#: From a square to a tall and a wide image, and from those to a square.
_SQUARES = combined(
    *each_of(ratio=(("up", "2"), ("2", "up"), ("down", "1/2"), ("1/2", "down")), flags=_FLAGS),
    [{"height": 35, "width": 35, "channels": 3}],
)
_TUNED: dict[str, Any] = {
    "tailed": [{"flags": _FLAGS[2]}],
    "crossed": [*each_of(ratio=_USUAL_RATIOS + _RARE_RATIOS, flags=_FLAGS), _SHAPES],
    "listed": _TALL_AND_WIDE + _SQUARES,
}


def resized_shapes(batch: int, height: int, width: int, channels: int, ratio: Any) -> list[Shape]:
    """Of the images and of the result, at a point of RESIZING."""
    down, across = (ratio, ratio) if isinstance(ratio, str) else ratio
    sides = zip(_RATIOS[down](height), _RATIOS[across](width), strict=True)
    return [(batch, *lengths, channels) for lengths in sides]


@space(ResizeBilinear, **RESIZING, **_TUNED)
@space(ResizeNearestNeighbor, **RESIZING, **_TUNED, dtype=("float32", "int32"))
def _resize_call(
    make: Maker, kind: Any, flags: tuple[bool, bool], dtype: DType = "float32", **point: Any
) -> Example:
    old, new = resized_shapes(**point)
    return Example(
        kind(new[1:3], *flags), make.of(dtype, *old) if kind.nearest else make.floats(*old)
    )
