"""Layers that prepare numbers by statistics, which `adapt` finds in the data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any, Literal

import numpy as np

from texelflow._base.dtypes import working_float
from texelflow._base.spec import Shape, normalize_axes
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow._runtime.variable import Variable
from texelflow.layers._adapt import batches_of
from texelflow.layers._fields import whole
from texelflow.layers._layer import Elementwise, Layer, ranks, with_fields
from texelflow.layers._preprocess import encoded
from texelflow.layers._registry import register
from texelflow.layers._symbols import OpenShape, Symbol, fixed_length

_LEAST_DEVIATION = 1e-7
# Values that `adapt` holds in float64 at once.
_CHUNK = 2**22


@register
@with_fields
class Normalization(Elementwise):
    """(x - mean) / sqrt(variance), or with `invert` the way back, for each position along `axis`.

    The two are given, or else are weights that `adapt` sets. With axis=None, all values share them.
    """

    axis: int | Sequence[int] | None = -1
    mean: Any = None
    variance: Any = None
    invert: bool = False

    _nullable_keys = ("axis",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.mean is None) != (self.variance is None):
            raise ValueError("Normalization takes both a mean and a variance, or neither")
        if self.mean is not None:
            self.mean, self.variance = (np.asarray(x).tolist() for x in (self.mean, self.variance))

    def _setting(self, name: str, passed: Any) -> Any:
        value = super()._setting(name, passed)
        return None if isinstance(value, Variable) else value

    def _axes(self, ndim: int) -> Shape:
        return () if self.axis is None else normalize_axes(self.axis, ndim)

    def build(self, input_shape: OpenShape) -> None:
        shape = [fixed_length(input_shape, axis) for axis in self._axes(len(input_shape))]
        if self.mean is None:
            self.mean = self.add_weight("mean", shape, "zeros", trainable=False)
            self.variance = self.add_weight("variance", shape, "ones", trainable=False)
            self.count = self.add_weight("count", (), "zeros", trainable=False)

    def adapt(self, data: Any, *, steps: int | None = None) -> None:
        """Set the statistics from an array or an iterable of batches. A vector is one feature."""
        if isinstance(self.mean, list | float | int):
            raise ValueError(f"{self.name!r} was given its mean and variance, so it cannot adapt")
        count, mean, squares = 0, np.zeros(()), np.zeros(())
        for batch in batches_of(data, steps, None):
            batch = batch.reshape(-1, 1) if batch.ndim < 2 else batch
            self._ensure_built(Symbol((None, *batch.shape[1:])))
            axes = self._axes(batch.ndim)
            if tuple(batch.shape[i] for i in axes) != self.mean.shape:
                raise ValueError(f"{self.name!r} has {self.mean.shape} features, got {batch.shape}")
            others = tuple(i for i in range(batch.ndim) if i not in axes)
            for rows in np.array_split(batch, min(len(batch), math.ceil(batch.size / _CHUNK))):
                part, added = rows.astype(np.float64), rows.size // self.mean.size
                shift, count = part.mean(others) - mean, count + added
                squares = squares + (part.var(others) + shift**2 * (1 - added / count)) * added
                mean = mean + shift * (added / count)
        if not np.isfinite(squares).all():
            raise ValueError(f"the data for {self.name!r} holds NaN or infinity")
        self.set_weights([mean, squares / count, float(count)])

    def _aligned(self, statistic: TensorLike, x: Tensor) -> Tensor:
        values, axes = as_tensor(statistic, x.spec.dtype), self._axes(x.ndim)
        lengths = dict(zip(axes[::-1], values.shape[::-1], strict=False))
        shape = [lengths.get(i, 1) for i in range(x.ndim)]
        if math.prod(shape) != values.size or any(
            n not in (1, x.shape[i]) for i, n in lengths.items()
        ):
            raise ValueError(f"the statistics {values.spec} of {self.name!r} do not fit {x.spec}")
        return values.reshape(shape)

    def call(self, inputs: Tensor) -> Tensor:
        x = inputs.astype(working_float(inputs.spec.dtype))
        mean = self._aligned(self.mean, x)
        deviation = ops.maximum(ops.sqrt(self._aligned(self.variance, x)), _LEAST_DEVIATION)
        return x * deviation + mean if self.invert else (x - mean) / deviation


@register
@with_fields
class Discretization(Layer):
    """For each value, how many `bin_boundaries` it reaches; `adapt` finds them for `num_bins`.

    Other output modes encode that as `CategoryEncoding` does.
    """

    bin_boundaries: Any = None
    num_bins: int | None = None
    _: KW_ONLY
    output_mode: Literal["int", "one_hot", "multi_hot", "count"] = "int"

    _ranks = ranks(0)
    _idle_keys = ("epsilon",)
    _fixed_keys = {"sparse": False}

    def __post_init__(self) -> None:
        self.dtype = None  # In Keras it is that of the output.
        super().__post_init__()
        if self.bin_boundaries is None and self.num_bins is None:
            raise ValueError("Discretization needs bin_boundaries, or num_bins and then adapt")
        if self.bin_boundaries is None:
            whole(self.num_bins)
        else:
            self.bin_boundaries = np.asarray(self.bin_boundaries, float).ravel().tolist()
            if self.bin_boundaries != sorted(self.bin_boundaries):
                raise ValueError(f"bin_boundaries must rise, got {self.bin_boundaries}")

    def adapt(self, data: Any, *, steps: int | None = None) -> None:
        """Set the boundaries to the quantiles of an array, or of an iterable of batches."""
        if self.num_bins is None:
            raise ValueError(f"{self.name!r} needs num_bins to adapt")
        values = np.concatenate([x.ravel() for x in batches_of(data, steps, np.float32)])
        if not np.isfinite(values).all():
            raise ValueError(f"the data for {self.name!r} holds NaN or infinity")
        shares = np.arange(1, self.num_bins) / self.num_bins
        self.bin_boundaries = np.quantile(values, shares).tolist()

    def _infer(self, inputs: Symbol, options: Mapping[str, Any]) -> Any:
        if self.output_mode == "int":
            return Symbol(inputs.shape, "int32")
        return super()._infer(inputs, options)

    def call(self, inputs: Tensor) -> Tensor:
        if self.bin_boundaries is None:
            raise ValueError(f"{self.name!r} has no bin_boundaries; call adapt first")
        x = inputs.astype(working_float(inputs.spec.dtype))
        bins = (x[..., None] >= as_tensor(self.bin_boundaries, x.spec.dtype)).sum(-1)
        depth = len(self.bin_boundaries) + 1
        return bins if self.output_mode == "int" else encoded(bins, depth, self.output_mode)
