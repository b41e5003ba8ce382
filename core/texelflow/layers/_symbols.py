"""Stand-ins for tensors, which wire layers into a model and carry their shapes."""

import numbers
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from texelflow._base.dtypes import DType
from texelflow._base.spec import Spec
from texelflow._base.tree import flatten, map_leaves, unflatten
from texelflow._runtime.context import run_in_context
from texelflow._runtime.operators import Operand
from texelflow._runtime.tensor import Tensor, from_host
from texelflow._runtime.variable import always_undone
from texelflow._transforms.trace import result_specs

#: None stands for a length that is not fixed, such as the batch size.
OpenShape = tuple[int | None, ...]

#: Ways to apply something to symbols. They make layers, which stand above, and so fill this in.
HOOKS: dict[str, Callable[..., Any]] = {}


@dataclass(eq=False, repr=False)
class Application:
    """One use of a layer in a model."""

    layer: Any
    inputs: Any
    options: dict[str, Any]
    outputs: Any = None

    @property
    def reads(self) -> list["Symbol"]:
        """The symbols among the inputs, and then those among the options."""
        return symbols_in((self.inputs, self.options))

    def symbol(self, shape: OpenShape, dtype: DType, position: int) -> "Symbol":
        """The symbol for one of the outputs."""
        symbol = Symbol(shape, dtype)
        vars(symbol).update(_source=self, _position=position)
        return symbol


def _op(name: str) -> Callable[..., "Symbol"]:
    def method(self: "Symbol", *args: Any, **kwargs: Any) -> "Symbol":
        y: Symbol = HOOKS["op"](name, self, *args, **kwargs)
        return y

    method.__doc__ = f"`tx.{name}` as a layer."
    return method


def _reflected(name: str) -> Callable[["Symbol", Any], "Symbol"]:
    return lambda self, other: HOOKS["op"](name, other, self)


def _with_constants(name: str) -> Callable[["Symbol", Any], Any]:
    """Two symbols compare by identity, so that lists can be searched for one."""
    constants = (numbers.Number, np.ndarray, np.generic, Operand)
    return lambda self, x: _op(name)(self, x) if isinstance(x, constants) else NotImplemented


@dataclass(frozen=True, eq=False)
class Symbol:
    """Stands for a tensor while a functional model is put together.

    Its operators, indexing and methods each add a layer without weights.
    """

    shape: OpenShape
    dtype: DType = "float32"
    _source: Application | None = field(default=None, init=False, repr=False)
    _position: int = field(default=0, init=False, repr=False)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "a symbol has no values, so only layers take it, besides its own operators and "
            "methods; write tx.layers.apply_op(tx.tanh, x), use a layer such as Activation, or "
            "put ops in a subclass of Layer"
        )

    __index__ = __iter__ = __array__
    # Makes arrays and tensors on the left of an operator leave it to the symbol.
    __array_ufunc__ = None

    def __bool__(self) -> bool:
        return self.__array__() if self.dtype == "bool" else True

    def _through_graph(self, model: Any, inputs: Any, outputs: Any) -> Any:
        return HOOKS["graph"](model, inputs, outputs)

    def astype(self, dtype: Any) -> "Symbol":
        """`tx.cast` as a layer."""
        return _op("cast")(self, dtype if isinstance(dtype, str) else np.dtype(dtype).name)

    def reshape(self, *shape: int | Sequence[int]) -> "Symbol":
        """`tx.reshape` as a layer. The shape includes the batch, for which -1 may stand."""
        return _op("reshape")(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: int | Sequence[int]) -> "Symbol":
        """`tx.transpose` as a layer."""
        return _op("transpose")(self, axes[0] if len(axes) == 1 else axes or None)

    sum, mean, max, min = _op("sum"), _op("mean"), _op("max"), _op("min")
    squeeze, clip = _op("squeeze"), _op("clip")

    __getitem__ = _op("getitem")
    __eq__, __ne__ = _with_constants("equal"), _with_constants("not_equal")
    __hash__ = object.__hash__
    __neg__, __pos__, __abs__, __invert__ = _op("negative"), _op("copy"), _op("abs"), _op("invert")
    __lt__, __le__ = _op("less"), _op("less_equal")
    __gt__, __ge__ = _op("greater"), _op("greater_equal")
    __add__, __radd__ = _op("add"), _reflected("add")
    __sub__, __rsub__ = _op("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _op("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _op("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _op("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _op("mod"), _reflected("mod")
    __pow__, __rpow__ = _op("power"), _reflected("power")
    __matmul__, __rmatmul__ = _op("matmul"), _reflected("matmul")
    __and__, __rand__ = _op("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _op("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _op("bitwise_xor"), _reflected("bitwise_xor")


def symbols_in(tree: Any) -> list[Symbol]:
    return [x for x in flatten(tree)[0] if isinstance(x, Symbol)]


def with_symbols_replaced(tree: Any, values: Iterable[Any]) -> Any:
    """`values` has an item for each of `symbols_in(tree)`."""
    rest = iter(values)
    return map_leaves(lambda x: next(rest) if isinstance(x, Symbol) else x, tree)


def source_of(x: Symbol) -> Application:
    if x._source is None:
        raise ValueError(f"{x} comes from no layer; start a model with Input(shape)")
    return x._source


def _tried_specs(function: Callable[[Any], Any], specs: Any) -> Any:
    """`result_specs` for a function that reads values, which is run on ones."""

    def blank(spec: Spec) -> Tensor:
        # The number of words changes with the batch, so that what depends on it is left open.
        value = b"a " * max(spec.shape[:1], default=1) if spec.kind == "string" else 1
        return from_host(np.full(spec.shape, value), spec.dtype)

    def run() -> Any:
        return always_undone(lambda: function(map_leaves(blank, specs)))

    results = run_in_context(run, hooks=(), recorder=None)
    return map_leaves(lambda y: y.spec if isinstance(y, Tensor) else y, results)


def traced_symbols(
    function: Callable[[Any], Any], inputs: Any, probe: int, reads_values: bool = False
) -> Any:
    """Symbols for what `function` would return.

    Open lengths are tried at `probe` and at twice that. An output length that differs is open too.
    """

    specs_of = _tried_specs if reads_values else result_specs

    def trace(times: int) -> Any:
        def closed(x: Symbol) -> Spec:
            guesses = (2 * times, *[probe * times] * x.ndim)
            lengths = zip(x.shape, guesses, strict=False)
            return Spec(tuple(guess if n is None else n for n, guess in lengths), x.dtype)

        return flatten(specs_of(function, map_leaves(closed, inputs)))

    firsts, structure = trace(1)
    if not all(isinstance(y, Spec) for y in firsts):
        raise TypeError("call must return tensors, made with texelflow's ops")
    is_open = any(None in x.shape for x in flatten(inputs)[0])
    seconds = trace(2)[0] if is_open else firsts
    symbols = [
        Symbol(tuple(m if m == n else None for m, n in zip(a.shape, b.shape, strict=True)), a.dtype)
        for a, b in zip(firsts, seconds, strict=True)
    ]
    return unflatten(structure, symbols)


def shapes_of(inputs: Any) -> Any:
    """The shape of one input, or a list of shapes for several."""
    shapes = map_leaves(lambda x: x.shape, inputs)
    return list(shapes) if isinstance(inputs, tuple) else shapes


def fixed_length(shape: OpenShape, axis: int) -> int:
    """A length that the shape of a weight depends on."""
    length = shape[axis]
    if length is None:
        raise ValueError(f"axis {axis} of the input needs a fixed length, got the shape {shape}")
    return length


def fitted_shape(shape: OpenShape, wanted: OpenShape) -> Any:
    """With a last axis of 1 added or dropped, if that gives the wanted rank, as in Keras."""
    if len(shape) == len(wanted) + 1 and wanted and shape[-1] == 1:
        return shape[:-1]
    # That may be one sample without its batch axis.
    is_ambiguous = len(shape) > 1 and shape[-1] == 1 and wanted[-2:-1] == (None,)
    lacks_one = shape and len(shape) == len(wanted) - 1 and wanted[-1] == 1 and not is_ambiguous
    return (*shape, 1) if lacks_one else shape


def fits(shape: OpenShape, wanted: OpenShape) -> bool:
    """Whether samples of the one can be samples of the other."""
    shape = fitted_shape(shape, wanted)
    lengths = zip(shape[1:], wanted[1:], strict=False)
    return len(shape) == len(wanted) and all(None in (m, n) or m == n for m, n in lengths)
