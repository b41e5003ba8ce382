"""Stand-ins for tensors, which wire layers into a model and carry their shapes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from texelflow._base.dtypes import DType
from texelflow._base.spec import Spec
from texelflow._base.tree import flatten, map_leaves, unflatten
from texelflow._transforms.trace import result_specs

#: None stands for a length that is not fixed, such as the batch size.
OpenShape = tuple[int | None, ...]


@dataclass(eq=False, repr=False)
class Application:
    """One use of a layer in a model."""

    layer: Any
    inputs: Any
    options: dict[str, Any]
    outputs: Any = None

    def symbol(self, shape: OpenShape, dtype: DType, position: int) -> "Symbol":
        """The symbol for one of the outputs."""
        symbol = Symbol(shape, dtype)
        vars(symbol).update(_source=self, _position=position)
        return symbol


@dataclass(frozen=True, eq=False)
class Symbol:
    """Stands for a tensor while a functional model is put together."""

    shape: OpenShape
    dtype: DType = "float32"
    _source: Application | None = field(default=None, init=False, repr=False)
    _position: int = field(default=0, init=False, repr=False)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(
            "a symbol has no values, so only layers take it; use a layer such as Add, "
            "or put ops in a subclass of Layer"
        )

    __add__ = __sub__ = __mul__ = __truediv__ = __matmul__ = __neg__ = __array__
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __array__


def source_of(x: Symbol) -> Application:
    if x._source is None:
        raise ValueError(f"{x} comes from no layer; start a model with Input(shape)")
    return x._source


def traced_symbols(function: Callable[[Any], Any], inputs: Any, probe: int) -> Any:
    """Symbols for what `function` would return.

    Open lengths are tried at `probe` and at twice that. An output length that differs is open too.
    """

    def trace(times: int) -> Any:
        def closed(x: Symbol) -> Spec:
            guesses = (2 * times, *[probe * times] * x.ndim)
            lengths = zip(x.shape, guesses, strict=False)
            return Spec(tuple(guess if n is None else n for n, guess in lengths), x.dtype)

        return flatten(result_specs(function, map_leaves(closed, inputs)))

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
