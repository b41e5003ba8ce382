"""Makes a backend produce given values itself, in storage as untidy as public ops can leave it."""

from collections.abc import Callable

import numpy as np

import texelflow as tx
from texelflow.extend import Array
from texelflow_conformance._entry import as_given

Stager = Callable[[Array], tx.Tensor]

_WIDEST_IDENTITY = 64


def poison_like(x: Array) -> Array:
    """What would spoil any result that it got into."""
    kind = x.dtype.kind
    poison = np.iinfo(x.dtype).max - 2 if kind in "iu" else kind == "b" or np.nan
    return np.full(x.shape, poison, x.dtype)


def everywhere(shape: tuple[int, ...]) -> tx.Tensor:
    return tx.tensor(np.ones(shape, bool))


def selected(mask: tx.Tensor, x: tx.Tensor) -> tx.Tensor:
    """`x` where the mask is true. The padding of an uploaded mask is false, and picks poison."""
    return tx.where(mask, x, as_given(poison_like(np.zeros((), x.dtype.name))))


def with_dirty_lanes(x: Array) -> tx.Tensor:
    return selected(everywhere(x.shape), as_given(x))


@tx.jit
def _after_product(mask: tx.Tensor, x: tx.Tensor, left: tx.Tensor, right: tx.Tensor) -> tx.Tensor:
    return tx.where(mask, x, tx.matmul(left, right).astype(x.dtype))


def survives_product(x: Array) -> Array:
    """Which floats come unchanged, and harm no others, in a product with the identity matrix."""
    size = np.abs(x.astype(np.promote_types(x.dtype, np.float32), copy=False))
    return np.asarray(((size > 1e-30) & (size < 1e30)) | ((x == 0) & ~np.signbit(x)))


def tiled(x: Array) -> tx.Tensor:
    """As the result of a matrix product, which a backend may lay out in tiles with padding rows."""
    if x.ndim < 2 or x.dtype.kind == "c" or not x.size:
        return with_dirty_lanes(x)
    *outer, rows, columns = x.shape
    if x.dtype.kind == "f" and columns <= _WIDEST_IDENTITY and survives_product(x).all():
        return tx.matmul(as_given(x), as_given(np.eye(columns, dtype=x.dtype)))
    # No product gives these values. A backend that fuses a selection into one still tiles them.
    left, right = (
        np.full(shape, np.nan, np.float32) for shape in ((*outer, rows, 1), (1, columns))
    )
    return _after_product(everywhere(x.shape), as_given(x), tx.tensor(left), tx.tensor(right))


def transposed(x: Array) -> tx.Tensor:
    """As the result of a transpose, which a backend may keep as a view with strides."""
    return with_dirty_lanes(x.mT.copy()).mT if x.ndim > 1 else with_dirty_lanes(x)


def litter(x: Array) -> None:
    """Leave poison in the storage that a backend would recycle for a tensor like `x`."""
    poison = poison_like(x)
    selected(everywhere(x.shape), as_given(poison))
