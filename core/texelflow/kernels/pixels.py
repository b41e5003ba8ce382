"""Kernels that go from and to 8-bit pixels, held in a uint8 array or a PIL image."""

import itertools
import sys
import warnings
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from texelflow._base.dtypes import INTEGERS, REAL
from texelflow._base.kernel import HostKernel
from texelflow._base.spec import Array, Spec

_serials = itertools.count()


def _is_pil_image(value: object) -> bool:
    # Whoever holds such an image has imported Pillow already.
    return "PIL.Image" in sys.modules and isinstance(value, sys.modules["PIL.Image"].Image)


def _require_image(image: Spec, *channels: int) -> None:
    if image.ndim != 2 and (image.ndim != 3 or image.shape[2] not in channels):
        raise ValueError(f"expected [height, width], with or without {channels} channels after")


def _require_levels(image: Array, highest: int) -> None:
    if (outside := ~((image >= 0) & (image <= highest))).any():
        raise ValueError(f"{image.dtype} pixels run from 0 to {highest}, got {image[outside][0]}")


def _as_rgba(levels: Array, alpha: float) -> Array:
    """From grey or RGB, either with an alpha channel of its own or without."""
    levels = np.atleast_3d(levels)
    rgba = np.empty((*levels.shape[:2], 4), np.uint8)
    rgba[..., :3] = levels[..., :3] if levels.shape[2] > 2 else levels[..., :1]
    rgba[..., 3] = alpha if levels.shape[2] % 2 else levels[..., -1]
    return rgba


class FromPixels(HostKernel):
    """Gives the first `num_channels` of red, green, blue and alpha, as int32."""

    inputs = ("pixels",)

    num_channels: int = 3

    def bind(self, named: Mapping[str, Any]) -> list[Any]:
        [pixels] = super().bind(named)
        if not _is_pil_image(pixels):
            return [pixels]
        image: Any = pixels
        if image.mode[0] in "IF":
            raise ValueError(f"an image of mode {image.mode} is not 8-bit; use tx.tensor for it")
        # As an array, a palette or CMYK image would pass for grey or RGBA.
        return [np.asarray(image.convert("RGBA"))]

    def infer(self, pixels: Spec) -> tuple[()]:
        _require_image(pixels.require(*INTEGERS), 1, 2, 3, 4)
        if not 1 <= self.num_channels <= 4:
            raise ValueError(f"num_channels must be from 1 to 4, got {self.num_channels}")
        return ()

    def compute(self, pixels: Array) -> Array:
        _require_levels(pixels, 255)
        rgba = _as_rgba(pixels, 255)
        kept, alpha = rgba[..., : self.num_channels], rgba[..., 3:]
        if (alpha != alpha[:1, :1]).any() and (kept == kept[:1, :1]).all():
            warnings.warn(
                "the picture is blank without its alpha channel; pass num_channels=4, or put it "
                "on a background first",
                stacklevel=1,
            )
        return kept.astype(np.int32)


class _Canvas:
    """Makes an attribute of a canvas. It is held weakly, since validated kernels are cached."""

    def __init__(self, target: Any) -> None:
        if isinstance(target, np.ndarray):
            if target.dtype != np.uint8 or not target.flags.writeable:
                raise TypeError("Draw: an array must be uint8 and writable to be a canvas")
        elif not _is_pil_image(target) or target.mode not in ("L", "LA", "RGB", "RGBA"):
            raise TypeError("Draw: a canvas is a uint8 array, or an L, LA, RGB or RGBA PIL image")
        self._target, self._serial = weakref.ref(target), next(_serials)

    def __repr__(self) -> str:
        return f"<canvas {self._serial}>"

    def paint(self, rgba: Array, grey: bool) -> None:
        target = self._target()
        if target is None:
            raise ValueError("the canvas no longer exists; keep a reference to it")
        pil = _is_pil_image(target)
        shape = (*target.size[::-1], len(target.mode)) if pil else target.shape
        layouts: dict[tuple[int, ...], Any] = {(3,): slice(3), (4,): slice(4)}
        if grey:
            layouts |= {(): 0, (1,): slice(1), (2,): [0, 3]}
        if shape[:2] != rgba.shape[:2] or shape[2:] not in layouts:
            raise ValueError(f"a canvas of shape {list(shape)} cannot hold this image")
        if pil:
            target.paste(sys.modules["PIL.Image"].fromarray(rgba))
        else:
            target[...] = rgba[..., layouts[shape[2:]]]


def _alpha_in(options: Mapping[str, Any], default: float) -> Any:
    """From TensorFlow.js's options, in either spelling. Those for a browser's context are moot."""
    for key, value in options.items():
        if key in ("image_options", "imageOptions"):
            default = _alpha_in(value or {}, default)
        elif key == "alpha":
            default = value
        elif key not in ("context_options", "contextOptions"):
            raise ValueError(f"Draw: unknown option {key!r}; use alpha, or image_options with it")
    return default


class Draw(HostKernel):
    """Gives an image's RGBA levels as int32, and paints them on a canvas of its size, if given.

    Floats run from 0 to 1, and integers from 0 to 255. `alpha` is for an image that has none.
    """

    inputs = ("image",)

    canvas: _Canvas | None = None
    alpha: float = 1.0

    def __init__(
        self, canvas: Any = None, options: Mapping[str, Any] | None = None, alpha: float = 1.0
    ) -> None:
        if not isinstance(options, Mapping | None):
            raise TypeError(f"Draw: options must be a dict, got {options!r}")
        held = canvas if isinstance(canvas, _Canvas | None) else _Canvas(canvas)
        super().__init__(held, _alpha_in(options or {}, alpha))

    def infer(self, image: Spec) -> tuple[()]:
        _require_image(image.require(*REAL), 1, 3, 4)
        if not 0 <= self.alpha <= 1:
            raise ValueError(f"alpha must be from 0 to 1, got {self.alpha}")
        return ()

    def compute(self, image: Array) -> Array:
        floating = image.dtype.kind == "f"
        _require_levels(image, 1 if floating else 255)
        levels = np.floor(image * np.float64(255) + 0.5) if floating else image
        rgba = _as_rgba(levels, int(self.alpha * 255 + 0.5))
        if self.canvas is not None:
            self.canvas.paint(rgba, grey=image.shape[2:] in ((), (1,)))
        return rgba.astype(np.int32)
