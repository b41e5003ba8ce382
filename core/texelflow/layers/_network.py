"""Layers that are graphs of other layers: the structure of every model."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from texelflow._base.dtypes import KEPT_DTYPES
from texelflow._base.tree import flatten
from texelflow._graphs.model import BaseGraphModel
from texelflow._graphs.tensor_info import TensorInfo, match_inputs
from texelflow._ops import every as ops
from texelflow._runtime.context import changed_context
from texelflow._runtime.tensor import Tensor
from texelflow.layers._flow import Flow, called
from texelflow.layers._graph import GraphLayer
from texelflow.layers._input import Input, InputInfo, InputLayer, reshaped
from texelflow.layers._layer import Layer
from texelflow.layers._linear import TakesIndices
from texelflow.layers._names import Renames
from texelflow.layers._registry import identity_of, layer_from
from texelflow.layers._run import Logits, Notes, logits_of, mask_of, with_mask
from texelflow.layers._summary import summary_lines
from texelflow.layers._symbols import (
    Application,
    OpenShape,
    Symbol,
    fits,
    fitted_shape,
    source_of,
)
from texelflow.layers._wiring import uses_in_order, wire, wiring_config


class Forward(NamedTuple):
    """What one pass through a model gives to a loss. The lists have an item for each output."""

    outputs: list[Tensor]
    masks: list[Tensor | None]
    logits: list[Logits | None]
    #: The sum of all regularization, or None if there is none.
    penalty: Tensor | None


def _with_rank_of(start: Symbol, x: Any) -> Any:
    if (shape := fitted_shape(x.shape, start.shape)) == x.shape:
        return x
    return Symbol(shape, x.dtype) if isinstance(x, Symbol) else reshaped(x, shape)


class Network(Layer):
    """Layers, and the order in which to apply them."""

    _is_model = True
    _class_name: ClassVar[str]

    def __init__(self, **kwargs: Any) -> None:
        # The steps come first, so that pickle meets each before the next one refers to it.
        self._steps: list[Application] = []
        self._starts: list[Symbol] = []
        self._ends: list[Symbol] = []
        self._layers: list[Layer] = []
        super().__init__(**kwargs)
        self._arguments = (), {}

    def __getstate__(self) -> dict[str, Any]:
        return {"_steps": self._steps, **super().__getstate__()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for use in self._steps:
            use.layer._uses.append(use)

    @property
    def layers(self) -> list[Layer]:
        """The layers directly within the model, in the order of its file if it was loaded."""
        return list(self._layers)

    def get_layer(self, name: str | None = None, index: int | None = None) -> Layer:
        """One of `layers`, by its name or its position."""
        if (name is None) == (index is None):
            raise ValueError("get_layer takes either a name or an index")
        if index is not None:
            return self.layers[index]
        by_name = {layer.name: layer for layer in self.layers}
        if name not in by_name:
            raise ValueError(f"{self.name!r} has no layer {name!r}; it has {list(by_name)}")
        return by_name[name]

    @property
    def _input_dtype(self) -> str:  # type: ignore[override]
        first = self._layers[0]._input_dtype if self._layers else "float32"
        return self._starts[0].dtype if self._starts else first

    def _parts(self) -> dict[str, Any]:
        return {str(i): layer for i, layer in enumerate(self.layers)}

    def _own(self) -> dict[str, Any]:
        return dict(self._added)  # An optimizer's variables, say, are not weights.

    def _require_built(self) -> None:
        if not self._ends:
            raise ValueError(
                f"the model {self.name!r} has no input shape or no layers yet; start it with "
                "Input(shape), or call build((None, ...))"
            )

    def _require_distinct_names(self, layers: Iterable[Layer]) -> None:
        counts = Counter({id(layer): layer.name for layer in layers}.values())
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"several layers of {self.name!r} are named {repeated}; rename them")

    @property
    def input(self) -> Any:
        """The symbol that the model starts from, or a list of several."""
        self._require_built()
        return self._starts[0] if len(self._starts) == 1 else list(self._starts)

    @property
    def output(self) -> Any:
        """The symbol that the model ends at, or a list of several."""
        self._require_built()
        return self._ends[0] if len(self._ends) == 1 else list(self._ends)

    def _index_limits(self, start: Symbol) -> Iterable[int]:
        for use in self._steps:
            for i, x in enumerate(flatten(use.inputs)[0]):
                if x is start and isinstance(use.layer, TakesIndices):
                    yield use.layer._index_limit
                elif x is start and use.layer._is_model:
                    yield from use.layer._index_limits(use.layer._starts[i])

    @property
    def inputs(self) -> list[TensorInfo]:
        """The name, shape and dtype of each input."""
        self._require_built()
        infos: list[TensorInfo] = []
        for x in self._starts:
            info = InputInfo(source_of(x).layer.name, x.shape, x.dtype)
            info._limit = min(self._index_limits(x), default=None)
            infos.append(info)
        return infos

    @property
    def outputs(self) -> list[TensorInfo]:
        """Each output, named after its layer. Further ones of the same layer get _1, _2, ..."""
        self._require_built()
        infos: dict[str, TensorInfo] = {}
        for y in self._ends:
            stem = source_of(y).layer.name
            names = (f"{stem}_{i}" if i else stem for i in range(len(self._ends)))
            name = next(name for name in names if name not in infos)
            infos[name] = TensorInfo(name, y.shape, y.dtype)
        return list(infos.values())

    @property
    def _flow(self) -> Flow:
        return Flow(list(self._starts), list(self._steps), list(self._ends))

    @property
    def _trains_under_jit(self) -> bool:
        layers = list(self._walk())
        reads = any(layer._reads_values for layer in layers) and not self._flow.halves()
        return not reads and not any(layer._varies_shape for layer in layers)

    def _evaluate(self, inputs: Sequence[Any], apply: Callable[[Layer, Any, Any], Any]) -> Any:
        outputs = self._flow.evaluate(inputs, apply)
        return outputs[0] if len(outputs) == 1 else outputs

    def _listed(self, inputs: Any) -> list[Any]:
        """The inputs in the model's order, once their number and shapes are checked."""
        self._require_built()
        names = [source_of(x).layer.name for x in self._starts]
        if isinstance(inputs, dict) and inputs.keys() == set(names):
            inputs = [inputs[name] for name in names]
        given = flatten(inputs)[0]
        if len(given) != len(names) or isinstance(inputs, dict):
            raise ValueError(f"the model {self.name!r} takes the inputs {names}")
        for name, start, x in zip(names, self._starts, given, strict=True):
            if not fits(x.shape, start.shape):
                raise ValueError(
                    f"the input {name!r} must have the shape {start.shape}, got {x.shape}"
                )
        return list(map(_with_rank_of, self._starts, given))

    def __call__(self, inputs: Any, training: bool | None = None, **options: Any) -> Any:
        """Apply the model to tensors, arrays or symbols. Several outputs come as a list."""
        if isinstance(inputs, dict) and self._ends:
            is_symbolic = any(isinstance(x, Symbol) for x in inputs.values())
            inputs = self._listed(inputs) if is_symbolic else match_inputs(self.inputs, inputs)
        if training is not None:
            options["training"] = training
        return super().__call__(inputs, **options)

    def call(self, inputs: Any, mask: Any = None) -> Any:
        given = [
            x.astype(KEPT_DTYPES[start.dtype]) if x.spec.kind == "bool" else x
            for x, start in zip(self._listed(inputs), self._starts, strict=True)
        ]
        for i, own in enumerate(flatten(mask)[0]):
            if own is not None and own is not mask_of(given[i]):
                given[i] = with_mask(given[i], own)
        return self._evaluate(given, called)

    def _infer(self, inputs: Any, options: Mapping[str, Any]) -> Any:
        given = self._listed(inputs)
        if all(
            (a.shape, a.dtype) == (b.shape, b.dtype)
            for a, b in zip(given, self._starts, strict=True)
        ):
            return self.output
        return self._evaluate(given, lambda layer, x, options: layer._describe(x, options))

    def _outputs(self, inputs: Sequence[Tensor], training: bool) -> list[Tensor]:
        return flatten(self(inputs[0] if len(inputs) == 1 else list(inputs), training))[0]

    def _forward(
        self, inputs: Sequence[Tensor], training: bool, rest: Flow | None = None
    ) -> Forward:
        """The outputs for one tensor per input, with all that a loss needs besides.

        With `rest`, the inputs are those of that second half.
        """
        with changed_context(notes=(notes := Notes())):
            outputs = (rest.run if rest else self._outputs)(inputs, training)
            logits = list(map(logits_of, outputs))
        terms = [rule(weight.value) for weight, rule, _ in self._records() if rule is not None]
        terms += notes.penalties
        penalty = ops.add_n(terms) if terms else None
        return Forward(outputs, list(map(mask_of, outputs)), logits, penalty)

    def summary(self, *, print_fn: Callable[[str], Any] = print) -> None:
        """Print each layer with its output shape and its number of parameters."""
        self._require_built()
        is_graph = isinstance(self, Functional)
        for line in summary_lines(self, self._steps[0 if is_graph else 1 :], is_graph):
            print_fn(line)

    def _layout(self, renames: Renames) -> dict[str, Any]:
        raise NotImplementedError

    def _entry(self, renames: Renames) -> dict[str, Any]:
        config = {"name": renames.get(id(self), self.name), "trainable": self.trainable}
        config |= self._layout(renames)
        return {"class_name": self._class_name, "config": config, **identity_of(self)}

    def _passed(self) -> dict[str, Any]:
        return {}  # The config is made from the layers.

    def _serialized(self) -> dict[str, Any]:
        return self._entry({})

    def get_config(self) -> dict[str, Any]:
        """The layers and their wiring, from which `from_config` builds a model with new weights."""
        return dict(self._entry({})["config"])


def _common_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    return {"name": config.get("name") or "", "trainable": config.get("trainable") is not False}


class Functional(Network):
    """The graph of layers that leads from symbols made by `Input` to other symbols."""

    _class_name = "Model"

    def __init__(
        self, inputs: Any, outputs: Any, name: str = "", *, trainable: bool = True
    ) -> None:
        super().__init__(name=name)
        ends = list(outputs) if type(outputs) in (list, tuple) else [outputs]
        starts = list(inputs) if type(inputs) in (list, tuple) else [inputs]
        if not ends or not all(isinstance(y, Symbol) for y in ends):
            raise TypeError("outputs must be a symbol or a list of them, such as `layer.output`")
        steps = uses_in_order(ends)
        needed = {u.layer.name: u.outputs for u in steps if isinstance(u.layer, InputLayer)}
        starts = [needed.get(x.name) if isinstance(x, TensorInfo) else x for x in starts]
        if not all(
            isinstance(x, Symbol) and isinstance(source_of(x).layer, InputLayer) for x in starts
        ):
            raise TypeError(
                "inputs must be a symbol from Input or a list of them, such as `model.input`"
            )
        if len(set(starts)) < len(starts):
            raise ValueError("inputs holds the same symbol twice")
        self._steps = list(dict.fromkeys([*map(source_of, starts), *steps]))
        self._layers = list({id(use.layer): use.layer for use in self._steps}.values())
        self._require_distinct_names(self._layers)
        if missing := [name for name, x in needed.items() if x not in starts]:
            raise ValueError(f"the outputs depend on {missing}, which inputs does not list")
        self._starts, self._ends, self.built = starts, ends, True
        if not trainable:
            self.trainable = False

    def _layout(self, renames: Renames) -> dict[str, Any]:
        return wiring_config(self._layers, self._steps, self._starts, self._ends, renames)

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        inputs, outputs, names = wire(config)
        model = cls(inputs, outputs, **_common_settings(config))
        places = {name: i for i, name in enumerate(names)}
        model._layers.sort(key=lambda layer: places.get(layer.name, 0))
        return model


class Stack(Network):
    """Layers in a row. Without an input shape, it is built by its first call."""

    _class_name = "Sequential"

    def __init__(
        self,
        layers: Iterable[Layer | Symbol | BaseGraphModel] | None = None,
        name: str = "",
        *,
        trainable: bool = True,
    ) -> None:
        self._given_input: InputLayer | None = None
        super().__init__(name=name)
        for layer in layers or ():
            self.add(layer)
        if not trainable:
            self.trainable = False

    def add(self, layer: Layer | Symbol | BaseGraphModel) -> None:
        """Append a layer. The first may be an `Input`, or have an `input_shape`."""
        if isinstance(layer, Symbol) and isinstance(source_of(layer).layer, InputLayer):
            layer = source_of(layer).layer
        if isinstance(layer, BaseGraphModel):
            layer = GraphLayer(layer)
        if not isinstance(layer, Layer):
            raise TypeError(f"Sequential takes layers, got {layer!r}")
        self._require_distinct_names([*self._layers, layer])
        if isinstance(layer, InputLayer):
            if self._layers or self._starts:
                raise ValueError("an Input can only come first in a Sequential model")
            self._given_input = layer
            return self._start(layer.output, [])
        if self._starts:
            self._append(layer)
        elif not self._layers and (start := _declared_input(layer)) is not None:
            self._start(start, [layer])
        self._layers.append(layer)
        return None

    def pop(self) -> Layer:
        """Remove the last layer, and return it."""
        if not self._layers:
            raise IndexError(f"the model {self.name!r} has no layer to remove")
        if self._starts:
            self._steps.pop()
            self._ends = [self._steps[-1].outputs]
        return self._layers.pop()

    def build(self, input_shape: OpenShape) -> None:
        """Create the weights for inputs of this shape, which includes the batch axis."""
        if not self._layers:
            raise ValueError(f"the model {self.name!r} has no layers")
        if isinstance(input_shape[0], list | tuple):
            raise ValueError("a Sequential model takes one input")
        if not self._starts:
            shape = (input_shape[0] if self.stateful else None, *input_shape[1:])
            name = f"{self._layers[0].name}_input"
            start = functools.partial(Input, name=name, dtype=self._input_dtype)
            try:
                self._start(start(batch_shape=shape), self._layers)
            except ValueError:
                if len(shape) > 1:
                    raise
                self._start(start(batch_shape=(*shape, 1)), self._layers)  # One feature.

    def _start(self, start: Symbol, layers: Sequence[Layer]) -> None:
        self._steps, self._starts, self._ends = [source_of(start)], [start], [start]
        try:
            for layer in layers:
                self._append(layer)
        except BaseException:
            self._steps, self._starts, self._ends = [], [], []
            raise
        self.built = True

    def _append(self, layer: Layer) -> None:
        output = layer(self._ends[0])
        if not isinstance(output, Symbol):
            raise ValueError(
                f"the layer {layer.name!r} has several outputs; use a functional model"
            )
        self._steps.append(source_of(output))
        self._ends = [output]

    def _layout(self, renames: Renames) -> dict[str, Any]:
        entries = [layer._entry(renames) for layer in self._layers]
        if self._given_input is not None:
            entries.insert(0, self._given_input._entry(renames))
        elif self._starts and self._layers and not self._layers[0]._is_model:
            [start] = self._starts
            entries[0]["config"] |= {"batch_input_shape": list(start.shape), "dtype": start.dtype}
        return {"layers": entries}

    @classmethod
    def from_config(cls, config: Any) -> Self:
        config = {"layers": config} if isinstance(config, list) else config
        model = cls(list(map(layer_from, config["layers"])), **_common_settings(config))
        if config.get("build_input_shape"):
            model.build(tuple(config["build_input_shape"]))
        return model


def _declared_input(layer: Layer) -> Symbol | None:
    """The input that a Sequential model has if it starts with this layer."""
    if isinstance(layer, Network) and layer._is_model:
        if not layer._starts:
            return None
        start = layer._starts[0]
        return Input(
            batch_shape=start.shape,
            dtype=KEPT_DTYPES[start.dtype],
            name=source_of(start).layer.name,
        )
    if layer.batch_input_shape is None:
        return None
    return Input(
        batch_shape=layer.batch_input_shape,
        dtype=KEPT_DTYPES.get(layer.dtype, layer.dtype),
        name=f"{layer.name}_input",
    )
