"""What a script's steps work on, and the tensors within a caller's nests."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from texelflow._base.spec import Shape, Spec
from texelflow._ops import every as ops
from texelflow._runtime.operators import Operand
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.nests import Nest, built, in_attributes
from texelflow._transforms.signature import as_arguments


class Value(NamedTuple):
    """A tensor for each example, along a first axis, if it is `mapped`. Else one for all."""

    tensor: Tensor
    mapped: bool = False
    #: Whether it is a new seed, from which each example is to get numbers of its own.
    drawn: bool = False

    @property
    def shape(self) -> Shape:
        """That of one example."""
        return self.tensor.shape[self.mapped :]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def spec(self) -> Spec:
        return self.tensor.spec.with_shape(self.shape)

    def whole(self, size: int) -> Tensor:
        """With the axis of examples in any case."""
        return ops.broadcast_to(self.tensor, (size, *self.shape))


def empty(spec: Spec) -> Tensor:
    """The tensor of a spec without elements."""
    return Tensor(spec, np.empty(spec.shape, Tensor(spec).dtype))


class Leaves:
    """A nest, apart from its settings: None, and what is no array among a dataclass's fields."""

    def __init__(self, value: Any, as_fields: bool = False) -> None:
        nest = Nest(shared=False)
        self.structure, self.containers = nest.add(value), nest.containers
        self.every = as_arguments(nest.leaves)
        self.is_data = [
            isinstance(x, Operand) or not (x is None or is_field)
            for x, is_field in zip(
                self.every, in_attributes(self.structure, as_fields), strict=True
            )
        ]
        self.data = list(itertools.compress(self.every, self.is_data))

    def among_settings(self, data: Iterable[Any]) -> list[Any]:
        given = iter(data)
        return [next(given) if y else x for x, y in zip(self.every, self.is_data, strict=True)]

    def around(self, data: Iterable[Any]) -> Any:
        """A like nest with other data."""
        return built(self.structure, iter(self.among_settings(data)), [])
