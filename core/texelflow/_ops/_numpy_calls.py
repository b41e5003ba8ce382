"""What happens when numpy is handed a tensor: operators give tensors, and functions give arrays."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from texelflow._base.tree import flatten, map_leaves, unflatten
from texelflow._runtime.operators import OPS, Operand
from texelflow._transforms.tape import MissingGradientError, needs_gradient

# `array + tensor` arrives as np.add(array, tensor), and so on.
_OPERATORS: dict[Callable[..., Any], str] = {
    np.add: "add",
    np.subtract: "subtract",
    np.multiply: "multiply",
    np.divide: "divide",
    np.floor_divide: "floor_divide",
    np.remainder: "mod",
    np.power: "power",
    np.matmul: "matmul",
    np.bitwise_and: "bitwise_and",
    np.bitwise_or: "bitwise_or",
    np.bitwise_xor: "bitwise_xor",
    np.left_shift: "left_shift",
    np.right_shift: "right_shift",
    np.equal: "equal",
    np.not_equal: "not_equal",
    np.less: "less",
    np.less_equal: "less_equal",
    np.greater: "greater",
    np.greater_equal: "greater_equal",
}
_BLIND_TO_VALUES = {
    *(np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj),
    *(np.zeros_like, np.ones_like, np.empty_like),
}


def _is_floating(result: Any) -> bool:
    kind = getattr(getattr(result, "dtype", None), "kind", "")
    return kind in ("f", "c") or isinstance(result, float | complex)


def hand_to_numpy(x: Operand) -> Any:
    """For np.asarray, which libraries also call unseen. Whether that matters is not known here."""
    values = x.numpy()
    if needs_gradient(x._current()):
        warnings.warn(
            "a tensor became a numpy array, which cuts it off from its gradient; use the ops of "
            "texelflow, or pass x.numpy() where only the values matter",
            RuntimeWarning,
            stacklevel=3,
        )
    return values


def _writable(result: Any) -> Any:
    return (
        result.copy() if isinstance(result, np.ndarray) and not result.flags.writeable else result
    )


def call_numpy(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if function in _OPERATORS and not kwargs and isinstance(args[0], np.ndarray | np.generic):
        return OPS[_OPERATORS[function]](*args)
    blind, name = function in _BLIND_TO_VALUES, getattr(function, "__name__", "")
    leaves, structure = flatten((args, kwargs))
    followed = not blind and any(
        needs_gradient(x._current()) for x in leaves if isinstance(x, Operand)
    )

    def as_array(x: Operand) -> Any:
        # Read-only, so that numpy refuses to write where the tensor would never see it.
        values = np.zeros((), x.dtype) if blind else x.numpy()
        return np.broadcast_to(values, x.shape)

    if name == "at" and isinstance(args[0], Operand):  # It alone ignores the flag.
        raise ValueError("a tensor is read-only; use x.at[indices].add(values) and its kin")
    args, kwargs = unflatten(
        structure, [as_array(x) if isinstance(x, Operand) else x for x in leaves]
    )
    # Without dispatch, which a tensor in some other container would lead back here.
    result = getattr(function, "__wrapped__", function)(*args, **kwargs)
    if followed and any(map(_is_floating, flatten(result)[0])):
        raise MissingGradientError(
            f"numpy's {name} would cut a tensor off from its gradient; use texelflow's op (and "
            "`a = a + x` for `a += x`), or pass x.numpy() where only the values matter"
        )
    return map_leaves(_writable, result)
