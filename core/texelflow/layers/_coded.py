"""A model whose `call` is its author's code, as Keras's subclassed models are."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from texelflow._base.dtypes import KEPT_DTYPES
from texelflow._base.tree import flatten, map_leaves, unflatten
from texelflow._runtime.context import changed_context
from texelflow._runtime.tensor import Tensor
from texelflow.layers._input import Input
from texelflow.layers._layer import Layer
from texelflow.layers._literals import from_json, to_json
from texelflow.layers._names import Renames
from texelflow.layers._network import Network
from texelflow.layers._run import Notes
from texelflow.layers._summary import summary_lines
from texelflow.layers._symbols import Application, Symbol, with_symbols_replaced

# Beside the config in a file: the inputs from which loading builds the model.
_EXAMPLE = "texelflow_example"


def _symbols_for(shapes: Any) -> Any:
    if isinstance(shapes, dict):
        return {key: _symbols_for(shape) for key, shape in shapes.items()}
    if any(isinstance(item, list | tuple | dict) for item in shapes):
        return list(map(_symbols_for, shapes))
    return Symbol(tuple(shapes))


def _named(tree: Any, stem: str, earlier: Sequence[Symbol]) -> list[Symbol]:
    """Symbols with names. A length that differs from an earlier one is left open."""
    symbols = flatten(tree)[0]
    has_keys = isinstance(tree, dict) and list(tree.values()) == symbols
    names = list(map(str, tree)) if has_keys else [f"{stem}_{i + 1}" for i in range(len(symbols))]
    if [x.ndim for x in symbols] != [x.ndim for x in earlier]:
        earlier = symbols
    return [
        Input(
            batch_shape=[
                m if m == n and m != 0 else None for m, n in zip(x.shape, old.shape, strict=True)
            ],
            dtype=KEPT_DTYPES[x.dtype],
            name=name,
        )
        for name, x, old in zip(names, symbols, earlier, strict=True)
    ]


class Coded(Network):
    """It is a plain layer within other models and in files.

    It has no steps. Its starts and ends only describe the inputs and outputs that it has met.
    """

    _is_model = False
    _unguarded = (*Network._unguarded, "_example", "_metadata", "_traces", "stop_training")
    #: Symbols for inputs that it has met, nested as `call` takes them.
    _example: Any = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if args or kwargs.keys() & {"inputs", "outputs"}:
            raise TypeError(
                f"{type(self).__name__} defines call, so Model.__init__ takes only keywords such "
                "as name, and no inputs or outputs; keep such a model in an attribute"
            )
        arguments = self._arguments
        Network.__init__(self, **kwargs)
        self._arguments = arguments

    __call__ = Layer.__call__
    _parts, _own, _passed = Layer._parts, Layer._own, Layer._passed
    input, output = Layer.input, Layer.output

    @property
    def layers(self) -> list[Layer]:
        """The layers among the attributes."""
        return list({id(layer): layer for layer in self._parts().values()}.values())

    def build(self, input_shape: Any) -> None:
        """Create the weights for float inputs of this shape, which includes the batch axis."""

    def _after_build(self, input_shape: Any) -> None:
        if self._example is None:  # Else a call is under way.
            self._meet(self._with_open_batch(_symbols_for(input_shape)))

    def _with_open_batch(self, inputs: Any) -> Any:
        def described(x: Tensor | Symbol) -> Symbol:
            shape = x.shape if self.stateful or not x.shape else (None, *x.shape[1:])
            return Symbol(shape, x.dtype if isinstance(x, Symbol) else x.spec.dtype)

        return map_leaves(described, inputs)

    def _ensure_built(self, inputs: Any, options: Mapping[str, Any] = {}) -> None:
        if not self._ends:
            self._example = self._with_open_batch(inputs)
        super()._ensure_built(inputs, options)

    def _infer(self, inputs: Any, options: Mapping[str, Any]) -> Any:
        return self._traced_or_tried(inputs, options)

    def _fits(self, inputs: Sequence[Symbol]) -> bool:
        return len(inputs) == len(self._starts) and all(
            (x.ndim, x.dtype) == (start.ndim, start.dtype)
            and all(n in (None, m) for n, m in zip(start.shape[1:], x.shape[1:], strict=True))
            for x, start in zip(inputs, self._starts, strict=False)
        )

    def _meet(self, inputs: Any) -> None:
        """Build all layers within, and describe these inputs and their outputs too."""
        if self.stateful and any(x.shape[:1] == (None,) for x in flatten(inputs)[0]):
            raise ValueError(f"the stateful {self.name!r} needs build((batch_size, ...)) first")
        before = self._example
        try:
            self._example = inputs
            self._describe(inputs, {"training": True})  # Some layers may run only then.
            outputs = self._describe(inputs, {})
        except BaseException:
            self._example = before
            raise
        self._starts = _named(inputs, "input", self._starts)
        self._ends = _named(outputs, "output", self._ends)

    def _require_built(self) -> None:
        if self._example is None:
            raise ValueError(
                f"the model {self.name!r} has not met its inputs yet; call it on a batch, fit it, "
                "or call build((None, ...))"
            )
        if not self._ends:
            self._meet(self._example)

    def _nested(self, inputs: Sequence[Any]) -> Any:
        return unflatten(flatten(self._example)[1], inputs)

    def _outputs(self, inputs: Sequence[Tensor], training: bool) -> list[Tensor]:
        return flatten(self(self._nested(inputs), training=training))[0]

    def summary(self, *, print_fn: Callable[[str], Any] = print) -> None:
        """Print each layer with its output shape and its number of parameters."""
        self._require_built()

        def results(tensors: list[Tensor]) -> list[Any]:
            found: dict[int, Any] = {}
            with changed_context(notes=Notes(results=found)):
                self._apply(with_symbols_replaced(self._example, tensors), {})
            return [found.get(id(layer), []) for layer in self.layers]

        outputs = self._symbols_from(results, flatten(self._example)[0])
        uses = [Application(x, [], {}, y) for x, y in zip(self.layers, outputs, strict=True)]
        for line in summary_lines(self, uses, wiring=False):
            print_fn(line)

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments, from which `from_config` builds a model with new weights."""
        return Layer.get_config(self)

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        model: Self = vars(Layer)["from_config"].__func__(cls, config)
        return model

    def _entry(self, renames: Renames) -> dict[str, Any]:
        return Layer._entry(self, renames)

    def _serialized(self) -> dict[str, Any]:
        example = to_json(
            self._example, lambda x: None if x is None else {"symbol": [list(x.shape), x.dtype]}
        )
        return Layer._serialized(self) | {_EXAMPLE: example}

    def _resume(self, entry: Mapping[str, Any]) -> None:
        readers = {"symbol": lambda parts: Symbol(tuple(parts[0]), parts[1])}
        self._example = from_json(entry.get(_EXAMPLE), readers)
