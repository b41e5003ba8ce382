"""Values that random draws never give, and that a backend may look for or lose."""

import numpy as np

from texelflow.extend import Array, DType
from texelflow_conformance._maker import Maker
from texelflow_conformance._space import each_of

#: Of weights and masks, which a backend may inspect once and then treat as a cheaper kernel's.
(STRUCTURES,) = each_of(
    structure=("uniform", "repeated", "sparse", "pruned", "triangular", "diagonal")
)


def structured(make: Maker, structure: str | None, x: Array) -> Array:
    """Some of x's values, repeated or among zeros. Its last two axes count as a matrix."""
    if structure is None:
        return x
    if structure in ("uniform", "repeated"):
        return np.broadcast_to(x.max() if structure == "uniform" else x[0], x.shape).copy()
    rows, columns = np.ogrid[: x.shape[-2], : x.shape[-1]]
    kept = {
        # With a full row and column, which overflow a fixed number of slots.
        "sparse": (make.random.random(x.shape) < 0.05) | (rows == 9) | (columns == 9),
        "pruned": (rows // 4 % 3 != 1) & (columns // 4 % 2 == 0),
        "triangular": rows >= columns,
        "diagonal": rows == columns,
    }[structure]
    return np.where(kept, x, np.zeros_like(x))


def close_together(levels: Array, dtype: DType) -> Array:
    """In the order of these small whole numbers, but apart only in their last bits."""
    return np.asarray(levels + 2**30 if dtype == "int32" else 1.5 + levels / 2**23, dtype)
