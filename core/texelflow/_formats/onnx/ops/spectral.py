"""Fourier transforms. A last axis of 1 holds real numbers, and one of 2 complex ones."""

import numpy as np

from texelflow._base.spec import normalize_axis
from texelflow._formats.onnx.elements import FLOAT, held_as
from texelflow._formats.onnx.table import cast, onnx_op
from texelflow._graphs.table import Known
from texelflow._ops import every as ops
from texelflow._ops._arguments import unhalved
from texelflow._runtime.tensor import Tensor, from_host


def _transformed(x: Tensor, length: int | None, axis: int, inverse: int, onesided: int) -> Tensor:
    if x.shape[-1] not in (1, 2) or (onesided and x.shape[-1] != 1 + bool(inverse)):
        kind = (
            "1 or 2" if not onesided else "2, for complex input" if inverse else "1, for real input"
        )
        raise ValueError(f"the last axis of {x.spec} must be {kind}")
    parts = ops.unstack(unhalved(x), -1)
    signal = parts[0] if len(parts) == 1 else ops.complex(*parts)
    if inverse and onesided:
        return ops.irfft(signal, length, axis)[..., None]
    y = (ops.ifft if inverse else ops.rfft if onesided else ops.fft)(signal, length, axis)
    return ops.stack([ops.real(y), ops.imag(y)], -1)


@onnx_op("DFT")
def dft(
    x: Tensor,
    length: Known | None = None,
    given_axis: Known | None = None,
    *,
    opset: int,
    axis: int = 1,
    inverse: int = 0,
    onesided: int = 0,
) -> Tensor:
    stated = given_axis.item() if given_axis is not None else -2 if opset >= 20 else axis
    if (axis := normalize_axis(stated, x.ndim)) == x.ndim - 1:
        raise ValueError("the last axis holds real and imaginary parts, so it is not transformed")
    y = _transformed(x, None if length is None else length.item(), axis, inverse, onesided)
    return cast(y, x.spec.dtype)


@onnx_op("STFT")
def stft(
    x: Tensor,
    step: Known,
    window: Tensor | None = None,
    length: Known | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    signal = unhalved(x[..., None] if x.ndim == 2 else x)  # PyTorch leaves the last axis out.
    whole = signal.spec.require(ndim=3).shape[1]
    size = length.item() if length is not None else whole if window is None else window.size
    if window is not None and window.shape != (size,):
        raise ValueError(f"the window {window.spec} does not fit frames of {size}")
    frames = ops.frame(ops.moveaxis(signal, 2, 0), size, step.item())
    frames = frames if window is None else frames * window
    return cast(_transformed(ops.moveaxis(frames, 0, 3), None, 2, 0, onesided), x.spec.dtype)


@onnx_op("MelWeightMatrix", kind="host")
def mel_weights(
    bands: Tensor,
    length: Tensor,
    rate: Tensor,
    lowest: Tensor,
    highest: Tensor,
    *,
    output_datatype: int = FLOAT,
) -> Tensor:
    """Triangles whose corners are frequencies of the transform, evenly spaced in mels."""
    bins = np.arange(length.item() // 2 + 1)[:, None]
    ends = np.array([lowest.item(), highest.item()])
    per_hertz = (length.item() + 1) / rate.item()
    if ends.min() < 0 or ends.max() * per_hertz >= len(bins) + 1:
        raise ValueError(f"the edges {ends.tolist()} must lie from 0 to half the sample rate")
    low, high = np.log1p(ends / 700)
    mels = np.linspace(low, high, bands.item() + 2, endpoint=False)
    corners = np.floor(700 * np.expm1(mels) * per_hertz)
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    reach = np.where(bins < peak, peak - left, right - peak).clip(1)
    return from_host((1 - abs(bins - peak) / reach).clip(0), held_as(output_datatype))
