import math

import numpy as np

from texelflow._base.dtypes import KEPT_DTYPES, promote
from texelflow._base.spec import Array
from texelflow._ops import every as ops
from texelflow._runtime.dispatch import DECOMPOSITIONS, apply
from texelflow._runtime.tensor import Tensor, as_tensor
from texelflow._transforms.autodiff import stop_gradient
from texelflow.kernels import image as kernels

#: A coordinate with only the fill on either side of it.
_OUTSIDE = -2.0


def _blend(a: Tensor, b: Tensor, share: Tensor) -> Tensor:
    """Exact between equal values, and blind to a non-finite b that has no share."""
    # The share's gradient never meets a non-finite pixel: a product with 0 would not clear that.
    step, fixed = b - a, stop_gradient(share)
    finite, weighted = ops.isfinite(step), ops.where(share > 0, a * (1 - fixed) + b * fixed, a)
    return ops.where(finite, a + ops.where(finite, step, 0) * share, weighted)


def _cell_and_share(at: Tensor, length: int, nearest: bool) -> tuple[Tensor, Tensor]:
    at = ops.where((at > (-0.5 if nearest else -1)) & (at < length), at, _OUTSIDE)
    cell = ops.floor(at)
    share = at - cell
    if nearest:
        cell = ops.where(share >= 0.5, cell + 1, cell)
    return cell.astype("int32"), ops.expand_dims(share, -1)


@DECOMPOSITIONS.register(kernels.SamplePixels)
def sample_pixels(
    k: kernels.SamplePixels, image: Tensor, index: Tensor, y: Tensor, x: Tensor, fill: Tensor
) -> Tensor:
    count, height, width, channels = image.shape
    nearest, pixel_count = k.interpolation == "nearest", count * height * width
    table = ops.concatenate([image.reshape(pixel_count, channels), fill.reshape(1, channels)])
    known = ops.gather(ops.ones(count, "bool"), index).reshape(index.size, 1, 1)
    first_row = index.reshape(known.shape) * height

    def pixel(row: Tensor, column: Tensor) -> Tensor:
        inside = known & (row >= 0) & (row < height) & (column >= 0) & (column < width)
        return ops.gather(table, ops.where(inside, (first_row + row) * width + column, pixel_count))

    top, down = _cell_and_share(y, height, nearest)
    left, across = _cell_and_share(x, width, nearest)
    if nearest:
        sampled = pixel(top, left)
    else:
        upper, lower = (_blend(pixel(r, left), pixel(r, left + 1), across) for r in (top, top + 1))
        sampled = _blend(upper, lower, down)
    return ops.where(ops.expand_dims(known, -1), sampled, 0)


def _spaced(start: Tensor, end: Tensor, count: int, length: int) -> Tensor:
    """`count` coordinates across each box. It divides last, so that edges and pixels are hit."""
    parts = count - 1 or 2
    steps = ops.arange(count, dtype=start.dtype) if count > 1 else 1.0
    scaled = start * (parts - steps) + end * steps
    at = ops.minimum(scaled * (length - 1) / parts, length - 1)
    return ops.where((scaled >= 0) & (scaled <= parts) if length > 1 else at == 0, at, _OUTSIDE)


@DECOMPOSITIONS.register(kernels.CropAndResize)
def crop_and_resize(k: kernels.CropAndResize, image: Tensor, boxes: Tensor, ind: Tensor) -> Tensor:
    (_, height, width, channels), (rows, columns) = image.shape, k.crop_size
    y1, x1, y2, x2 = ops.split(boxes, 4, 1)
    y = ops.expand_dims(_spaced(y1, y2, rows, height), 2)
    x = ops.expand_dims(_spaced(x1, x2, columns, width), 1)
    fill = ops.full(channels, k.extrapolation_value, image.dtype)
    return apply(kernels.SamplePixels(k.method), image, ind, y, x, fill)


def _folded(at: Tensor, length: int, mode: kernels.FillMode) -> Tensor:
    """A coordinate brought into the image."""
    last = length - 1
    if mode == "constant":
        return at
    if mode == "reflect":
        at = at % (2 * length)
        at = ops.where(at >= length, 2 * length - 1 - at, at)
    if mode == "wrap" and last:
        # As in TensorFlow, laps are counted in length - 1, but are each `length` long.
        laps = ops.floor(abs(at) / last) * length
        at = ops.where(at < 0, at + (laps + length), ops.where(at > last, at - laps, at))
    # On the last pixel, a slope would lead on to the fill value, which these modes never show.
    return ops.where(at >= last, float(last), ops.maximum(at, 0))


@DECOMPOSITIONS.register(kernels.Transform)
def transform(k: kernels.Transform, image: Tensor, transforms: Tensor) -> Tensor:
    count, height, width, channels = image.shape
    rows, columns = k.output_shape or (height, width)
    dtype = KEPT_DTYPES[promote(image.spec.dtype, transforms.spec.dtype)]
    a, b, c, d, e, f, g, h = ops.split(ops.expand_dims(transforms.astype(dtype), 2), 8, 1)
    x, y = ops.arange(columns, dtype=dtype), ops.arange(rows, dtype=dtype).reshape(rows, 1)
    divisor = g * x + h * y + 1
    # Not a division by NaN, which would spoil the gradient of the whole transform.
    lost = divisor == 0
    divisor = ops.where(lost, 1, divisor)
    from_x = _folded((a * x + b * y + c) / divisor, width, k.fill_mode)
    from_y = _folded((d * x + e * y + f) / divisor, height, k.fill_mode)
    source = image if k.interpolation == "nearest" else image.astype(dtype)
    fill = ops.full(channels, k.fill_value, source.dtype)
    inputs = (source, ops.arange(count), ops.where(lost, _OUTSIDE, from_y), from_x, fill)
    return apply(kernels.SamplePixels(k.interpolation), *inputs).astype(image.dtype)


def _floor_of_sums(by_row: Array, by_column: Array) -> Tensor:
    """Whole and fractional parts are added apart, so float32 loses nothing in a large image."""
    (row, row_part), (column, column_part) = (
        map(as_tensor, np.divmod(terms, 1)) for terms in (by_row[None, :, None], by_column)
    )
    return row + column + ops.floor(row_part + column_part)


@DECOMPOSITIONS.register(kernels.RotateWithOffset)
def rotate_with_offset(k: kernels.RotateWithOffset, image: Tensor) -> Tensor:
    count, height, width, channels = image.shape
    center_x, center_y = k._center_xy[0] * width, k._center_xy[1] * height
    dx, dy = np.arange(width) - center_x, np.arange(height) - center_y
    sin, cos = math.sin(k.radians), math.cos(k.radians)
    x = _floor_of_sums(center_x + 0.5 - dy * sin, dx * cos)
    y = _floor_of_sums(center_y + 0.5 + dy * cos, dx * sin)
    fill = as_tensor(k._fill(channels), image.spec.dtype)
    return apply(kernels.SamplePixels("nearest"), image, ops.arange(count), y, x, fill)


@DECOMPOSITIONS.register(kernels.FlipLeftRight)
def flip_left_right(k: kernels.FlipLeftRight, image: Tensor) -> Tensor:
    return ops.flip(image, 2)
