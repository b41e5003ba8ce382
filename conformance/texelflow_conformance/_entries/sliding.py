"""The space of a kernel that slides a window, and the windows that backends have paths for."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from texelflow.extend import Shape
from texelflow_conformance._entries.patterns import STRUCTURES
from texelflow_conformance._space import Choice, Size, combined, each_of


def sliding_factors(dilated: bool) -> dict[str, Any]:
    """For the space of a kernel that slides a window. See `sliding`."""
    return {
        "height": Size(longest=257),
        "width": Size(),
        "channels": Size(),
        "batch": Size(longest=17),
        # Along the height and the width. 0 is the whole image.
        "size": Choice([3, 1, 2, 5], [7, 4, (1, 3), (3, 1), (1, 7), (2, 5), 0]),
        "strides": Choice([1, 2], [3, 4, (1, 2), (2, 1)]),
        "dilations": Choice([1, 2], [3, (1, 2), (4, 1)]) if dilated else [1],
        "pad": Choice(["same", "valid", 1], [((0, 1), (2, 0)), ((3, 3), (3, 3))]),
        "rounding": Choice([None], ["ceil", "round"]),
        "first": Choice([False], [True]),
    }


def crossed_windows(
    *sizes: int | Shape, dilated: bool = False, produces: bool = False
) -> list[list[dict[str, Any]]]:
    """The settings that networks use, in every combination, on small batches of wide features."""
    steps: list[dict[str, Any]] = [{}, {"strides": 2}, *[{"dilations": 2}] * dilated]
    images = [
        {"batch": 2, "height": 9, "width": 11, "channels": 32},
        {"batch": 3, "height": 10, "width": 16, "channels": 16},
    ]
    images = [image | {"produced": 16} for image in images] if produces else images
    return [*each_of(size=sizes, pad=("same", "valid")), steps, images]


def narrowed(factors: Mapping[str, Any], **common: Sequence[Any]) -> dict[str, Any]:
    """A space of fewer points: its images are low, and only the values given stay common."""
    choices = {
        name: Choice(kept, [x for x in itertools.chain(*factors[name]) if x not in kept])
        for name, kept in common.items()
    }
    return {**factors, **choices, "height": Size(longest=17)}


class Sliding(NamedTuple):
    #: The shape of the image, in the kernel's layout.
    image: Shape
    size: Shape
    attributes: dict[str, Any]


def sliding(rank: int, batch: int, height: int, width: int, channels: int, **point: Any) -> Sliding:
    """A valid geometry for a point of `sliding_factors`. A volume's depth comes from `batch`.

    `volumes` may then give their count. A third length in the window's size, strides or dilations
    is along the depth.
    """
    size, strides, dilations = (
        np.resize(point[name], 2).tolist() for name in ("size", "strides", "dilations")
    )
    lengths, pad = [height, width], point["pad"]
    if point["size"] == 0:
        size, pad = lengths, "valid"
    if rank == 3:
        lengths, batch = [batch + 1, *lengths], point.get("volumes", 1 + height % 2)
        depth = point["size"][2] if np.size(point["size"]) == 3 else min(size[0], 2)
        depth = lengths[0] if point["size"] == 0 else depth
        step = point["strides"][2] if np.size(point["strides"]) == 3 else strides[1]
        gap = point["dilations"][2] if np.size(point["dilations"]) == 3 else 1
        size, strides, dilations = [depth, *size], [step, *strides], [gap, *dilations]
        pad = ((1, 0), *pad) if isinstance(pad, tuple) else pad
    if pad != "same":  # The window shrinks to the image, so that there is a result.
        spare = 2 * pad if isinstance(pad, int) else 0
        fitting = ((n + spare - 1) // d + 1 for n, d in zip(lengths, dilations, strict=True))
        size = list(map(min, size, fitting))
    attributes = {"strides": tuple(strides), "pad": pad, "dim_rounding_mode": point["rounding"]}
    if max(dilations) > 1:
        attributes["dilations"] = tuple(dilations)
    if not point["first"]:
        return Sliding((batch, *lengths, channels), tuple(size), attributes)
    layout = {"data_format": "NCHW" if rank == 2 else "NCDHW"}
    return Sliding((batch, channels, *lengths), tuple(size), attributes | layout)


def layers(*rows: tuple[Any, ...]) -> list[dict[str, Any]]:
    """Points from (side of the image, channels, window size, stride), and any channels produced."""
    names = ("width", "channels", "size", "strides", "produced")
    return [{"height": row[0], **dict(zip(names, row, strict=False))} for row in rows]


def windows_of(*settings: tuple[Any, ...]) -> list[dict[str, Any]]:
    """Choices, from (window size, stride, padding), and any dilation."""
    names = ("size", "strides", "pad", "dilations")
    return [dict(zip(names, each, strict=False)) for each in settings]


def _images(*shapes: Shape) -> list[dict[str, Any]]:
    names = ("batch", "height", "width", "channels", "produced")
    return [dict(zip(names, shape, strict=True)) for shape in shapes]


_EVEN, _ODD, _RGB, _GREY = _images(
    (2, 16, 24, 16, 16), (2, 17, 19, 12, 9), (2, 18, 35, 3, 8), (1, 19, 34, 1, 16)
)
_ANY_WINDOW = windows_of(
    # Padded alike on both sides, as PyTorch does, and a network's first layer.
    *((3, 2, 1), (3, 1, 1), (5, 2, 2), (7, 2, 3), (7, 2, "same"), (11, 4, "valid")),
    # Patches that tile the image, with and without a rest, and the whole image.
    *((n, n, "valid") for n in (3, 4, 5, 8)),
    (0, 1, "valid"),
    # Oblong, so that rows and columns of taps cannot be mixed up.
    *(((2, 4), (2, 4), "valid"), ((5, 3), 1, "same")),
    # Large ones, lines, and steps along one axis alone.
    *((size, 1, "same") for size in (7, 9, (1, 7), (7, 1))),
    *(((1, 2), (1, 2), "valid"), ((2, 1), (2, 1), "valid"), (3, (1, 2), "same")),
)
_DILATED = windows_of(
    *((3, 1, "same", 4), (3, 2, "same", 2), (3, 1, 2, 2), (3, 1, "same", (1, 2))),
    (2, 2, "valid", 2),  # No patches, although its size is its stride.
)
_SEQUENCES = _images((2, 1, 67, 16, 16), (1, 1, 531, 5, 37))
_ALONG_TIME = windows_of(
    *(((1, 3), 1, ((0, 0), (2, 0))), ((1, 5), (1, 2), "same"), ((1, 4), 1, "same")),
    ((1, 17), 1, "valid"),
)
_DILATED_ALONG_TIME = windows_of(((1, 3), 1, ((0, 0), (8, 0)), (1, 4)), ((1, 3), 1, "same", (1, 8)))
#: With one side even and the other odd, each has padding of its own.
_UNLIKE_SIDES = combined(
    windows_of(*((n, 2, "same") for n in (2, 3, 4, 5))),
    _images((1, 12, 17, 8, 8), (1, 13, 16, 8, 8)),
)
_ROUNDED_UP = combined(
    windows_of((2, 2, 0), (3, 2, 0), (3, 2, 1), (3, 3, 1)), [{"rounding": "ceil"}], [_EVEN, _ODD]
)
_WIDE_FEATURES = (1, 14, 19, 32, 32)
#: Large on every side at once, as Winograd's method and bands of rows need.
_ROOMY = combined(
    windows_of((3, 1, "same"), (3, 2, "same"), (1, 1, "valid"), (2, 2, "valid"), (4, 2, 1)),
    _images(_WIDE_FEATURES, (2, 69, 66, 4, 4), (1, 36, 35, 8, 8)),
) + combined(
    windows_of((5, 1, "same"), (7, 1, "same"), (3, 1, ((2, 0), (2, 0))), (3, 2, ((0, 1), (0, 1)))),
    _images((2, 24, 27, 8, 8)),
)
_DILATED_ROOMY = combined(
    windows_of(
        (3, 1, "same", 2), (3, 1, "same", (2, 1)), (3, 1, "same", (2, 3)), (3, 1, "valid", (1, 3))
    ),
    _images(_WIDE_FEATURES),
)
#: As late in a network.
_DEEP = combined(windows_of((3, 1, "same"), (1, 2, "valid")), _images((1, 7, 7, 64, 64)))
_DEEP += combined(windows_of((3, 1, "same")), _images((1, 13, 14, 64, 64)))
#: A last layer, which gives a mask or a score.
_LAST = combined(
    windows_of((1, 1, "valid"), (3, 1, "same"), ((3, 5), 1, "same")), _images((2, 9, 11, 32, 1))
)
#: A first layer on a whole picture, and windows so large that a backend may use Fourier transforms.
_PICTURES = combined(
    windows_of(
        (3, 2, "same"), (3, 2, 1), (7, 2, "same"), (7, 2, 3), (3, 1, "same"), (16, 16, "valid")
    ),
    _images((1, 64, 66, 3, 16)),
) + combined(windows_of((11, 1, "same"), (9, 1, "valid")), _images((1, 33, 35, 2, 2)))
#: For a kernel that backends seldom tune.
EACH_WINDOW = combined(_ANY_WINDOW + _DILATED, [_ODD])
#: A filter of each structure, over a window and over one pixel.
STRUCTURED_FILTERS = combined(
    STRUCTURES, *each_of(size=(3, 1), batch=[2], height=[9], width=[18], channels=[16])
)


def special_windows(
    dilated: bool = False, produces: bool = False, multiplies: bool = False
) -> list[dict[str, Any]]:
    """Points for the less usual windows of networks, on even, odd and narrow images."""
    points = combined(_ANY_WINDOW + _DILATED * dilated, [_EVEN, _ODD, _RGB]) + _ROOMY + _DEEP
    points += _PICTURES
    points += combined(_ANY_WINDOW[:6] + windows_of((9, 1, "same"), (5, 1, "valid")), [_GREY])
    points += combined(_ALONG_TIME + _DILATED_ALONG_TIME * dilated, _SEQUENCES) + _UNLIKE_SIDES
    points += _DILATED_ROOMY if dilated else _ROUNDED_UP
    if produces:
        return points + _LAST
    points = [{name: x for name, x in point.items() if name != "produced"} for point in points]
    usual = windows_of((3, 1, "same"), (3, 2, "same"), (5, 1, "same"), (1, 1, "valid"))
    return points + combined(usual * multiplies, [_EVEN, _ODD, _RGB], *each_of(produced=(2, 4)))


def volume_windows(dilated: bool = False, produces: bool = False) -> list[dict[str, Any]]:
    """Points for windows over time and space, within each frame, and over time alone."""
    steps: list[dict[str, Any]] = [{"strides": s} for s in (1, 2, (2, 2, 1), (1, 1, 2))]
    steps += [{"dilations": (2, 2, 2)}] * dilated
    sizes = (2, 2, 2), (3, 3, 3), (2, 2, 1), (3, 3, 1), (1, 1, 2), (1, 1, 3)
    # Each side is even in one, and odd in the other.
    volumes = [
        {"batch": 9, "height": 7, "width": 8, "channels": 8},
        {"batch": 8, "height": 6, "width": 7, "channels": 8, "volumes": 2},
    ]
    points = combined(*each_of(size=sizes, pad=("valid", "same")), steps, volumes)
    cubes = [{"batch": n - 1, "height": n, "width": n, "channels": 4} for n in (16, 17)]
    usual = windows_of(((2, 2, 2), 2, "valid"), ((3, 3, 3), 1, "same"), ((3, 3, 3), 2, "same"))
    points += combined(usual, cubes, [{"volumes": 1}])
    large = windows_of(((4, 4, 4), 1, "valid"), ((4, 4, 4), 4, "valid"), ((5, 5, 5), 2, "same"))
    points += combined(large, volumes[1:])
    points += combined(windows_of(*(((1, 1, 1), n, "valid") for n in (1, 2))), volumes)
    if not dilated:
        rounded = windows_of(((2, 2, 2), 2, 0), ((3, 3, 3), 2, 0), ((3, 3, 3), 2, 1))
        points += combined(rounded, [{"rounding": "ceil"}], volumes)
    points += [{"batch": 3, "height": 5, "width": 5, "channels": n, "size": 0} for n in (19, 32)]
    return combined(points, [{"produced": 8}]) if produces else points
