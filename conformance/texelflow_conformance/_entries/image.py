import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, DType, Kernel, Shape
from texelflow.kernels import image as kernels
from texelflow_conformance._accuracy import EPSILON, Absolute
from texelflow_conformance._entries.shape import MOVED, moving
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_TEXTURE_SIDE, Maker
from texelflow_conformance._space import STORED, Choice, Size, each_of, space

# A few roundings of a coordinate up to 32, between pixels up to 4 apart. Parameters are sixteenths,
# so that which pixel is nearest, and which side of an edge, never rests on a rounding.
_BLENDED = Absolute(4e-5)
_METHODS: tuple[kernels.Interpolation, ...] = ("bilinear", "nearest")
_MODES: tuple[kernels.FillMode, ...] = ("constant", "nearest", "reflect", "wrap")
_WILD = (np.nan, np.inf, -np.inf, 1e30, -3e9)


def _sixteenths(make: Maker, *shape: int, low: float, high: float) -> Array:
    return make.ints(*shape, low=int(16 * low), high=int(16 * high) + 1) / 16


def _taps(at: Array, method: str) -> list[tuple[Array, Array]]:
    """Cells along one axis, and their weights."""
    at = np.where(np.isfinite(at), at, -1).clip(-2, 2**31)
    if method == "nearest":
        return [(np.copysign(np.floor(abs(at) + 0.5), at).astype(int), np.ones(at.shape))]
    below = np.floor(at).astype(int)
    return [(below, below + 1 - at), (below + 1, at - below)]


def _read(images: Array, index: Array, y: Array, x: Array, fill: Any, method: str) -> Any:
    count, height, width, channels = images.shape
    dtype = images.dtype if method == "nearest" else float  # Which keeps long integers whole.
    framed = np.full((count, height + 2, width + 2, channels), fill, dtype)
    framed[:, 1:-1, 1:-1] = images
    known, total = (index >= 0) & (index < count), np.zeros((), dtype)
    which = np.where(known, index, 0)[:, None, None]
    for (i, down), (j, across) in itertools.product(_taps(y, method), _taps(x, method)):
        pixels = framed[which, i.clip(-1, height) + 1, j.clip(-1, width) + 1]
        weight = (down * across * known[:, None, None])[..., None].astype(dtype)
        total = total + np.where(weight > 0, weight * pixels, 0)
    return np.asarray(total, images.dtype)


def _sampled(k: Kernel, image: Array, index: Array, y: Array, x: Array, fill: Array) -> Any:
    return _read(image, index, y, x, fill, k.attributes["interpolation"])


@entry(kernels.SamplePixels, reference=_sampled, accuracy=_BLENDED)
def sample_pixels(make: Maker, kind: type[kernels.SamplePixels]) -> Iterator[Example]:
    halves = np.array([[[*np.arange(-1.5, 4, 0.5), *_WILD]]])
    grid = halves.reshape(1, -1, 1), halves
    for kernel in map(kind, _METHODS):
        for channels in (1, 3, 6):
            y, x = (make.floats(5, 2, 7, low=-1.5, high=4) for _ in "yx")
            index, fill = make.ints(5, low=0, high=2), make.floats(channels)
            yield Example(kernel, make.floats(2, 3, 4, channels), index, y, x, fill)
        yield Example(kernel, make.spiked(2, 3, 3, 2), [1, 0], *grid, [np.inf, 0.5])
        index = np.array([2, 1, -1, 2**31 - 1])
        yield Example(kernel, make.floats(2, 3, 3, 1), index, *grid, [1.0], computed=(1,))
        for width in make.more(PAST_TEXTURE_SIDE):
            far = [[[0.0, 16383.5, width - 1.25]]]
            yield Example(kernel, make.floats(1, 1, width, 2), [0], [[[0.0]]], far, [0.0, 1.0])
    yield Example(kind("nearest"), make.of("int32", 1, 3, 3, 2), [0], *grid, [7, 2**24 + 1])
    image = make.floats(2, 3, 3, 1)
    yield Invalid(kind(), image, [2], *grid, [0.0])
    yield Invalid(kind(), image, [0], *grid, [0.0, 0.0])
    yield Invalid(kind(), image, [0], halves, make.floats(2, 1, 1), [0.0])
    yield Invalid(kind(), make.ints(2, 3, 3, 1), [0], *grid, [0])
    yield Invalid(kind(), make.floats(2, 0, 3, 1), [0], *grid, [0.0])


def _across(ends: Array, count: int, length: int) -> Any:
    """For each start and end, the coordinates of the samples."""
    start, end = ends.astype(float).T[..., None]
    start, span = start * (length - 1), (end - start) * (length - 1)
    return start + (span * np.arange(count) / (count - 1) if count > 1 else span / 2)


def _cropped(k: kernels.CropAndResize, image: Array, boxes: Array, index: Array) -> Any:
    def places(axis: int) -> Array:
        length = image.shape[1 + axis]
        at = _across(boxes[:, axis::2], k.crop_size[axis], length)
        return np.where((at >= 0) & (at <= length - 1), at, np.nan)

    y, x = places(0)[:, :, None], places(1)[:, None]
    return _read(image.astype(float), index, y, x, k.extrapolation_value, k.method)


@entry(kernels.CropAndResize, reference=_cropped, accuracy=_BLENDED)
def crop_and_resize(make: Maker, kind: type[kernels.CropAndResize]) -> Iterator[Example]:
    whole = np.array([[0, 0, 1, 1], [1, 1, 0, 0], [1, 0.5, 1, 0.5]])
    for method in _METHODS:
        for shape, size in (((5, 7, 3), (4, 6)), ((9, 4, 5), (1, 3)), ((1, 6, 1), (3, 1))):
            boxes, index = _sixteenths(make, 6, 4, low=-0.25, high=1.25), [0, 1, 1, 0, 1, 0]
            yield Example(kind(size, method, -1.5), make.floats(2, *shape), boxes, index)
        # Steps such as 7 / 25 add up to more than the image in float32.
        yield Example(kind((26, 14), method, np.nan), make.floats(1, 8, 8, 1), whole, [0, 0, 0])
        wild = [[value, 0, value, 1] for value in _WILD]
        yield Example(kind((2, 2), method, 9), make.floats(2, 3, 3, 2), wild, [1, 0, 1, 0, 1])
    kernel, image = kind((2, 3), extrapolation_value=1), make.floats(2, 3, 3, 2)
    yield Example(kernel, make.ints(1, 3, 2, 2), whole, [0, 0, 0])
    yield Example(kernel, image, whole, [2, 1, -1], computed=(2,))
    yield Example(kernel, image, make.floats(0, 4), make.ints(0))
    yield from (Invalid(kernel, image, whole, bad) for bad in ([0, 0, 2], [0, -1, 0], [0]))
    yield Invalid(kernel, image[0], whole, [0, 0, 0])
    yield Invalid(kind((0, 2)), image, whole, [0, 0, 0])


def _brought_in(at: Array, length: int, mode: str) -> Array:
    if mode == "constant":
        return at
    if mode == "reflect":
        at = np.fmod(at, 2 * length)  # Two reflections cancel.
        while ((at < -0.5) | (at > length - 0.5)).any():
            at = np.select([at < -0.5, at > length - 0.5], [-1 - at, 2 * length - 1 - at], at)
    if mode == "wrap" and length > 1:
        laps = np.trunc(at / (length - 1)) - (at < 0)
        at = np.where((at < 0) | (at > length - 1), at - length * laps, at)
    return at.clip(0, length - 1)


def _transformed(k: kernels.Transform, image: Array, transforms: Array) -> Any:
    count, height, width, _ = image.shape
    i, j = np.indices(k.output_shape or (height, width))
    a, b, c, d, e, f, g, h = transforms.T[..., None, None]
    divisor = g * j + h * i + 1
    divisor[divisor == 0] = np.nan
    y = _brought_in((d * j + e * i + f) / divisor, height, k.fill_mode)
    x = _brought_in((a * j + b * i + c) / divisor, width, k.fill_mode)
    return _read(image, np.arange(count), y, x, k.fill_value, k.interpolation)


@entry(kernels.Transform, reference=_transformed, accuracy=_BLENDED)
def transform(make: Maker, kind: type[kernels.Transform]) -> Iterator[Example]:
    half_step, horizon = [[1, 0, -0.5, 0, 1, 0.5, 0, 0]], [[1, 0, 0, 0, 1, 0, -0.5, 0]]
    for method in _METHODS:
        for mode in _MODES:
            rows = _sixteenths(make, 2, 8, low=-1, high=1) * [1, 1, 12, 1, 1, 12, 0, 0]
            rows[0, 6:] = 0.125, -0.0625
            yield Example(kind(method, mode, 0.5, (5, 6)), make.floats(2, 4, 3, 5), rows)
            yield Example(kind(method, mode, 1.5), make.floats(2, 1, 5, 3), horizon)
        yield Example(kind(method), make.spiked(1, 3, 4, 2), half_step)
        yield Example(kind(method, fill_value=8), make.ints(2, 3, 4, 1), half_step)
        wild = [[1, 0, value, 0, 1, 0, 0, 0] for value in _WILD]
        for mode in _MODES[:2]:
            yield Example(kind(method, mode, 9), make.floats(5, 2, 3, 1), wild)
    yield Example(kind(), make.of("int32", 1, 3, 4, 2), half_step)
    yield Example(kind(), make.floats(0, 3, 4, 2), half_step)
    image = make.floats(3, 2, 2, 1)
    yield from (Invalid(kind(), image, make.floats(*bad)) for bad in ((2, 8), (1, 9), (8,)))
    yield Invalid(kind(output_shape=(0, 2)), image, half_step)
    yield Invalid(kind(fill_value=np.nan), make.ints(1, 2, 2, 1), half_step)
    yield Invalid(kind(), image[0], half_step)


def _rotated(k: kernels.RotateWithOffset, image: Array) -> Any:
    _, height, width, channels = image.shape
    across, down = np.broadcast_to(k.center, 2)
    center = complex(across * width, down * height)
    # Rounded, so that a quarter turn is one exactly.
    turn = complex(round(math.cos(k.radians), 14), round(math.sin(k.radians), 14))
    result = np.empty_like(image)
    result[:] = [*k.fill_value, 255][:channels] if isinstance(k.fill_value, tuple) else k.fill_value
    i, j = np.indices((height, width))
    source = center + (j + 1j * i - center) * turn
    y, x = np.floor(source.imag + 0.5), np.floor(source.real + 0.5)
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    result[:, inside] = image[:, y[inside].astype(int), x[inside].astype(int)]
    return result


@entry(kernels.RotateWithOffset, reference=_rotated, accuracy=MOVED)
def rotate(make: Maker, kind: type[kernels.RotateWithOffset]) -> Iterator[Example]:
    for radians in (0, 0.7, -2.1, math.pi / 2, math.pi, -math.pi / 2):
        yield Example(kind(radians, -1), make.spiked(2, 4, 5, 1))
        yield Example(kind(radians, (1, 2, 3), (0.25, 0.75)), make.floats(1, 6, 7, 4))
    yield Example(kind(1, (1, 2, 3, 4, 2**24 + 1)), make.of("int32", 1, 4, 4, 5))
    yield Example(kind(1, 3, 1e30), make.floats(1, 2, 2, 1))
    yield Example(kind(1), make.floats(1, 0, 2, 1))
    yield from (Example(kind(0.3), make.floats(1, 300, side, 1)) for side in make.more(700))
    for bad in (kind(np.nan), kind(1, center=np.inf), kind(1, (1, 2))):
        yield Invalid(bad, make.floats(1, 2, 2, 3))
    yield Invalid(kind(1), make.floats(2, 2, 3))


@entry(kernels.FlipLeftRight, reference=lambda k, x: x[:, :, ::-1], accuracy=MOVED)
def flip(make: Maker, kind: type[Kernel]) -> Iterator[Example]:
    yield from moving(make, *((kind(), s) for s in ((2, 3, 5, 3), (1, 2, 4, 6), (1, 2, 0, 1))))
    yield Invalid(kind(), make.floats(2, 2, 3))


_IMAGES: dict[str, Any] = {
    "height": Size(longest=257),
    "width": Size(),
    "channels": Size(longest=17),
    "batch": Choice((1, 2), (3, 8)),
    "most": 5000,
    "networks": [{"height": side, "width": side, "channels": 3} for side in (32, 224)],
}
_SAMPLED: dict[str, Any] = _IMAGES | {"channels": Size()}
_WARPED: dict[str, Any] = _IMAGES | {"height": Size(longest=33), "width": Size(longest=129)}
_READINGS = Choice([(method, "float32") for method in _METHODS], [("nearest", "int32")])
#: The height and width of one image, from those of another.
_SIDES: dict[str, Callable[[int, int], tuple[int, int]]] = {
    "same": lambda height, width: (height, width),
    "larger": lambda height, width: (height * 4 // 3 + 2, width * 3 // 2 + 1),
    "smaller": lambda height, width: (height // 2 + 1, width // 3 + 1),
    "turned": lambda height, width: (width, height),
}


def _pixels(make: Maker, dtype: DType, *shape: int) -> Array:
    return make.floats(*shape) if dtype == "float32" else make.of(dtype, *shape)


def _contrast(method: str, height: int, width: int) -> float:
    """A factor for pixels that keeps the rounding of a large coordinate within _BLENDED."""
    return 1.0 if method == "nearest" else min(1.0, 8 / max(height, width))


@space(
    kernels.SamplePixels,
    **_SAMPLED,
    reading=_READINGS,
    sides=Choice(["same", "smaller"], ["larger", "turned"]),
    grid=Choice(["own", "separable"], ["shared"]),
    # As a detector's regions are: many, and small.
    crossed=[
        *each_of(reading=_READINGS.common, grid=("own", "separable")),
        [{"batch": 35, "height": 5, "width": 7, "channels": n} for n in (3, 8)],
    ],
)
def _sample_pixels_call(
    make: Maker,
    kind: Any,
    batch: int,
    height: int,
    width: int,
    channels: int,
    reading: tuple[str, DType],
    sides: str,
    grid: str,
) -> Example:
    (method, dtype), (rows, columns) = reading, _SIDES[sides](height, width)
    count = batch + (sides != "same")
    grids, separable = 1 if grid == "shared" else count, grid == "separable"
    y = _sixteenths(make, grids, rows, 1 if separable else columns, low=-1, high=height)
    x = _sixteenths(make, grids, 1 if separable else rows, columns, low=-1, high=width)
    image, fill = (
        _pixels(make, dtype, batch, height, width, channels),
        _pixels(make, dtype, channels),
    )
    return Example(kind(method), image, make.random.permutation(count) % batch, y, x, fill)


def _box_sides(make: Maker, boxes: int, count: int, length: int) -> Array:
    """Starts and ends, some reversed or outside, where no rounding picks a pixel or an edge."""
    ends = make.floats(boxes, 2, low=-0.1, high=1.1)
    ends[1:2] = 0, 1
    margin = 4 * EPSILON * length
    while True:
        at = _across(ends, count, length)
        to_edge = np.minimum(abs(at), abs(at - (length - 1)))
        unsure = ((abs(at % 1 - 0.5) < margin) | ((to_edge > 0) & (to_edge < margin))).any(1)
        if not unsure.any():
            return ends
        ends[unsure] = make.floats(unsure.sum(), 2, low=-0.1, high=1.1)


@space(
    kernels.CropAndResize,
    boxes=Size(longest=33),
    rows=Size(longest=17),
    columns=Size(longest=65),
    channels=Size(longest=65),
    batch=Choice((1, 2), (3, 8)),
    sides=Choice(["larger", "smaller"], ["same", "turned"]),
    method=_METHODS,
    outside=(0.0, -1.5),
    most=5000,
    # A detector's regions, and a classifier's input.
    networks=[
        {"boxes": boxes, "rows": side, "columns": side, "channels": channels}
        for boxes, side, channels in ((100, 7, 256), (20, 14, 64), (1, 96, 3))
    ],
)
def _crop_and_resize_call(
    make: Maker,
    kind: Any,
    boxes: int,
    rows: int,
    columns: int,
    channels: int,
    batch: int,
    sides: str,
    method: str,
    outside: float,
) -> Example:
    height, width = _SIDES[sides](rows, columns)
    image = make.floats(batch, height, width, channels) * _contrast(method, height, width)
    ends = [_box_sides(make, boxes, rows, height), _box_sides(make, boxes, columns, width)]
    corners, index = np.stack(ends, -1).reshape(boxes, 4), make.ints(boxes, low=0, high=batch)
    return Example(kind((rows, columns), method, outside), image, corners, index)


def _warps(make: Maker, warp: str, count: int, old: Shape, new: Shape) -> Array:
    """Transforms in sixteenths, under which most of the result comes from inside the image."""
    matrices, (source, result) = np.tile(np.eye(3), (count, 1, 1)), np.array([old, new])[:, ::-1]
    if warp != "identity":
        matrices[:, :2, 2] = make.floats(count, 2, low=-0.3, high=0.3) * (source + 1)
    if warp in ("zoom", "affine", "projective"):
        change = make.floats(count, 2, 2, low=-0.3, high=0.3) * (np.eye(2) if warp == "zoom" else 1)
        matrices[:, :2, :2] = (np.eye(2) + change) * source[:, None] / result
    steps = 1 if warp == "shift" else 16
    matrices = (matrices * steps).round() / steps
    if warp == "projective":  # So coarse that a quotient is on a half, or far from it for float32.
        matrices[:, 2, :2] = make.ints(count, 2, low=1, high=3) / 128
    return matrices.reshape(count, 9)[:, :8]


@space(
    kernels.Transform,
    **_WARPED,
    reading=_READINGS,
    mode=_MODES,
    warp=Choice(["affine", "shift", "projective"], ["zoom", "identity"]),
    sides=Choice([None, "smaller"], ["same", "larger", "turned"]),
    shared=(False, True),
    fill=(0.0, 2.0),
)
def _transform_call(
    make: Maker,
    kind: Any,
    batch: int,
    height: int,
    width: int,
    channels: int,
    reading: tuple[str, DType],
    mode: str,
    warp: str,
    sides: str | None,
    shared: bool,
    fill: float,
) -> Example:
    (method, dtype), size = reading, _SIDES[sides or "same"](height, width)
    image, contrast = (
        _pixels(make, dtype, batch, height, width, channels),
        _contrast(method, height, width),
    )
    k = kind(method, mode, fill * contrast, size if sides else None)
    transforms = _warps(make, warp, 1 if shared else batch, (height, width), size)
    return Example(k, image * contrast if contrast < 1 else image, transforms)


# About a whole pixel, these turn each pixel to a multiple of 1/5, 1/13 or 1/181: never near a half.
_OBLIQUE = (math.atan2(3, 4), math.atan2(-12, -5), math.atan2(19, 180))


@space(
    kernels.RotateWithOffset,
    **_IMAGES,
    radians=Choice([_OBLIQUE[0], math.pi / 2], [0.0, math.pi, -math.pi / 2, *_OBLIQUE[1:]]),
    center=Choice([0.5, (0.25, 0.75)], [0.0]),
    fill=Choice([0.0, "colour"], [7.0]),
    dtype=Choice(["float32"], ["int32"]),
)
def _rotate_call(
    make: Maker,
    kind: Any,
    batch: int,
    height: int,
    width: int,
    channels: int,
    radians: float,
    center: Any,
    fill: Any,
    dtype: DType,
) -> Example:
    if radians in _OBLIQUE:
        across, down = (np.floor(np.multiply(center, (width, height))) / (width, height)).tolist()
        center = across if across == down else (across, down)
    if fill == "colour":  # One for three channels serves four as well.
        fill = tuple(range(3, 3 + (3 if channels == 4 else channels)))
    return Example(kind(radians, fill, center), make.of(dtype, batch, height, width, channels))


@space(kernels.FlipLeftRight, **_IMAGES, dtype=Choice(STORED[:1], STORED[1:]))
def _flip_call(
    make: Maker,
    kind: type[Kernel],
    batch: int,
    height: int,
    width: int,
    channels: int,
    dtype: DType,
) -> Example:
    return Example(kind(), make.of(dtype, batch, height, width, channels))
