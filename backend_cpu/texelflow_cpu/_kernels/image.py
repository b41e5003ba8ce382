import numpy as np

from texelflow.extend import Array
from texelflow.kernels.image import SamplePixels
from texelflow_cpu._table import cpu


def _blend(a: Array, b: Array, share: Array) -> Array:
    y: Array = b - a
    finite = np.isfinite(y)
    y *= share
    y += a
    if finite.all():
        return y
    return np.where(finite, y, np.where(share > 0, a * (1 - share) + b * share, a))


def _cell_and_share(at: Array, length: int, nearest: bool) -> tuple[Array, Array]:
    at = np.where((at > (-0.5 if nearest else -1)) & (at < length), at, -2)
    cell = np.floor(at)
    share = at - cell
    return cell.astype(np.intp) + (nearest & (share >= 0.5)), share[..., None]


@cpu.register(SamplePixels)
def sample_pixels(
    k: SamplePixels, image: Array, index: Array, y: Array, x: Array, fill: Array
) -> Array:
    count, height, width, channels = image.shape
    nearest, table = k.interpolation == "nearest", image.reshape(-1, channels)
    first_row = index.astype(np.intp)[:, None, None] * height

    def pixel(row: Array, column: Array) -> Array:
        values: Array = table.take((first_row + row) * width + column, 0, mode="clip")
        outside = ((row < 0) | (row >= height)) | ((column < 0) | (column >= width))
        if outside.any():
            values[np.broadcast_to(outside, values.shape[:3])] = fill
        return values

    top, down = _cell_and_share(y, height, nearest)
    left, across = _cell_and_share(x, width, nearest)
    if nearest:
        sampled = pixel(top, left)
    else:
        # Spelled out over the channels, so that numpy's inner loop spans a whole row.
        across = across.repeat(channels, 3)
        upper, lower = (_blend(pixel(r, left), pixel(r, left + 1), across) for r in (top, top + 1))
        sampled = _blend(upper, lower, down)
    sampled[(index < 0) | (index >= count)] = 0
    return sampled
