"""The TensorFlow functions that Keras 2 wraps as layers, by their last names and parameters."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from texelflow._base.fields import one_of
from texelflow._ops import every as ops
from texelflow._ops._special import erfc
from texelflow._runtime.tensor import Tensor, as_tensor
from texelflow._training.formats.keras.keras_ops import (
    cast,
    dtype_of,
    on_images,
    one_hot,
    reduction,
    resize,
)
from texelflow._transforms.autodiff import stop_gradient
from texelflow.layers._operations import OPERATIONS
from texelflow.layers._parts import activations

#: Marks an argument that is itself a call: this key holds the op, beside "args" and "kwargs".
FORMULA = "formula"


def _evaluated(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_evaluated, value))
    if not isinstance(value, dict):
        return value
    if FORMULA in value:
        return OPERATIONS[value[FORMULA]](*value["args"], **value["kwargs"])
    return {key: _evaluated(item) for key, item in value.items()}


def _called(function: Callable[..., Any]) -> Callable[..., Any]:
    """TensorFlow records its defaults too, of which None and a name mean nothing."""

    def call(*args: Any, **kwargs: Any) -> Any:
        given = {
            k: x for k, x in kwargs.items() if k == "slice_spec" or not (x is None or k == "name")
        }
        return function(*_evaluated(args), **_evaluated(given))

    return call


def _known(value: Any) -> Any:
    """Lengths and axes as numbers, also where they come from `tf.shape`."""
    if isinstance(value, list | tuple):
        return list(map(_known, value))
    return value.tolist() if hasattr(value, "tolist") else value


def _binary(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, y: op(x, y)


def _reduction(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, axis=None, keepdims=False: reduction(op)(x, _known(axis), keepdims)


def _get_item(x: Any, slice_spec: Any) -> Tensor:
    def index(spec: Any) -> Any:
        if isinstance(spec, dict):
            return slice(*(_known(spec[end]) for end in ("start", "stop", "step")))
        return spec

    several = isinstance(slice_spec, list | tuple)
    return as_tensor(x)[tuple(map(index, slice_spec)) if several else index(slice_spec)]


def _split(x: Tensor, num_or_size_splits: Any, axis: int = 0, num: Any = None) -> list[Tensor]:
    sizes = _known(num_or_size_splits)
    if isinstance(sizes, list):
        rest = x.shape[axis] - sum(sizes) - 1
        sizes = list(itertools.accumulate(rest if n == -1 else n for n in sizes))[:-1]
    return ops.split(x, sizes, axis)


def _range(start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None) -> Tensor:
    return cast(ops.arange(_known(start), _known(limit), _known(delta)), dtype)


def _resize(
    x: Tensor,
    size: Any,
    method: str = "bilinear",
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
) -> Tensor:
    one_of([False], preserve_aspect_ratio, "preserve_aspect_ratio")
    return resize(x, _known(size), method, antialias)


def _norm(x: Tensor, ord: Any = "euclidean", axis: Any = None, keepdims: bool = False) -> Tensor:
    if ord in ("euclidean", "fro"):
        return ops.sqrt(reduction(ops.sum)(ops.square(x), axis, keepdims))
    return ops.norm(x.ravel() if axis is None else x, ord, axis, keepdims=keepdims)


def _bias_add(x: Tensor, bias: Any, data_format: str = "NHWC") -> Tensor:
    return on_images(ops.add)(x, bias, data_format=data_format)


def _joined(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def join(values: Sequence[Any], axis: int = 0) -> Tensor:
        return op(list(map(as_tensor, values)), axis)

    return join


_UNARY = """
    abs negative sign reciprocal floor ceil round square sqrt rsqrt exp expm1 log log1p erf
    sin cos tan sinh cosh tanh logical_not relu relu6 elu selu silu sigmoid log_sigmoid softplus
    add_n
"""
_BINARY = """
    add subtract multiply divide divide_no_nan maximum minimum squared_difference
    equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor
"""
_REDUCTIONS = "sum prod mean max min all any std logsumexp"

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(ops, name) for name in _UNARY.split()},
    **{name: getattr(ops, f"arc{name[1:]}") for name in ("asin", "acos", "atan")},
    **{name: _binary(getattr(ops, name)) for name in _BINARY.split()},
    **{f"reduce_{name}": _reduction(getattr(ops, name)) for name in _REDUCTIONS.split()},
    **dict.fromkeys(("truediv", "realdiv"), _binary(ops.divide)),
    **dict.fromkeys(("floor_div", "floordiv"), _binary(ops.floor_divide)),
    **dict.fromkeys(("floormod", "mod"), _binary(ops.mod)),
    **dict.fromkeys(("cast", "identity"), cast),
    "convert_to_tensor": lambda x, dtype=None, dtype_hint=None: cast(x, dtype),
    "stop_gradient": stop_gradient,
    "eq": lambda x, other: ops.equal(x, other),
    "ne": lambda x, other: ops.not_equal(x, other),
    "pow": _binary(ops.power),
    "atan2": lambda y, x: ops.arctan2(y, x),
    "erfc": erfc,
    "is_nan": ops.isnan,
    "swish": ops.silu,
    "softsign": activations.softsign,
    "gelu": ops.gelu,
    "leaky_relu": ops.leaky_relu,
    "softmax": ops.softmax,
    "log_softmax": ops.log_softmax,
    "clip_by_value": lambda x, clip_value_min, clip_value_max: ops.clip(
        x, clip_value_min, clip_value_max
    ),
    "where": ops.where,
    "bias_add": _bias_add,
    "reduce_variance": _reduction(ops.var),
    "argmax": lambda x, axis=0, output_type=None: ops.argmax(x, axis),
    "argmin": lambda x, axis=0, output_type=None: ops.argmin(x, axis),
    "cumsum": lambda x, axis=0, **how: ops.cumsum(x, axis, **how),
    "top_k": lambda x, k=1, **_: tuple(ops.topk(x, _known(k))),
    "norm": _norm,
    "l2_normalize": lambda x, axis=None, epsilon=1e-12: ops.l2_normalize(x, axis, epsilon),
    "matmul": ops.matmul,
    "tensordot": ops.tensordot,
    "shape": lambda x, out_type=None: as_tensor(x.shape, "int32"),
    "range": _range,
    "zeros": lambda shape, dtype="float32": ops.zeros(_known(shape), dtype_of(dtype)),
    "ones": lambda shape, dtype="float32": ops.ones(_known(shape), dtype_of(dtype)),
    "fill": lambda dims, value: ops.full(_known(dims), value),
    "zeros_like": lambda x, dtype=None: cast(ops.zeros_like(x), dtype),
    "ones_like": lambda x, dtype=None: cast(ops.ones_like(x), dtype),
    "one_hot": lambda x, depth, axis=-1, dtype=None: one_hot(x, _known(depth), axis, dtype),
    "getitem": _get_item,
    "slice": lambda x, begin, size: ops.slice(x, _known(begin), _known(size)),
    "gather": lambda x, indices, axis=None, batch_dims=0: ops.gather(
        x, indices, batch_dims if axis is None else axis, batch_dims=batch_dims
    ),
    "reshape": lambda x, shape: ops.reshape(x, _known(shape)),
    "broadcast_to": lambda x, shape: ops.broadcast_to(x, _known(shape)),
    "expand_dims": ops.expand_dims,
    "squeeze": ops.squeeze,
    "transpose": lambda x, perm=None, conjugate=False: ops.transpose(x, perm),
    "reverse": lambda x, axis: ops.flip(x, axis),
    "roll": ops.roll,
    "tile": lambda x, multiples: ops.tile(x, _known(multiples)),
    "repeat": lambda x, repeats, axis=None: ops.repeat(x, _known(repeats), axis),
    "pad": lambda x, paddings, mode="CONSTANT", constant_values=0: ops.pad(
        x, _known(paddings), mode.lower(), constant_values=constant_values
    ),
    "concat": _joined(ops.concatenate),
    "stack": _joined(ops.stack),
    "split": _split,
    "unstack": lambda x, num=None, axis=0: ops.unstack(x, axis),
    "resize": _resize,
    "depth_to_space": ops.depth_to_space,
}

OPERATIONS.update({f"tf.{name}": _called(function) for name, function in _FUNCTIONS.items()})
