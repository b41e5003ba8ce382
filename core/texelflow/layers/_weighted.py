"""The part of a layer that holds weights and other layers."""

import math
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from texelflow._base.spec import Array
from texelflow._base.tree import flatten
from texelflow._runtime.tensor import TensorLike, as_tensor
from texelflow._runtime.variable import Variable, whole_or_undone
from texelflow.layers._parts import constraints, initializers, regularizers


@dataclass
class Allowance:
    """How many more values the layers of a file may allocate."""

    values: int


#: Set while a file is loaded, whose values would replace whatever initializers drew.
ALLOWANCE: ContextVar[Allowance | None] = ContextVar("texelflow.allowance", default=None)

_BOOKKEEPING = ("_added", "_arguments", "_states", "_uses")


def reserve(name: str, shape: Sequence[int]) -> None:
    """Stop a damaged config before it allocates far more than its file holds."""
    if (allowance := ALLOWANCE.get()) is not None:
        allowance.values -= math.prod(shape)
        if allowance.values < 0:
            raise ValueError(f"{name} of the shape {list(shape)} is far more than the file holds")


class Weight(NamedTuple):
    variable: Variable
    regularizer: Any = None
    constraint: Any = None


class Weighted:
    """Owns what `add_weight` made, and any variable or layer that its attributes hold."""

    name: str
    trainable: bool
    _added: dict[str, Weight]
    #: By a weight's name, how the attributes with its regularizer and constraint begin.
    _stems: dict[str, str]

    def add_weight(
        self,
        name: str = "",
        shape: Sequence[int] = (),
        initializer: Any = "glorot_uniform",
        *,
        regularizer: Any = None,
        constraint: Any = None,
        trainable: bool = True,
    ) -> Variable:
        """Create a float32 weight. The initializer, regularizer and constraint may be names."""
        if not isinstance(name, str):
            raise TypeError(f"add_weight takes a name and then a shape, got the name {name!r}")
        name, shape = name or f"weight_{len(self._added)}", tuple(shape)
        if name in self._added:
            raise ValueError(f"the layer {self.name!r} already has a weight named {name!r}")
        if not all(isinstance(n, int | np.integer) for n in shape):
            raise ValueError(f"the weight {name!r} needs fixed lengths, got the shape {shape}")
        reserve(f"the weight {name!r}", shape)
        initializer = initializers.Zeros() if ALLOWANCE.get() else initializers.get(initializer)
        values = initializer(shape)
        variable = Variable(values, "float32", name=f"{self.name}/{name}", trainable=trainable)
        if variable.shape != shape:
            raise ValueError(f"the initializer of {name!r} gave {variable.spec}, not {list(shape)}")
        rules = regularizers.get(regularizer), constraints.get(constraint)
        self._added[name] = Weight(variable, *rules)
        return variable

    def _weight(self, name: str, shape: Sequence[int], stem: str = "", **given: Any) -> Variable:
        """A weight with the settings in the attributes `{stem}_initializer` and so on."""
        self._stems[name] = stem = stem or name
        given.setdefault("initializer", getattr(self, f"{stem}_initializer"))
        return self.add_weight(name, shape, **given)

    def _held(self, kind: type) -> dict[str, Any]:
        """The instances of `kind` among the attributes, also within lists and dicts."""
        found = {}
        for attribute, value in vars(self).items():
            if isinstance(value, (kind, list, tuple, dict)) and attribute not in _BOOKKEEPING:
                for i, leaf in enumerate(x for x in flatten(value)[0] if isinstance(x, kind)):
                    found[attribute.lstrip("_") + ("" if leaf is value else f"/{i}")] = leaf
        return found

    def _parts(self) -> dict[str, Any]:
        """The layers directly within this one, by the scope of their weights in a file."""
        return self._held(Weighted)

    def _own(self) -> dict[str, Weight]:
        own = dict(self._added)
        for name in own.keys() & self._stems.keys():  # Looked up now, as they may be set later.
            kinds = ("regularizer", "constraint")
            rules = (getattr(self, f"{self._stems[name]}_{kind}", None) for kind in kinds)
            own[name] = Weight(own[name].variable, *rules)
        known = {id(weight.variable) for weight in own.values()}
        for name, variable in self._held(Variable).items():
            if id(variable) not in known:
                own[name + "_held" * (name in own)] = Weight(variable)
        return own

    def _walk(self, trainable_only: bool = False) -> Iterator[Any]:
        """This layer and all within it, each once, outer ones first."""
        seen, pending = set(), [self]
        while pending:
            layer = pending.pop()
            if id(layer) not in seen and (layer.trainable or not trainable_only):
                seen.add(id(layer))
                yield layer
                pending.extend(reversed(layer._parts().values()))

    def _records(self, trainable_only: bool = False) -> list[Weight]:
        found: dict[int, Weight] = {}
        for layer in self._walk(trainable_only):
            for weight in layer._own().values():
                if id(weight.variable) not in found or weight.regularizer or weight.constraint:
                    found[id(weight.variable)] = weight
        return [w for w in found.values() if w.variable.trainable or not trainable_only]

    @property
    def weights(self) -> list[Variable]:
        """Every weight once, layer by layer, in an order that freezing does not change."""
        return [weight.variable for weight in self._records()]

    @property
    def trainable_weights(self) -> list[Variable]:
        """The weights that training changes."""
        return [weight.variable for weight in self._records(trainable_only=True)]

    @property
    def non_trainable_weights(self) -> list[Variable]:
        """The weights of frozen layers, and statistics such as moving means."""
        trained = set(map(id, self.trainable_weights))
        return [weight for weight in self.weights if id(weight) not in trained]

    def get_weights(self) -> list[Array]:
        """The values of `weights`, as arrays."""
        return [weight.numpy() for weight in self.weights]

    def set_weights(self, values: Sequence[TensorLike]) -> None:
        """Replace the values of `weights`. If any does not fit, none is replaced."""
        weights, values = self.weights, list(values)
        if len(values) != len(weights):
            raise ValueError(f"{self.name!r} has {len(weights)} weights, got {len(values)} arrays")
        tensors = [as_tensor(x, w.spec.dtype) for x, w in zip(values, weights, strict=True)]
        for weight, value in zip(weights, tensors, strict=True):
            if value.shape != weight.shape:
                raise ValueError(f"the weight {weight.name!r} is {weight.spec}, got {value.spec}")

        def replace() -> None:
            for weight, value in zip(weights, tensors, strict=True):
                weight.assign(value.astype(weight.dtype))

        whole_or_undone(replace)

    def count_params(self) -> int:
        """How many numbers the weights hold."""
        return sum(weight.size for weight in self.weights)

    def apply_constraints(self) -> None:
        """Project each trainable weight that has a constraint, as training does after an update."""
        for variable, _, constraint in self._records(trainable_only=True):
            if constraint is not None:
                variable.assign(constraint(variable.value))
