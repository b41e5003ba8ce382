"""Fourier transforms, frames and windows."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy.typing as npt

from texelflow._base.dtypes import DOUBLES, FLOATS, as_dtype
from texelflow._base.spec import normalize_axes, normalize_axis
from texelflow._ops._arguments import Axes, number, promoted
from texelflow._ops.arrange import roll
from texelflow._ops.complex import conj, real
from texelflow._ops.create import arange, ones
from texelflow._ops.gather import gather
from texelflow._ops.shape import moveaxis, pad
from texelflow._ops.slicing import concatenate
from texelflow._ops.unary import cos
from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow.kernels.spectral import FFT, IFFT

__all__ = [
    "fft",
    "fftfreq",
    "fftshift",
    "frame",
    "hamming_window",
    "hann_window",
    "hfft",
    "ifft",
    "ifftshift",
    "ihfft",
    "irfft",
    "rfft",
    "rfftfreq",
    "stft",
]

Norm: TypeAlias = Literal["backward", "ortho", "forward"]
#: The power of the length by which the forward transform divides.
_POWERS = {"backward": 0, "ortho": 0.5, "forward": 1}


def _positive(op: str, name: str, value: int) -> int:
    if operator.index(value) < 1:
        raise ValueError(f"{op}: {name} must be at least 1, got {value}")
    return operator.index(value)


def _extended(x: Tensor, axis: int, length: int, value: float = 0) -> Tensor:
    widths = [(0, 0)] * x.ndim
    widths[axis] = (0, length - x.shape[axis])
    return pad(x, widths, constant_values=value) if length > x.shape[axis] else x


def _signals(op: str, x: TensorLike, n: int | None, axis: int) -> Tensor:
    """x as complex numbers with `axis` last, cut or padded to length n."""
    x = moveaxis(x, axis, -1)
    n = _positive(op, "the length", x.shape[-1] if n is None else n)
    x = x[..., :n] if n < x.shape[-1] else _extended(x, -1, n)
    return promoted(x, at_least="complex64")[0]


def _transformed(z: Tensor, norm: Norm, inverse: bool) -> Tensor:
    if norm not in _POWERS:
        raise ValueError(f"a transform's norm is one of {list(_POWERS)}, got {norm!r}")
    y, power = apply(IFFT() if inverse else FFT(), z), _POWERS[norm]
    return y * z.shape[-1] ** (power if inverse else -power) if power else y


def fft(x: TensorLike, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The discrete Fourier transform along an axis, which is first cut or padded to length `n`.

    `norm` names the direction that divides by the length; with "ortho", both divide by its root.
    """
    return moveaxis(_transformed(_signals("fft", x, n, axis), norm, False), -1, axis)


def ifft(x: TensorLike, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `fft`."""
    return moveaxis(_transformed(_signals("ifft", x, n, axis), norm, True), -1, axis)


def _from_real(
    op: str, x: TensorLike, n: int | None, axis: int, norm: Norm, inverse: bool
) -> Tensor:
    x = as_tensor(x)
    if x.spec.kind == "complex":
        raise TypeError(f"{op} takes a real tensor, got {x.spec}; use {'i' * inverse}fft")
    y = _transformed(_signals(op, x, n, axis), norm, inverse)
    return moveaxis(y[..., : y.shape[-1] // 2 + 1], -1, axis)


def _to_real(op: str, x: TensorLike, n: int | None, axis: int, norm: Norm, inverse: bool) -> Tensor:
    x = moveaxis(x, axis, -1)
    n = _positive(op, "the length", 2 * (x.shape[-1] - 1) if n is None else n)
    half = _signals(op, x, n // 2 + 1, -1)
    whole = concatenate([half, conj(half[..., (n - 1) // 2 : 0 : -1])], -1)
    return moveaxis(real(_transformed(whole, norm, inverse)), -1, axis)


def rfft(x: TensorLike, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The first n // 2 + 1 frequencies of the `fft` of a real tensor. The others mirror them."""
    return _from_real("rfft", x, n, axis, norm, False)


def irfft(x: TensorLike, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `rfft`: `n` real values, by default 2 * (m - 1) for m frequencies."""
    return _to_real("irfft", x, n, axis, norm, True)


def hfft(x: TensorLike, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The real `fft` of a Hermitian signal of length `n`, given its first n // 2 + 1 values."""
    return _to_real("hfft", x, n, axis, norm, False)


def ihfft(x: TensorLike, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `hfft`."""
    return _from_real("ihfft", x, n, axis, norm, True)


def _in_floats(
    op: str, counts: Tensor, dtype: npt.DTypeLike, f: Callable[[Tensor], Tensor]
) -> Tensor:
    """f in this dtype. It is worked out in at least float32, as float16 holds few counts."""
    if (name := as_dtype(dtype)) not in FLOATS:
        raise TypeError(f"{op} gives floats, not {name}")
    return f(counts.astype(dtype if name in DOUBLES else "float32")).astype(dtype)


def _frequencies(op: str, cycles: Tensor, n: int, d: float, dtype: npt.DTypeLike) -> Tensor:
    return _in_floats(op, cycles, dtype, lambda x: x / (_positive(op, "n", n) * number(d)))


def fftfreq(n: int, d: float = 1.0, *, dtype: npt.DTypeLike = "float32") -> Tensor:
    """The frequency of each result of `fft`, for n samples that lie `d` apart."""
    return _frequencies("fftfreq", ifftshift(arange(n) - n // 2), n, d, dtype)


def rfftfreq(n: int, d: float = 1.0, *, dtype: npt.DTypeLike = "float32") -> Tensor:
    """The frequency of each result of `rfft`, for n samples that lie `d` apart."""
    return _frequencies("rfftfreq", arange(n // 2 + 1), n, d, dtype)


def _half_rolled(x: Tensor, axes: Axes, direction: int) -> Tensor:
    for axis in normalize_axes(axes, x.ndim):
        x = roll(x, direction * (x.shape[axis] // 2), axis)
    return x


def fftshift(x: TensorLike, axes: Axes = None) -> Tensor:
    """Move the frequency 0 to the middle of these axes, or of all."""
    return _half_rolled(as_tensor(x), axes, 1)


def ifftshift(x: TensorLike, axes: Axes = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _half_rolled(as_tensor(x), axes, -1)


def _raised_cosine(
    op: str, length: int, level: float, periodic: bool | None, dtype: npt.DTypeLike
) -> Tensor:
    if _positive(op, "the length", length) == 1:
        return ones(1, dtype)
    period = length if (length % 2 == 0 if periodic is None else periodic) else length - 1
    step = 2 * math.pi / period
    return _in_floats(op, arange(length), dtype, lambda i: level - (1 - level) * cos(i * step))


def hann_window(
    length: int, *, periodic: bool | None = None, dtype: npt.DTypeLike = "float32"
) -> Tensor:
    """A Hann window. By default it is TensorFlow's: periodic if even in length, else symmetric."""
    return _raised_cosine("hann_window", length, 0.5, periodic, dtype)


def hamming_window(
    length: int, *, periodic: bool | None = None, dtype: npt.DTypeLike = "float32"
) -> Tensor:
    """A Hamming window, by default periodic if even in length, else symmetric."""
    return _raised_cosine("hamming_window", length, 0.54, periodic, dtype)


def frame(
    signal: TensorLike,
    frame_length: int,
    frame_step: int,
    *,
    pad_end: bool = False,
    pad_value: float = 0,
    axis: int = -1,
) -> Tensor:
    """Replace an axis by two: frames that start every `frame_step` elements, and their elements.

    Frames that run past the end are dropped or, with `pad_end`, filled up with `pad_value`.
    """
    x = as_tensor(signal)
    axis = normalize_axis(axis, x.ndim)
    length = _positive("frame", "frame_length", frame_length)
    step = _positive("frame", "frame_step", frame_step)
    starts = range(0, x.shape[axis] - (0 if pad_end else length - 1), step)
    if starts:
        x = _extended(x, axis, starts[-1] + length, pad_value)
    return gather(x, arange(0, starts.stop, step).reshape(len(starts), 1) + arange(length), axis)


def stft(
    signal: TensorLike,
    frame_length: int,
    frame_step: int,
    fft_length: int | None = None,
    window_fn: Callable[[int], TensorLike] | None = hann_window,
    *,
    pad_end: bool = False,
) -> Tensor:
    """The `rfft` of each windowed `frame` of the last axis, as (..., frames, frequencies).

    `fft_length` is by default the first power of two that holds a frame.
    """
    frames = frame(signal, frame_length, frame_step, pad_end=pad_end)
    if fft_length is None:
        fft_length = 1 << (frames.shape[-1] - 1).bit_length()
    if window_fn in (hann_window, hamming_window) and frames.spec.dtype in DOUBLES:
        window_fn = functools.partial(window_fn, dtype=frames.dtype)
    return rfft(frames if window_fn is None else frames * window_fn(frame_length), fft_length)
