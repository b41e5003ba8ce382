"""What to write for names of NumPy's that texelflow leaves out."""

_ADVICE = {
    "absolute": "tx.abs",
    "amax": "tx.max",
    "amin": "tx.min",
    "around": "tx.round",
    "bitwise_not": "tx.invert",
    "concat": "tx.concatenate",
    "conjugate": "tx.conj",
    "degrees": "tx.rad2deg",
    "digitize": "tx.searchsorted(bins, x, 'right')",
    "empty": "tx.zeros",
    "empty_like": "tx.zeros_like",
    "finfo": "np.finfo(x.dtype)",
    "fliplr": "tx.flip(x, 1)",
    "flipud": "tx.flip(x, 0)",
    "identity": "tx.eye",
    "iinfo": "np.iinfo(x.dtype)",
    "ix_": "np.ix_, whose result indexes a tensor",
    "linalg": "tx.norm, tx.solve and so on, or texelflow.array_api.linalg",
    "ndarray": "tx.Tensor",
    "ndim": "x.ndim",
    "radians": "tx.deg2rad",
    "random": "tx.random_uniform, tx.random_normal and so on",
    "remainder": "tx.mod",
    "rint": "tx.round",
    "shape": "x.shape",
    "size": "x.size",
    "true_divide": "tx.divide",
}


def advice(name: str) -> str:
    """The end of a message about a missing name."""
    return f"; use {_ADVICE[name]}" if name in _ADVICE else ""
