"""The geometry that convolutions and pools share, for any number of spatial axes."""

import functools
from typing import ClassVar, Literal, NamedTuple

from texelflow._base.kernel import Kernel, Trait
from texelflow._base.spec import Shape

#: A value for each spatial axis, or one for all of them.
PerAxis = int | tuple[int, ...]
#: Explicit pairs are (before, after) for each spatial axis. As in TensorFlow.js, a kernel also
#: takes a pair for every axis of the image, and passes over those of the batch and the channels.
Padding = Literal["valid", "same"] | int | tuple[tuple[int, int], ...]
Rounding = Literal["floor", "ceil", "round"] | None
DataFormat = Literal["NHWC", "NCHW", "NDHWC", "NCDHW"]


class Window(NamedTuple):
    """Output cell o, at tap t, reads input cell o * stride + t * dilation - before on each axis."""

    input: Shape
    size: Shape
    strides: Shape
    dilations: Shape
    before: Shape
    #: As much as the last window needs.
    after: Shape
    output: Shape

    @property
    def is_pointwise(self) -> bool:
        """Whether each output cell reads just the input cell in its own place."""
        return max(self.size + self.strides) == 1 and self.output == self.input


class Sliding(Kernel, abstract=True):
    """Slides a window over a batch of images. Backends see only channels-last calls."""

    traits = Trait.SUMS
    spatial_rank: ClassVar[int] = 2

    strides: PerAxis = 1
    pad: Padding = "valid"
    dim_rounding_mode: Rounding = None
    #: None is channels-last.
    data_format: DataFormat | None = None

    @property
    def channels_first(self) -> bool:
        return self.data_format in ("NCHW", "NCDHW")

    def split_image(self, shape: Shape) -> tuple[int, Shape, int]:
        """The batch size, spatial lengths and channel count of an image's shape."""
        rank = self.spatial_rank + 2
        if len(shape) != rank or len(self.data_format or shape) != rank:
            layout = self.data_format or "batch, space, channels"
            raise ValueError(f"expected a rank-{rank} image ({layout}), got shape {list(shape)}")
        if self.channels_first:
            return shape[0], shape[2:], shape[1]
        return shape[0], shape[1:-1], shape[-1]

    def join_image(self, batch: int, spatial: Shape, channels: int) -> Shape:
        return (batch, channels, *spatial) if self.channels_first else (batch, *spatial, channels)

    @functools.lru_cache(maxsize=1024)  # noqa: B019 (kernels are small, and the cache is bounded)
    def slide(self, image: Shape, size: PerAxis, dilations: PerAxis = 1) -> Window:
        """The geometry of a window of this size over an image of this whole shape."""
        lengths = self.split_image(image)[1]
        sizes = self._per_axis("the window size", size)
        strides = self._per_axis("strides", self.strides)
        steps = self._per_axis("dilations", dilations)
        spans = [(n - 1) * step + 1 for n, step in zip(sizes, steps, strict=True)]
        axes = list(zip(lengths, spans, strides, strict=True))
        before, after, output = [], [], []
        for (length, span, stride), (head, tail) in zip(axes, self._padding(axes), strict=True):
            slack = length + head + tail - span
            bump = {"ceil": stride - 1, "round": stride // 2}.get(self._rounding, 0)
            count = (slack + bump) // stride + 1
            output.append(max(count, 0))  # As in TensorFlow.js, a window too long gives nothing.
            before.append(head)
            after.append(max(0, (count - 1) * stride + span - length - head))
        return Window(lengths, sizes, strides, steps, tuple(before), tuple(after), tuple(output))

    @property
    def _rounding(self) -> str:
        return "floor" if isinstance(self.pad, str) else self.dim_rounding_mode or "floor"

    def _per_axis(self, what: str, value: PerAxis) -> Shape:
        values = (value,) * self.spatial_rank if isinstance(value, int) else value
        if len(values) != self.spatial_rank or min(values) < 1:
            raise ValueError(
                f"{what} must be 1 or {self.spatial_rank} positive numbers, got {value}"
            )
        return values

    def _padding(self, axes: list[tuple[int, int, int]]) -> tuple[tuple[int, int], ...]:
        pad = 0 if self.pad == "valid" else self.pad
        if pad == "same":
            totals = [max(0, (-(-n // stride) - 1) * stride + span - n) for n, span, stride in axes]
            return tuple((total // 2, total - total // 2) for total in totals)
        pairs = ((pad, pad),) * len(axes) if isinstance(pad, int) else pad
        if len(pairs) == len(axes) + 2:
            pairs = pairs[2:] if self.channels_first else pairs[1:-1]
        if len(pairs) != len(axes) or min(map(min, pairs)) < 0:
            raise ValueError(f"pad needs a non-negative pair for each spatial axis, got {pad}")
        return pairs
