"""Layers that multiply by a matrix, or look up its rows."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

from texelflow._ops import every as ops
from texelflow._runtime.dispatch import as_int32
from texelflow._runtime.tensor import Tensor
from texelflow.layers._fields import (
    ActivationLike,
    ConstraintLike,
    Count,
    InitializerLike,
    RegularizerLike,
)
from texelflow.layers._layer import Layer, ranks, register, with_fields
from texelflow.layers._run import activate, split_activation
from texelflow.layers._symbols import OpenShape, fixed_length


@with_fields
class WithKernel(Layer):
    _: KW_ONLY
    kernel_initializer: InitializerLike = "glorot_uniform"
    kernel_regularizer: RegularizerLike = None
    kernel_constraint: ConstraintLike = None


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
