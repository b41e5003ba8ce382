"""The base of all layers."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self, dataclass_transform

from texelflow._base.dtypes import BASIC, FLOATS, as_dtype
from texelflow._base.fields import checked_field
from texelflow._base.tree import flatten, map_leaves, unflatten
from texelflow._ops import every as ops
from texelflow._runtime.context import CONTEXT, changed_context, origin, run_in_context
from texelflow._runtime.tensor import Tensor, TensorLike, TracingError, as_tensor
from texelflow._runtime.variable import Variable
from texelflow.layers._calls import as_tensors, bound, positional_names, shaping, takes
from texelflow.layers._fields import RegularizerLike, whole
from texelflow.layers._names import Renames, claim_name
from texelflow.layers._parts.configs import Configurable, MissingCodeError, is_built_in, serialized
from texelflow.layers._registry import LAYERS, identity_of, with_layers_built
from texelflow.layers._run import mask_of, with_mask
from texelflow.layers._symbols import (
    Application,
    Symbol,
    shapes_of,
    symbols_in,
    traced_symbols,
    with_symbols_replaced,
)
from texelflow.layers._weighted import Weighted

#: The key in a config for `Layer._dialect`. A loader may give it to any built-in layer.
DIALECT = "texelflow_dialect"
#: The same for `Layer._ends_masks`.
ENDS_MASKS = "texelflow_ends_masks"
#: An option of a call, for which `call` gets no `mask` although its input has one.
WITHOUT_MASK = "texelflow_without_mask"

_COMMON = ("name", "trainable", "dtype", "batch_input_shape", "activity_regularizer")
_SHORTHANDS = ("input_shape", "batch_size")
# Settings that decide which weights and states a layer has, and their shapes.
_SHAPING = frozenset(
    {"units", "filters", "kernel_size", "groups", "depth_multiplier", "input_dim", "output_dim"}
    | {"use_bias", "center", "scale", "axis", "shared_axes", "reset_after", "stateful"}
    | {"num_heads", "key_dim", "value_dim", "head_dim", "num_query_heads", "num_key_value_heads"}
    | {"output_shape", "use_gate", "use_scale", "score_mode", "equation", "bias_axes"}
    | {"rms_scaling"}
)


@dataclass_transform(eq_default=False)
def with_fields(cls: type[Any]) -> Any:
    """Makes a dataclass that, like every layer, is equal only to itself."""
    return dataclass(eq=False, repr=False)(cls)


def _noting(method: Callable[..., None], name: str) -> Callable[..., None]:
    """Wraps a subclass's `__init__` or `build`, to note what the outermost one did."""

    @functools.wraps(method)
    def wrapper(self: "Layer", *args: Any, **kwargs: Any) -> None:
        before = dict(vars(self))
        method(self, *args, **kwargs)
        if getattr(type(self), name) is wrapper and "built" in vars(self):
            for key, passed in self._passed().items():
                if key not in before or before[key] is not vars(self).get(key):
                    self._kept_arguments.discard(key)
                    if key in vars(self) and vars(self)[key] is passed:
                        self._kept_arguments.add(key)
            self.built = self.built or name == "build"
            if name == "build":
                self._after_build(next(iter((*args, *kwargs.values())), None))

    return wrapper


@with_fields
class Layer(Weighted, Configurable):
    """A function with weights. A subclass writes `call`, and `build` if it has weights.

    Output shapes are worked out from `call`, and the config from the constructor's arguments.
    `input_shape` (without the batch axis), `batch_size` and `dtype` describe the input of a
    Sequential model that starts with this layer.
    """

    _: KW_ONLY
    name: str = ""
    trainable: bool = True
    dtype: Any = None
    input_shape: Sequence[int | None] | None = None
    batch_size: int | None = None
    batch_input_shape: Sequence[int | None] | None = None
    activity_regularizer: RegularizerLike = None

    #: Whether the mask of the input also holds for the output.
    supports_masking: ClassVar[bool] = False
    #: The least and the greatest rank of a layer's one input. None if it takes anything.
    _ranks: ClassVar[tuple[int, int] | None] = None
    _registry = LAYERS
    _unguarded: ClassVar[tuple[str, ...]] = (
        "_arguments",
        "_draws",
        "_kept_arguments",
        "_stems",
        "_uses",
        "built",
    )
    _takes_list: ClassVar[bool] = False
    _is_model: ClassVar[bool] = False
    #: The length at which open axes are traced.
    _probe: ClassVar[int] = 48
    #: Whether training changes the output's shape from call to call, which `jit` cannot replay.
    _varies_shape: ClassVar[bool] = False
    #: Whether `call` needs its inputs on the host, which `jit` cannot replay either.
    _reads_values = False
    #: That of a Sequential model's input, if it starts with this layer and declares none.
    _input_dtype = "float32"
    #: "keras2" or "keras3" if the layer gives that library's numbers in place of its default ones.
    _dialect = ""
    #: The dialects that make a difference to it.
    _dialects: ClassVar[tuple[str, ...]] = ()
    #: Whether no mask leaves the layer, as in the Keras release that saved it.
    _ends_masks = False
    #: Keys for which null is a choice, and not the default.
    _nullable_keys: ClassVar[tuple[str, ...]] = ("activation", "recurrent_activation", "merge_mode")
    #: Keys in files that have no effect, and keys that are supported at one value only.
    _idle_keys: ClassVar[tuple[str, ...]] = ()
    _fixed_keys: ClassVar[dict[str, Any]] = {}
    #: What TensorFlow.js assumes for a missing key, where the constructor differs.
    _file_defaults: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in ("__init__", "build"):
            if name in vars(cls):
                setattr(cls, name, _noting(vars(cls)[name], name))

    def __post_init__(self) -> None:
        self.name = claim_name(self.name, type(self).__name__)
        self.dtype = self.dtype and as_dtype(self.dtype)
        if self.input_shape is not None:
            if not isinstance(self.input_shape, list | tuple):
                raise TypeError(f"a shape is a tuple such as (8,), got {self.input_shape!r}")
            self.batch_input_shape = (self.batch_size, *self.input_shape)
        if self.batch_input_shape is not None:
            lengths = self.batch_input_shape
            self.batch_input_shape = tuple(None if n is None else whole(n) for n in lengths)
        del self.input_shape, self.batch_size
        self._added, self._stems = {}, {}
        #: The arguments that a plain constructor and `build` left in attributes of their names.
        self._kept_arguments: set[str] = set()
        self._uses: list[Application] = []
        self.built = False
        if not self.trainable:
            self.trainable = False  # Reaches the layers within.

    def __setattr__(self, name: str, value: Any) -> None:
        if (field := self.__dataclass_fields__.get(name)) is not None:
            try:
                value = checked_field(field.type, value)
            except ValueError as error:
                raise ValueError(f"{type(self).__name__}, {name}: {error}") from None
        if vars(self).get("built") and (old := vars(self).get(name, value)) is not value:
            if isinstance(old, Variable):
                raise AttributeError(f"{name} of {self.name!r} is a weight; use {name}.assign(...)")
            if field is not None and name in _SHAPING and old != value and self.weights:
                raise AttributeError(f"{name} of {self.name!r} cannot change once it is built")
        super().__setattr__(name, value)
        if name == "trainable" and "built" in vars(self):
            for layer in self._walk():
                vars(layer)["trainable"] = value

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_uses": []}  # Else pickle would recurse along a whole model.

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    def build(self, input_shape: Any) -> None:
        """Create the weights for an input of this shape, or for a list of shapes."""

    def _after_build(self, input_shape: Any) -> None:
        pass

    def call(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Compute the outputs in ops. It gets `training` and `mask` if it has such parameters.

        For a further input such as `value`, it gets `value_mask`, and `build` gets `value_shape`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define call(inputs)")

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        """The mask of the output, or a list with one for each; None where nothing is masked."""
        return flatten(mask)[0][0] if self.supports_masking else None

    def compute_output_shape(self, input_shape: Any) -> Any:
        """The output's shape, or a list of them. Override it where `call` cannot be traced."""
        several = isinstance(input_shape[0], list | tuple)
        shapes = input_shape if several else [input_shape]
        inputs = [Symbol(tuple(shape)) for shape in shapes]
        self._ensure_built(inputs if several else inputs[0])
        infer = self._traced if self._declares_shapes else self._infer
        return shapes_of(infer(inputs if several else inputs[0], {}))

    def add_loss(self, loss: TensorLike) -> None:
        """Within `call`, add a term to the loss that training minimises."""
        context = CONTEXT.get()
        if context.training is None:
            raise RuntimeError("add_loss works within call; for a weight, use a regularizer")
        if context.notes is not None:
            context.notes.penalties.append(ops.sum(loss))

    @property
    def stateful(self) -> bool:
        """Whether anything is carried over from one batch to the next."""
        return any(layer.stateful for layer in self._parts().values())

    def reset_states(self) -> None:
        """Zero the states that stateful recurrent layers carry from batch to batch."""
        for layer in self._parts().values():
            layer.reset_states()

    @property
    def input(self) -> Any:
        """The symbols that the layer was first applied to."""
        return self._first_use().inputs

    @property
    def output(self) -> Any:
        """The symbols that the layer first gave, at which a new model can end."""
        return self._first_use().outputs

    def _first_use(self) -> Application:
        if not self._uses:
            raise AttributeError(f"the layer {self.name!r} is not part of a model yet")
        return self._uses[0]

    def __call__(self, *args: Any, **options: Any) -> Any:
        """Apply the layer to tensors or arrays, or to symbols, building it on first use."""
        if "built" not in vars(self):
            raise TypeError(f"{type(self).__name__}.__init__ must call super().__init__(**kwargs)")
        inputs, options = bound(type(self).call, args, options)
        if symbols_in((inputs, options)):
            return self._connect(inputs, options)
        inputs = as_tensors(inputs)
        options |= {name: as_tensors(x) for name, x in shaping(type(self).build, options).items()}
        self._ensure_built(inputs, options)
        with origin(self.name):
            try:
                return self._apply(inputs, options)
            except TracingError as error:
                error.args = (f"the layer {self.name!r}: {error}",)
                raise

    def _apply(self, inputs: Any, options: Mapping[str, Any]) -> Any:
        outer, options = CONTEXT.get(), dict(options)
        training, mask = options.pop("training", None), options.pop("mask", None)
        training = bool(outer.training if training is None else training)
        for name in positional_names(type(self).call):
            if name.endswith("_mask") and options.get(name) is None:
                is_first = name[:-5] == positional_names(type(self).call)[0]
                if (own := mask_of(inputs if is_first else options.get(name[:-5]))) is not None:
                    options[name] = own
        if all(m is None for m in flatten(mask)[0]):
            mask = map_leaves(mask_of, inputs)
            mask = mask if any(m is not None for m in flatten(mask)[0]) else None
        else:
            mask = as_tensor(mask).astype("bool") if isinstance(inputs, Tensor) else mask
        given = None if options.pop(WITHOUT_MASK, False) else mask
        for keyword, value in (("training", training), ("mask", given)):
            if takes(type(self).call, keyword):
                options[keyword] = value
        with changed_context(training=training):
            outputs = self.call(inputs, **options)
            if self.activity_regularizer is not None:
                for y in flatten(outputs)[0]:
                    self.add_loss(self.activity_regularizer(y) / max(len(y), 1))
        if outer.notes is not None and outer.notes.results is not None:
            outer.notes.results.setdefault(id(self), outputs)
        return self._masked(outputs, self.compute_mask(inputs, mask))

    def _masked(self, outputs: Any, masks: Any) -> Any:
        if self._ends_masks:
            return map_leaves(lambda y: y if mask_of(y) is None else with_mask(y, None), outputs)
        if masks is None:  # A layer that is made of others hands on the masks that they set.
            return outputs
        ys, structure = flatten(outputs)
        for i, mask in enumerate(flatten(masks)[0]):
            if mask is not None and mask is not mask_of(ys[i]):
                ys[i] = with_mask(ys[i], mask)
        return unflatten(structure, ys)

    @contextlib.contextmanager
    def _naming_errors(self, inputs: Any) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError) as error:
            if type(error) in (ValueError, TypeError, MissingCodeError):
                error.args = (f"the layer {self.name!r} on {shapes_of(inputs)}: {error}",)
            raise

    def _ensure_built(self, inputs: Any, options: Mapping[str, Any] = {}) -> None:
        with self._naming_errors(inputs):
            self._check(inputs)
            if not self.built:
                before, further = dict(self._added), shaping(type(self).build, options)
                shapes = {f"{name}_shape": shapes_of(x) for name, x in further.items()}
                try:
                    # Outside any trace or step, which would drop, repeat or undo its assignments.
                    run_in_context(
                        lambda: self.build(shapes_of(inputs), **shapes), recorder=None, journals=()
                    )
                    if self._added and self.dtype in FLOATS and self.dtype not in BASIC:
                        raise ValueError(
                            f"its weights are float32, so it cannot have dtype={self.dtype!r}; "
                            "give that to the model's Input"
                        )
                except BaseException:
                    self._added, self.built = before, False
                    raise
                self.built = True

    def _check(self, inputs: Any) -> None:
        if self._ranks is not None:
            if not isinstance(inputs, Tensor | Symbol):
                raise ValueError("it takes one input")
            least, most = self._ranks
            if not least <= inputs.ndim <= most:
                more = "" if least == most else " or more"
                raise ValueError(f"it takes rank {least}{more}, counting the batch axis")

    def _connect(self, inputs: Any, options: dict[str, Any]) -> Any:
        if not all(isinstance(x, Symbol) for x in flatten(inputs)[0]):
            raise TypeError(f"{self.name!r} takes symbols only as its inputs, and then all of them")
        # A copy, should the caller change its list.
        inputs, options = map_leaves(lambda x: x, (inputs, options))
        use = Application(self, inputs, options)
        try:
            found, structure = flatten(self._describe(inputs, options))
        except Exception as error:
            vars(error).setdefault("failed_use", use)  # For a loader, to find the bad setting.
            raise
        symbols = [use.symbol(y.shape, y.dtype, i) for i, y in enumerate(found)]
        use.outputs = unflatten(structure, symbols)
        self._uses.append(use)
        return unflatten(structure, symbols)

    def _describe(self, inputs: Any, options: Mapping[str, Any]) -> Any:
        """Build the layer, and give unconnected symbols for its outputs."""
        self._ensure_built(inputs, options)
        if symbols_in(options.get("mask")):  # Its open lengths need not be probed as the input's.
            options = {**options, "mask": None}
        with self._naming_errors(inputs):
            return self._infer(inputs, options)

    @property
    def _declares_shapes(self) -> bool:
        return type(self).compute_output_shape is not Layer.compute_output_shape

    def _infer(self, inputs: Any, options: Mapping[str, Any]) -> Any:
        # Layers within this one are built by tracing, even where the shapes are known without.
        if not self._declares_shapes or not all(layer.built for layer in self._walk()):
            return self._traced(inputs, options)
        shapes = self.compute_output_shape(shapes_of(inputs))
        several = isinstance(shapes[0], list | tuple)
        return [Symbol(tuple(shape)) for shape in shapes] if several else Symbol(tuple(shapes))

    def _traced(self, inputs: Any, options: Mapping[str, Any]) -> Any:
        def applied(tensors: list[Tensor]) -> Any:
            return self._apply(*with_symbols_replaced((inputs, options), tensors))

        return self._symbols_from(applied, symbols_in((inputs, options)))

    def _symbols_from(self, function: Callable[[list[Tensor]], Any], inputs: list[Symbol]) -> Any:
        with changed_context(training=False, notes=None):
            return traced_symbols(function, inputs, self._probe, self._reads_values)

    def _traced_or_tried(self, inputs: Any, options: Mapping[str, Any]) -> Any:
        """For a layer that cannot know beforehand whether it reads values."""
        try:
            return self._traced(inputs, options)
        except TracingError:
            self._reads_values = True
        return self._traced(inputs, options)

    def _setting(self, name: str, passed: Any) -> Any:
        # A plain constructor may keep something else under its parameter's name.
        maker = next(base for base in type(self).__mro__ if "__init__" in vars(base))
        kept = vars(maker).get("__dataclass_fields__", self._kept_arguments)
        return getattr(self, name, passed) if name in kept else passed

    def get_config(self) -> dict[str, Any]:
        """Values that JSON can hold, from which `from_config` builds a like layer."""
        config = {
            key: value
            for key, value in super().get_config().items()
            # A layer that keeps a shorthand's name as an attribute means something else by it.
            if key not in _COMMON and (key not in _SHORTHANDS or key in vars(self))
        }
        common = {key: serialized(getattr(self, key)) for key in _COMMON}
        marks = {DIALECT: self._dialect, ENDS_MASKS: self._ends_masks}
        dialect = {key: mark for key, mark in marks.items() if mark}
        return {key: value for key, value in common.items() if value is not None} | config | dialect

    def _serialized(self) -> dict[str, Any]:
        return super()._serialized() | identity_of(self)

    def _entry(self, renames: Renames) -> dict[str, Any]:
        """The layer as a model's config lists it."""
        entry = serialized(self._serialized())
        entry["config"]["name"] = renames.get(id(self), self.name)
        return dict(entry)

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """A new layer from a config. A key that it cannot honour raises ValueError."""
        built_in = is_built_in(cls.__init__)
        settings = dict(cls._file_defaults)
        for key, value in config.items():
            if key in cls._fixed_keys:
                if value not in (None, cls._fixed_keys[key]):
                    raise ValueError(f"{cls.__name__} does not support {key}={value!r}")
            elif key in (DIALECT, ENDS_MASKS, *cls._idle_keys) or (
                key == "dtype" and isinstance(value, dict)
            ):
                continue  # A dict is a Keras precision policy; everything here is float32.
            elif value is not None or key in cls._nullable_keys or not (built_in or key in _COMMON):
                is_rule = key.endswith(("initializer", "regularizer", "constraint"))
                settings[key] = value if is_rule else with_layers_built(value)
        later = {
            k: settings.pop(k) for k in _COMMON if k in settings and not takes(cls.__init__, k)
        }
        if unknown := [key for key in settings if not takes(cls.__init__, key)]:
            raise ValueError(f"{cls.__name__} does not support the settings {unknown}")
        layer = cls(**settings)
        for key, value in later.items():
            setattr(layer, key, value)
        if config.get(ENDS_MASKS):
            layer._ends_masks = True
        if cls._dialects:
            layer._dialect = config[DIALECT] if config.get(DIALECT) in cls._dialects else ""
        return layer


# They are arguments only. As attributes, a Keras user would take them for the layer's real shapes.
del Layer.input_shape, Layer.batch_size


def ranks(least: int, most: int = 64) -> tuple[int, int]:
    return least, most


class Elementwise(Layer):
    """A layer whose output has the shape and the mask of its one input."""

    supports_masking = True
    _ranks = ranks(0)
