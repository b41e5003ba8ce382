"""An op as a layer, which is what an operator on symbols makes, and a Keras file holds."""

import contextlib
import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from texelflow._base.frames import callers_level
from texelflow._base.tree import flatten, map_leaves
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor
from texelflow._runtime.variable import Variable
from texelflow.layers._layer import Layer, with_fields
from texelflow.layers._literals import from_json, to_json
from texelflow.layers._names import claim_name
from texelflow.layers._parts import activations
from texelflow.layers._registry import register
from texelflow.layers._run import mask_of
from texelflow.layers._symbols import HOOKS, Symbol, symbols_in, traced_symbols

_OP_NAMES = """
    add subtract multiply divide divide_no_nan floor_divide mod power squared_difference add_n
    maximum minimum clip negative abs sign reciprocal floor ceil trunc round nan_to_num
    square sqrt rsqrt hypot exp exp2 expm1 log log2 log10 log1p logaddexp erf
    sin cos tan sinh cosh tanh arcsin arccos arctan arctan2 arcsinh arccosh arctanh
    equal not_equal less less_equal greater greater_equal isnan isinf isfinite where
    logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor invert
    left_shift right_shift
    relu relu6 leaky_relu elu selu gelu silu sigmoid log_sigmoid softplus softmax log_softmax
    sum prod mean max min all any argmax argmin logsumexp norm var std cumsum cumprod
    l2_normalize layer_norm cast copy zeros_like ones_like full_like one_hot
    reshape expand_dims squeeze transpose moveaxis swapaxes broadcast_to tile repeat pad flip roll
    depth_to_space slice strided_slice split unstack concatenate stack gather take take_along_axis
    sort argsort topk matmul dot tensordot outer einsum tril triu
    resize_bilinear resize_nearest_neighbor
"""

#: All that a file can make the layer run. Saved models hold these names, so they stay.
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(ops, name) for name in _OP_NAMES.split()},
    "getitem": operator.getitem,
    "activation": lambda x, name: activations.get(name)(x),
}


@dataclass(frozen=True)
class Slot:
    """Stands among an op's arguments for one of the layer's inputs."""

    position: int


@register
@with_fields
class SymbolicOp(Layer):
    """OPERATIONS[op](*args, **kwargs), on a list of inputs. As in Keras, masks end here.

    In a config, a slot is {"input": position}, and constants are as `to_json` writes them.
    """

    op: str
    args: Sequence[Any] = (Slot(0),)
    kwargs: Mapping[str, Any] = field(default_factory=dict)

    _takes_list = True
    _probe = 720  # Most lengths that a reshape or a split asks for divide it.

    def __post_init__(self) -> None:
        if not isinstance(self.op, str) or self.op not in OPERATIONS:
            raise ValueError(f"the op {self.op!r} is not supported between layers")
        self.name = self.name or claim_name("", self.op)
        super().__post_init__()

    def _setting(self, name: str, passed: Any) -> Any:
        def written(x: Any) -> Any:
            return to_json(x, lambda slot: {"input": slot.position} if type(slot) is Slot else slot)

        if name == "kwargs":
            return {key: written(x) for key, x in self.kwargs.items()}
        return list(map(written, self.args)) if name == "args" else super()._setting(name, passed)

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        layer, slots = super().from_config(config), {"input": Slot}
        layer.args = [from_json(x, slots) for x in layer.args]
        layer.kwargs = {key: from_json(x, slots) for key, x in layer.kwargs.items()}
        return layer

    def call(self, inputs: Sequence[Tensor]) -> Any:
        args, kwargs = map_leaves(
            lambda x: inputs[x.position] if type(x) is Slot else x, (self.args, dict(self.kwargs))
        )
        outputs = OPERATIONS[self.op](*args, **kwargs)
        if any(mask_of(x) is not None for x in inputs) and self._loses_padding(args):
            warnings.warn(
                f"the op {self.name!r} ignores and drops the mask of its input, as in Keras, so "
                "padding counts from there on; use a layer such as Add, Rescaling, Activation or "
                "GlobalAveragePooling1D, which heed it",
                stacklevel=callers_level(),
            )
        return map_leaves(lambda y: y if mask_of(y) is None else ops.copy(y), outputs)

    def _loses_padding(self, args: Sequence[Any]) -> bool:
        """Not so for one step, as in x[:, 0], nor for Keras's ops, with which it was trained."""
        key = args[1] if self.op == "getitem" and isinstance(args[1], tuple) else ()
        picks_step = len(key) > 1 and isinstance(key[0], slice) and isinstance(key[1], int)
        return "." not in self.op and not picks_step

    def _infer(self, inputs: Any, options: Mapping[str, Any]) -> Any:
        try:
            outputs = self._traced(inputs, options)
        except ValueError:
            return self._traced(list(map(self._closed(inputs), inputs)), options)
        if self.op == "getitem":  # x[:, :5] is shorter than 5 where x is.
            with contextlib.suppress(IndexError):
                lengths = zip(
                    outputs.shape, traced_symbols(self.call, inputs, 1).shape, strict=True
                )
                outputs = replace(outputs, shape=tuple(m if m == n else None for m, n in lengths))
        return outputs

    def _closed(self, inputs: Sequence[Symbol]) -> Callable[[Symbol], Symbol]:
        """Gives an open axis the length of one that it is to broadcast with."""
        constants = [x for x in flatten((self.args, self.kwargs))[0] if isinstance(x, np.ndarray)]
        shapes = [x.shape for x in inputs] + [x.shape for x in constants]

        def known(axis: int) -> int | None:
            lengths = (shape[axis] for shape in shapes if len(shape) >= -axis)
            return next((n for n in lengths if n not in (None, 1)), None)

        return lambda x: Symbol(tuple(x.shape[i] or known(i) for i in range(-x.ndim, 0)), x.dtype)


def op_layer(
    op: str, args: Sequence[Any], kwargs: Mapping[str, Any], name: str = ""
) -> tuple[SymbolicOp, list[Symbol]]:
    """The layer for arguments that have symbols among them, and the symbols to apply it to."""
    symbols: list[Symbol] = []

    def kept(x: Any) -> Any:
        if isinstance(x, Symbol):
            symbols.append(x)
            return Slot(len(symbols) - 1)
        if isinstance(x, Variable):
            raise TypeError(
                f"the variable {x.name!r} would be a constant of the model; use its value, or "
                "train it as a weight of your own layer"
            )
        if isinstance(x, slice):
            ends = (x.start, x.stop, x.step)
            return slice(*(None if n is None else operator.index(n) for n in ends))
        return np.array(x) if hasattr(x, "__array__") else x

    args, kwargs = map_leaves(kept, (list(args), dict(kwargs)))
    return SymbolicOp(op, args, kwargs, name=name), symbols


def _apply_named(op: str, /, *args: Any, **kwargs: Any) -> Any:
    layer, symbols = op_layer(op, args, kwargs)
    return layer(symbols)


def apply_op(op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`op(*args, **kwargs)` for an op such as `tx.tanh`. On symbols it adds a layer."""
    if not symbols_in((args, kwargs)):
        return op(*args, **kwargs)
    if (name := next((key for key, known in OPERATIONS.items() if known is op), None)) is None:
        raise ValueError(
            f"{getattr(op, '__name__', op)!r} is not supported between layers; "
            "put it in a subclass of Layer"
        )
    return _apply_named(name, *args, **kwargs)


HOOKS["op"] = _apply_named
