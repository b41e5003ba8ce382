import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, Kernel
from texelflow.kernels import image as kernels
from texelflow_conformance._accuracy import Absolute
from texelflow_conformance._entries.shape import MOVED, moving
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_TEXTURE_SIDE, Maker

# A few roundings of a coordinate up to 32, between pixels up to 4 apart. Parameters are sixteenths,
# so that which pixel is nearest, and which side of an edge, never rests on a rounding.
_BLENDED = Absolute(4e-5)
_METHODS: tuple[kernels.Interpolation, ...] = ("bilinear", "nearest")
_MODES: tuple[kernels.FillMode, ...] = ("constant", "nearest", "reflect", "wrap")
_WILD = (np.nan, np.inf, -np.inf, 1e30, -3e9)


def _sixteenths(make: Maker, *shape: int, low: float, high: float) -> Array:
    return make.ints(*shape, low=int(16 * low), high=int(16 * high) + 1) / 16


def _taps(at: float, method: str) -> list[tuple[int, float]]:
    if not math.isfinite(at):
        return [(-1, 1)]
    if method == "nearest":
        return [(int(math.copysign(math.floor(abs(at) + 0.5), at)), 1)]
    below = math.floor(at)
    return [(below, 1)] if at == below else [(below, below + 1 - at), (below + 1, at - below)]


def _read(image: Array, y: Any, x: Any, fill: Any, method: str) -> Any:
    height, width, _ = image.shape
    terms = [
        down * across * (image[i, j] if 0 <= i < height and 0 <= j < width else fill)
        for i, down in _taps(y, method)
        for j, across in _taps(x, method)
    ]
    return sum(terms[1:], terms[0])


def _sampled(k: Kernel, image: Array, index: Array, y: Array, x: Array, fill: Array) -> Any:
    y, x, which = np.broadcast_arrays(y, x, index[:, None, None])
    result = np.zeros(y.shape + fill.shape, image.dtype)
    for at in np.ndindex(y.shape):
        if 0 <= which[at] < len(image):
            result[at] = _read(image[which[at]], y[at], x[at], fill, k.attributes["interpolation"])
    return result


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


def _across(start: float, end: float, count: int, length: int) -> list[float]:
    start, span = start * (length - 1), (end - start) * (length - 1)
    places = [start + span * i / (count - 1) for i in range(count)] if count > 1 else []
    return [at if 0 <= at <= length - 1 else math.nan for at in places or [start + span / 2]]


def _cropped(k: kernels.CropAndResize, image: Array, boxes: Array, index: Array) -> Any:
    (count, height, width, channels), (rows, columns) = image.shape, k.crop_size
    result = np.zeros((len(boxes), rows, columns, channels))
    for crop, (y1, x1, y2, x2), which in zip(result, boxes, index, strict=True):
        for i, y in enumerate(_across(y1, y2, rows, height) if 0 <= which < count else ()):
            for j, x in enumerate(_across(x1, x2, columns, width)):
                crop[i, j] = _read(image[which], y, x, k.extrapolation_value, k.method)
    return result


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


def _brought_in(at: float, length: int, mode: str) -> float:
    if mode == "constant" or math.isnan(at):
        return at
    if mode == "reflect":
        while not -0.5 <= at <= length - 0.5:
            at = -1 - at if at < 0 else 2 * length - 1 - at
    if mode == "wrap" and length > 1 and not 0 <= at <= length - 1:
        at -= length * (int(at / (length - 1)) - (at < 0))
    return min(max(at, 0), length - 1)


def _transformed(k: kernels.Transform, image: Array, transforms: Array) -> Any:
    count, height, width, channels = image.shape
    result = np.full((count, *(k.output_shape or (height, width)), channels), k.fill_value)
    for n, i, j in np.ndindex(result.shape[:3]):
        x, y, divisor = np.append(transforms[n % len(transforms)], 1).reshape(3, 3) @ [j, i, 1]
        if divisor:
            y = _brought_in(y / divisor, height, k.fill_mode)
            x = _brought_in(x / divisor, width, k.fill_mode)
            result[n, i, j] = _read(image[n], y, x, k.fill_value, k.interpolation)
    return result.astype(image.dtype)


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
    for i, j in np.ndindex(height, width):
        source = center + (complex(j, i) - center) * turn
        y, x = math.floor(source.imag + 0.5), math.floor(source.real + 0.5)
        if 0 <= y < height and 0 <= x < width:
            result[:, i, j] = image[:, y, x]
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
