"""Kernels that pick elements by index.

An index out of range raises where it came from the host, and gives zeros where a backend made it.
"""

from collections.abc import Sequence

from texelflow._base.dtypes import REAL, DType
from texelflow._base.kernel import Kernel, Trait
from texelflow._base.spec import Array, Shape, Spec, checked_shape, normalize_axis
from texelflow.kernels._values import require_element, require_in_range


class GatherV2(Kernel):
    """Takes slices along an axis. The first `batch_dims` axes of x and the indices are paired.

    The other axes of the indices take the place of `axis`. An index that is negative or too large
    gives zeros; only one that a backend computed gets that far.
    """

    indexes = ("indices",)
    traits = Trait.MOVES
    inputs = ("x", "indices")

    axis: int = 0
    batch_dims: int = 0

    def axes(self, x: Shape, indices: Shape) -> tuple[int, int]:
        """The non-negative axis and count of batch axes."""
        axis = normalize_axis(self.axis, len(x))
        batch = self.batch_dims + (len(indices) if self.batch_dims < 0 else 0)
        if not 0 <= batch <= min(axis, len(indices)) or x[:batch] != indices[:batch]:
            raise ValueError(
                f"batch_dims {self.batch_dims} must count shared axes before axis {axis}"
            )
        return axis, batch

    def infer(self, x: Spec, indices: Spec) -> Spec:
        axis, batch = self.axes(x.shape, indices.require("int32").shape)
        return x.with_shape((*x.shape[:axis], *indices.shape[batch:], *x.shape[axis + 1 :]))

    def check_values(self, specs: Sequence[Spec], values: Sequence[Array | None]) -> None:
        require_in_range(values[1], specs[0].shape[self.axis])


class GatherNd(Kernel):
    """Takes slices by coordinates, which run along the last axis of the indices."""

    indexes = ("indices",)
    traits = Trait.MOVES
    inputs = ("params", "indices")

    def infer(self, params: Spec, indices: Spec) -> Spec:
        *outer, depth = indices.require("int32", min_ndim=1).shape
        if depth > params.require(min_ndim=1).ndim:
            raise ValueError(f"{depth} coordinates are too many for rank {params.ndim}")
        return params.with_shape((*outer, *params.shape[depth:]))

    def check_values(self, specs: Sequence[Spec], values: Sequence[Array | None]) -> None:
        require_in_range(values[1], specs[0].shape[: specs[1].shape[-1]])


class OneHot(Kernel):
    """Adds a last axis that holds `on_value` at each index. One out of range holds none."""

    indexes = ("indices",)
    inputs = ("indices",)

    depth: int
    on_value: float = 1.0
    off_value: float = 0.0
    dtype: DType = "int32"

    def infer(self, indices: Spec) -> Spec:
        if self.dtype not in ("bool", *REAL):
            raise ValueError(f"dtype must be bool, an integer or a float, got {self.dtype!r}")
        require_element(self.dtype, self.on_value, self.off_value)
        return Spec(checked_shape((*indices.require("int32").shape, self.depth)), self.dtype)
