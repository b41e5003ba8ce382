"""Layers that make one tensor of several."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from texelflow._base.spec import normalize_axis
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor
from texelflow.layers._layer import Layer, with_fields
from texelflow.layers._registry import register
from texelflow.layers._symbols import Symbol


def _require_two(inputs: Any) -> None:
    if not isinstance(inputs, list | tuple) or len(inputs) != 2:
        raise ValueError("it takes a list of two inputs")


class _Merge(Layer):
    """A step is padding if it is so in any input. In Keras 3 it must be so in all."""

    _takes_list = True
    _dialects: ClassVar[tuple[str, ...]] = ("keras3",)

    def _joined(self, masks: Sequence[Tensor]) -> Tensor:
        return functools.reduce(ops.logical_or if self._dialect else ops.logical_and, masks)

    def _check(self, inputs: Any) -> None:
        if not isinstance(inputs, list | tuple) or not inputs:
            raise ValueError("it takes a list of inputs")

    def _paired_axes(self, inputs: Sequence[Symbol]) -> list[list[int]]:
        """Groups of axes, one of each input, whose lengths must agree."""
        depth = min(x.ndim for x in inputs)
        return [[axis] * len(inputs) for axis in (0, *range(1 - depth, 0))]

    def _stretches(self, length: int) -> bool:
        return False

    def _infer(self, inputs: Any, options: Mapping[str, Any]) -> Any:
        """An open length takes the value that another input fixes for it."""
        shapes = [list(x.shape) for x in inputs]
        for axes in self._paired_axes(inputs):
            lengths = [shape[axis] for shape, axis in zip(shapes, axes, strict=True)]
            known = next((n for n in lengths if n and not self._stretches(n)), None)
            for shape, axis in zip(shapes, axes, strict=True):
                shape[axis] = shape[axis] or known
        filled = [Symbol(tuple(shape), x.dtype) for shape, x in zip(shapes, inputs, strict=True)]
        return super()._infer(filled, options)


class _Fold(_Merge):
    """Inputs broadcast. One of lower rank gets new axes after its batch axis."""

    def _combine(self, a: Tensor, b: Tensor) -> Tensor:
        raise NotImplementedError

    def _stretches(self, length: int) -> bool:
        return length == 1

    def _fold(self, inputs: Sequence[Tensor], masks: Sequence[Tensor | None]) -> Tensor:
        """`masks` broadcast with the inputs, and are all None unless they count for the values."""
        return functools.reduce(self._combine, inputs)

    def call(self, inputs: Sequence[Tensor], mask: Any = None) -> Tensor:
        rank = max(x.ndim for x in inputs)

        def raised(x: Tensor) -> Tensor:
            return x.reshape(*x.shape[:1], *[1] * (rank - x.ndim), *x.shape[1:])

        masks = mask if mask and self._dialect else [None] * len(inputs)
        spread = [None if m is None else raised(ops.expand_dims(m, -1)) for m in masks]
        return self._fold(list(map(raised, inputs)), spread)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Tensor | None:
        masks: list[Tensor] = [m for m in mask or () if m is not None]
        if not masks or (self._dialect and len(masks) < len(mask)):
            return None
        return self._joined(masks)


@register
class Add(_Fold):
    """The sum of a list of inputs."""

    def _combine(self, a: Tensor, b: Tensor) -> Tensor:
        return a + b


@register
class Average(Add):
    """The mean of a list of inputs."""

    def _fold(self, inputs: Sequence[Tensor], masks: Sequence[Tensor | None]) -> Tensor:
        return super()._fold(inputs, masks) / len(inputs)


@register
class Subtract(_Fold):
    """The first of two inputs, less the second."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._dialect = "keras3"

    def _check(self, inputs: Any) -> None:
        _require_two(inputs)

    def _combine(self, a: Tensor, b: Tensor) -> Tensor:
        a, b = (x.astype("float32") if x.dtype.kind == "u" else x for x in (a, b))  # Not to wrap.
        return a - b


@register
class Multiply(_Fold):
    """The product of a list of inputs."""

    def _combine(self, a: Tensor, b: Tensor) -> Tensor:
        return a * b

    def _fold(self, inputs: Sequence[Tensor], masks: Sequence[Tensor | None]) -> Tensor:
        pairs = zip(inputs, masks, strict=True)
        y = super()._fold([x if m is None else ops.where(m, x, 1) for x, m in pairs], masks)
        real = self.compute_mask(inputs, masks)
        return y if real is None else ops.where(real, y, 0)


class _Extreme(_Fold):
    def _fold(self, inputs: Sequence[Tensor], masks: Sequence[Tensor | None]) -> Tensor:
        y, real = inputs[0], masks[0]
        for x, mask in zip(inputs[1:], masks[1:], strict=True):
            x = x if mask is None else ops.where(mask, x, y)
            y = self._combine(y if real is None else ops.where(real, y, x), x)
            real = self.compute_mask(inputs, [real, mask])
        return y


@register
class Maximum(_Extreme):
    """The largest of a list of inputs, value by value."""

    def _combine(self, a: Tensor, b: Tensor) -> Tensor:
        return ops.maximum(a, b)


@register
class Minimum(_Extreme):
    """The smallest of a list of inputs, value by value."""

    def _combine(self, a: Tensor, b: Tensor) -> Tensor:
        return ops.minimum(a, b)


@register
@with_fields
class Concatenate(_Merge):
    """Joins a list of inputs along an axis."""

    axis: int = -1

    def _paired_axes(self, inputs: Sequence[Symbol]) -> list[list[int]]:
        rank = min(x.ndim for x in inputs)
        return [[i] * len(inputs) for i in range(rank) if i != normalize_axis(self.axis, rank)]

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        return ops.concatenate(inputs, self.axis)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Tensor | None:
        if mask is None:
            return None
        axis = normalize_axis(self.axis, inputs[0].ndim)
        rank = max(m.ndim for m in mask if m is not None)
        pairs = zip(inputs, mask, strict=True)
        masks: list[Tensor] = [
            ops.ones(x.shape[:rank], "bool") if m is None else m for x, m in pairs
        ]
        return ops.concatenate(masks, axis) if axis < rank else self._joined(masks)


@register
@with_fields
class Dot(_Merge):
    """For each example, the product of two inputs summed over one axis of each.

    With `normalize`, the vectors along those axes get length 1 first, which gives cosines.
    """

    axes: int | Sequence[int]
    normalize: bool = False

    _dialects = ()

    def _check(self, inputs: Any) -> None:
        _require_two(inputs)

    def _summed_axes(self, inputs: Sequence[Symbol] | Sequence[Tensor]) -> list[int]:
        given = self.axes if isinstance(self.axes, Sequence) else (self.axes, self.axes)
        axes = [normalize_axis(axis, inputs[i].ndim) for i, axis in enumerate(given[:2])]
        if len(given) != 2 or 0 in axes:
            raise ValueError(f"axes must name one axis of each input after the batch: {self.axes}")
        return axes

    def _paired_axes(self, inputs: Sequence[Symbol]) -> list[list[int]]:
        return [[0, 0], self._summed_axes(inputs)]

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        matrices: list[Tensor] = []
        kept: list[int] = []
        for x, axis in zip(inputs, self._summed_axes(inputs), strict=True):
            if self.normalize:
                x = x * ops.rsqrt(ops.maximum(ops.square(x).sum(axis, keepdims=True), 1e-7))
            x = ops.moveaxis(x, axis, -1)
            matrices.append(x.reshape(len(x), math.prod(x.shape[1:-1]), x.shape[-1]))
            kept += x.shape[1:-1]
        y = ops.matmul(matrices[0], matrices[1], transpose_b=True)
        return y.reshape(len(y), *(kept or [1]))
