"""The base of all layers, and the symbols that wire them into a functional model."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from texelflow._configs import Configurable, Registry
from texelflow._context import origin
from texelflow._spec import DType, Shape, Spec
from texelflow._tensor import as_tensor
from texelflow._trace import result_specs
from texelflow._tree import flatten, map_leaves, unflatten
from texelflow._variable import Variable

#: None stands for a length that is not fixed, such as the batch size.
OpenShape = tuple[int | None, ...]

LAYERS = Registry("layer")

# An open length is tried at both of these. An output length that differs between them is open too.
_PROBES = (48, 96)
_counts: defaultdict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))

_Class = TypeVar("_Class", bound=type["Layer"])


def register(cls: _Class) -> _Class:
    """Decorate a subclass of Layer, so that models that use it can be loaded."""
    LAYERS.add(cls)
    return cls


class Application(NamedTuple):
    """One use of a layer in a functional model."""

    layer: "Layer"
    inputs: Any
    options: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Symbol:
    """Stands for a tensor while a functional model is put together."""

    shape: OpenShape
    dtype: DType
    source: Application
    position: int = 0


@dataclass(eq=False, repr=False)
class Layer(Configurable):
    """A function with weights. A subclass writes `call`, and `build` if it has weights.

    Output shapes are worked out from `call`, and the config from the constructor's parameters.
    """

    _: KW_ONLY
    name: str = ""
    trainable: bool = True

    def __post_init__(self) -> None:
        stem = re.sub("(?<=[a-z])(?=[A-Z])", "_", type(self).__name__).lower()
        self.name = self.name or f"{stem}_{next(_counts[stem])}"
        self.built = False
        self._own_weights: list[Variable] = []

    def build(self, input_shape: Any) -> None:
        """Create the weights for an input of this shape, or for a list of inputs."""

    def call(self, inputs: Any, training: bool = False) -> Any:
        """Compute the outputs from tensors, in ops."""
        raise NotImplementedError

    def add_weight(
        self, name: str, shape: Sequence[int], initializer: Callable[[Shape], Any]
    ) -> Variable:
        weight = Variable(initializer(tuple(shape)), "float32", name=f"{self.name}/{name}")
        self._own_weights.append(weight)
        return weight

    @property
    def weights(self) -> list[Variable]:
        return list(self._own_weights)

    @property
    def trainable_weights(self) -> list[Variable]:
        return [weight for weight in self.weights if weight.trainable and self.trainable]

    def __call__(self, inputs: Any, **options: Any) -> Any:
        """Apply the layer to tensors or arrays, or to symbols, building it on first use."""
        symbolic = any(isinstance(leaf, Symbol) for leaf in flatten(inputs)[0])
        inputs = inputs if symbolic else map_leaves(as_tensor, inputs)
        if not self.built:
            self.build(map_leaves(lambda x: x.shape, inputs))
            self.built = True
        if symbolic:
            return self._symbols(Application(self, inputs, options))
        with origin(self.name):
            return self.call(inputs, **options)

    def _symbols(self, use: Application) -> Any:
        def probe(length: int) -> Any:
            def closed(x: Symbol) -> Spec:
                return Spec(tuple(length if n is None else n for n in x.shape), x.dtype)

            return result_specs(
                lambda x: self.call(x, **use.options), map_leaves(closed, use.inputs)
            )

        (firsts, structure), (seconds, _) = (flatten(probe(length)) for length in _PROBES)
        symbols = [
            Symbol(
                tuple(np.where(np.equal(a.shape, b.shape), a.shape, np.array(None))),
                a.dtype,
                use,
                i,
            )
            for i, (a, b) in enumerate(zip(firsts, seconds, strict=True))
        ]
        return unflatten(structure, symbols)
