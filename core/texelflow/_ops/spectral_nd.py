"""Fourier transforms along several axes. `s` holds the length of each, or -1 for its own."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from texelflow._base.spec import normalize_axis
from texelflow._ops._arguments import ints, promoted
from texelflow._ops.spectral import Norm, fft, ifft, irfft, rfft
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor

__all__ = ["fft2", "fftn", "ifft2", "ifftn", "irfft2", "irfftn", "rfft2", "rfftn"]

_Several: TypeAlias = Sequence[int] | None
#: A length, or None for the transform's default, and an axis.
_Step: TypeAlias = tuple[int | None, int]


def _steps(op: str, x: Tensor, s: _Several, axes: _Several, least: int = 0) -> list[_Step]:
    if axes is None:
        axes = range(x.ndim) if s is None else range(-len(ints(s)), 0)
    axes = [normalize_axis(axis, x.ndim) for axis in ints(axes)]
    lengths = [None] * len(axes) if s is None else ints(s)
    if len(lengths) != len(axes):
        raise ValueError(f"{op}: the lengths {list(lengths)} do not match the axes {axes}")
    if len(axes) < least:
        raise ValueError(f"{op} needs an axis of {x.spec} to transform")
    return [(x.shape[i] if n == -1 else n, i) for n, i in zip(lengths, axes, strict=True)]


def _along(transform: Callable[..., Tensor], x: Tensor, steps: list[_Step], norm: Norm) -> Tensor:
    for n, axis in steps:
        x = transform(x, n, axis, norm)
    return promoted(x, at_least="complex64")[0]


def fftn(
    x: TensorLike, s: _Several = None, axes: _Several = None, norm: Norm = "backward"
) -> Tensor:
    """`fft` along each of `axes`: by default all of them, or as many last ones as `s` has."""
    x = as_tensor(x)
    return _along(fft, x, _steps("fftn", x, s, axes), norm)


def ifftn(
    x: TensorLike, s: _Several = None, axes: _Several = None, norm: Norm = "backward"
) -> Tensor:
    """The inverse of `fftn`."""
    x = as_tensor(x)
    return _along(ifft, x, _steps("ifftn", x, s, axes), norm)


def rfftn(
    x: TensorLike, s: _Several = None, axes: _Several = None, norm: Norm = "backward"
) -> Tensor:
    """`rfft` along the last of `axes`, and `fft` along the others."""
    x = as_tensor(x)
    *others, last = _steps("rfftn", x, s, axes, least=1)
    return _along(fft, rfft(x, *last, norm), others, norm)


def irfftn(
    x: TensorLike, s: _Several = None, axes: _Several = None, norm: Norm = "backward"
) -> Tensor:
    """The inverse of `rfftn`. `s` holds the lengths of the result."""
    x = as_tensor(x)
    *others, last = _steps("irfftn", x, s, axes, least=1)
    return irfft(_along(ifft, x, others, norm), *last, norm)


def fft2(
    x: TensorLike, s: _Several = None, axes: _Several = (-2, -1), norm: Norm = "backward"
) -> Tensor:
    """`fftn`, by default along the last two axes."""
    return fftn(x, s, axes, norm)


def ifft2(
    x: TensorLike, s: _Several = None, axes: _Several = (-2, -1), norm: Norm = "backward"
) -> Tensor:
    """`ifftn`, by default along the last two axes."""
    return ifftn(x, s, axes, norm)


def rfft2(
    x: TensorLike, s: _Several = None, axes: _Several = (-2, -1), norm: Norm = "backward"
) -> Tensor:
    """`rfftn`, by default along the last two axes."""
    return rfftn(x, s, axes, norm)


def irfft2(
    x: TensorLike, s: _Several = None, axes: _Several = (-2, -1), norm: Norm = "backward"
) -> Tensor:
    """`irfftn`, by default along the last two axes."""
    return irfftn(x, s, axes, norm)
