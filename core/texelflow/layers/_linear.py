"""Layers that multiply by a matrix, or look up its rows."""

import math
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

from texelflow._base.spec import Shape
from texelflow._ops import every as ops
from texelflow._runtime.dispatch import as_int32
from texelflow._runtime.tensor import Tensor
from texelflow._runtime.variable import Variable
from texelflow.layers._fields import (
    ActivationLike,
    ConstraintLike,
    Count,
    InitializerLike,
    RegularizerLike,
    whole,
)
from texelflow.layers._layer import Layer, ranks, with_fields
from texelflow.layers._parts.initializers import VarianceScaling
from texelflow.layers._registry import register
from texelflow.layers._run import activate, split_activation
from texelflow.layers._symbols import OpenShape, fixed_length


@with_fields
class WithKernel(Layer):
    _: KW_ONLY
    kernel_initializer: InitializerLike = "glorot_uniform"
    kernel_regularizer: RegularizerLike = None
    kernel_constraint: ConstraintLike = None

    def _add_kernel(self, name: str, shape: Shape, summed: int) -> Variable:
        """A kernel of any rank, each of whose outputs is a sum of `summed` products."""
        draw = self.kernel_initializer

        def as_matrix(_: Shape) -> Tensor:
            return ops.reshape(draw((summed, math.prod(shape) // summed)), shape)

        initializer = as_matrix if isinstance(draw, VarianceScaling) else draw
        return self._weight(name, shape, "kernel", initializer=initializer)


@with_fields
class WithBias(Layer):
    _: KW_ONLY
    use_bias: bool = True
    bias_initializer: InitializerLike = "zeros"
    bias_regularizer: RegularizerLike = None
    bias_constraint: ConstraintLike = None

    def _add_bias(self, *shape: int, **given: Any) -> None:
        self.bias = self._weight("bias", shape, **given) if self.use_bias else None


@register
@with_fields
class Dense(WithKernel, WithBias):
    """activation(x @ kernel + bias), along the last axis. `input_dim=n` is `input_shape=(n,)`."""

    units: Count
    activation: ActivationLike = None
    _: KW_ONLY
    input_dim: int | None = None

    supports_masking = True
    _ranks = ranks(1)

    def __post_init__(self) -> None:
        if self.input_dim is not None and self.batch_input_shape is None:
            self.input_shape = self.input_shape or (self.input_dim,)
        super().__post_init__()

    def build(self, input_shape: OpenShape) -> None:
        self.kernel = self._weight("kernel", (fixed_length(input_shape, -1), self.units))
        self._add_bias(self.units)

    def call(self, inputs: Tensor) -> Tensor:
        fused, rest = split_activation(self.activation)
        return activate(rest, ops.matmul(inputs, self.kernel, bias=self.bias, activation=fused))


@register
@with_fields
class EinsumDense(WithKernel):
    """activation(einsum(equation, x, kernel) + bias), as for "abc,cd->abd" or "...x,xy->...y".

    `output_shape` leaves out the batch and the axes of an ellipsis, and may hold None for an axis
    that the input gives. There is a bias along the output's axes whose letters `bias_axes` holds.
    """

    equation: str
    output_shape: int | Sequence[int | None]
    activation: ActivationLike = None
    bias_axes: str | None = None
    _: KW_ONLY
    bias_initializer: InitializerLike = "zeros"
    bias_regularizer: RegularizerLike = None
    bias_constraint: ConstraintLike = None

    _ranks = ranks(1)
    _idle_keys = ("lora_rank", "lora_alpha", "gptq_unpacked_column_size")
    _fixed_keys = {"quantization_config": None}

    def __post_init__(self) -> None:
        super().__post_init__()
        self._terms()

    def _terms(self) -> tuple[str, str, str]:
        """The letters of the input, the kernel and the output. A dot stands for an ellipsis."""
        equation = str(self.equation).replace(" ", "").replace("...", ".")
        for term in ("([a-zA-Z]+)", r"(\.[a-zA-Z]+)", r"([a-zA-Z]+\.)"):
            if found := re.fullmatch(f"{term},([a-zA-Z]+)->{term}", equation):
                return found[1], found[2], found[3]
        raise ValueError(
            f"EinsumDense takes an equation such as 'ab,bc->ac', got {self.equation!r}"
        )

    def build(self, input_shape: OpenShape) -> None:
        given, kernel, made = self._terms()
        elided = len(input_shape) - len(given.strip("."))
        if elided < 0 or (elided and "." not in given):
            raise ValueError(f"the input does not have the axes of {self.equation!r}")
        lengths = dict(zip(given.replace(".", "." * elided), input_shape, strict=True))
        declared = (
            self.output_shape if isinstance(self.output_shape, Sequence) else [self.output_shape]
        )
        letters = made.replace(".", "." * min(elided, 1))[1:].strip(".")
        if len(declared) != len(letters):
            raise ValueError(f"output_shape must give the axes {letters!r}, got {declared}")
        for letter, length in zip(letters, declared, strict=True):
            if length is not None and lengths.get(letter) not in (None, length):
                raise ValueError(
                    f"axis {letter!r} is {lengths[letter]}, and {length} in output_shape"
                )
            lengths[letter] = lengths.get(letter) if length is None else whole(length)

        def fixed(letter: str) -> int:
            if (length := lengths.get(letter)) is None:
                raise ValueError(f"axis {letter!r} of {self.equation!r} needs a fixed length")
            return length

        summed = math.prod(fixed(letter) for letter in kernel if letter not in made)
        self.kernel = self._add_kernel("kernel", tuple(map(fixed, kernel)), summed)
        self.bias = None
        if self.bias_axes:
            if not set(self.bias_axes) <= set(made):
                raise ValueError(f"bias_axes {self.bias_axes!r} must be among the output's letters")
            spanned = made[min(map(made.index, self.bias_axes)) :].replace(".", "." * elided)
            shape = [fixed(letter) if letter in self.bias_axes else 1 for letter in spanned]
            self.bias = self._weight("bias", shape)

    def call(self, inputs: Tensor) -> Tensor:
        y = ops.einsum(self.equation, inputs, self.kernel)
        return activate(self.activation, y if self.bias is None else y + self.bias)


def check_indices(x: Tensor, limit: int, owner: str) -> None:
    """Raise for values from the host that, cut to integers, lie outside [0, limit)."""
    if x._host is not None and (outside := ~((x._host > -1) & (x._host < limit))).any():
        raise IndexError(f"{owner} takes indices from 0 to {limit - 1}, got {x._host[outside][0]}")


class TakesIndices(Layer):
    @property
    def _index_limit(self) -> int:
        raise NotImplementedError

    def _indices(self, x: Tensor) -> Tensor:
        check_indices(x, self._index_limit, f"the layer {self.name!r}")
        return as_int32(x) if x.spec.kind == "integer" else x.astype("int32")


@register
@with_fields
class Embedding(TakesIndices):
    """Looks up a vector for each index below `input_dim`. With `mask_zero`, 0 marks padding."""

    input_dim: Count
    output_dim: Count
    _: KW_ONLY
    embeddings_initializer: InitializerLike = "random_uniform"
    embeddings_regularizer: RegularizerLike = None
    embeddings_constraint: ConstraintLike = None
    mask_zero: bool = False
    input_length: int | Sequence[int] | None = None

    _ranks = ranks(0)
    _fixed_keys = {"sparse": False}

    def __post_init__(self) -> None:
        if self.input_shape is None and self.batch_input_shape is None:
            length = self.input_length
            self.input_shape = length if isinstance(length, Sequence) else (length,)
        super().__post_init__()

    @property
    def _index_limit(self) -> int:
        return self.input_dim

    def build(self, input_shape: OpenShape) -> None:
        self.embeddings = self._weight("embeddings", (self.input_dim, self.output_dim))

    def call(self, inputs: Tensor) -> Tensor:
        return ops.gather(self.embeddings, self._indices(inputs))

    def compute_mask(self, inputs: Any, mask: Any = None) -> Tensor | None:
        return ops.not_equal(inputs, 0) if self.mask_zero else None
