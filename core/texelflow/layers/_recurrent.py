"""Layers that run a cell over the steps of a sequence."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np

from texelflow._base.tree import flatten, unflatten
from texelflow._ops import every as ops
from texelflow._runtime.tensor import TensorLike, as_tensor
from texelflow._runtime.variable import Variable
from texelflow.layers._cells import (
    ConvLSTMRecurrence,
    GRURecurrence,
    LSTMRecurrence,
    Recurrence,
    SimpleRecurrence,
    StackedRNNCells,
    WithStates,
    require_cell,
    select,
)
from texelflow.layers._layer import Layer, ranks, with_fields
from texelflow.layers._registry import register
from texelflow.layers._symbols import OpenShape, Symbol
from texelflow.layers._weighted import reserve


class OverSteps(WithStates):
    """Takes a (batch, steps, ...) sequence, and perhaps the states to start from."""

    @property
    def _sequence_outputs(self) -> int:
        """How many of the first outputs have an axis of steps."""
        raise NotImplementedError

    def __call__(self, inputs: Any, initial_state: Any = None, **options: Any) -> Any:
        """Apply the layer. `layer(x, initial_state=[h, c])` is `layer([x, h, c])`."""
        if initial_state is not None:
            states = initial_state if isinstance(initial_state, list | tuple) else [initial_state]
            inputs = [inputs, *states]
        return super().__call__(inputs, **options)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return [flatten(mask)[0][0]] * self._sequence_outputs

    def _infer(self, inputs: Any, options: Mapping[str, Any]) -> Any:
        """Traces a single step."""
        x, *states = flatten(inputs)[0]
        batch = next((y.shape[0] for y in (x, *states) if y.shape[0]), None)
        short = [Symbol((batch, *y.shape[1:]), y.dtype) for y in states]
        short.insert(0, Symbol((batch, 1, *x.shape[2:]), x.dtype))
        outputs, structure = flatten(self._traced(short, options))
        for i, y in enumerate(outputs[: self._sequence_outputs]):
            outputs[i] = replace(y, shape=(y.shape[0], x.shape[1], *y.shape[2:]))
        return unflatten(structure, outputs)


@with_fields
class Loop(OverSteps):
    _: KW_ONLY
    return_sequences: bool = False
    return_state: bool = False
    go_backwards: bool = False
    stateful: bool = False
    unroll: bool = False
    zero_output_for_mask: bool = False

    _ranks = ranks(3, 3)
    _fixed_keys = {"time_major": False, "num_constants": 0}

    def __post_init__(self) -> None:
        super().__post_init__()
        self._states: list[Variable] = []

    @property
    def _cell(self) -> Recurrence:
        """LSTM and its like share a base with their cell, and so its arguments and weights."""
        assert isinstance(self, Recurrence)
        return self

    @property
    def _sequence_outputs(self) -> int:
        return int(self.return_sequences)

    def _build_cell(self, step_shape: OpenShape) -> None:
        super().build(step_shape)

    def build(self, input_shape: OpenShape) -> None:
        step_shape = (input_shape[0], *input_shape[2:])
        shapes: list[Any] = self._cell._state_shapes(step_shape) if self.stateful else []
        if any(None in shape for shape in shapes):
            raise ValueError("a stateful layer needs a fixed batch size; give Input a batch_size")
        for shape in shapes:
            reserve("a state", shape)
        self._build_cell(step_shape)
        self._states = [
            Variable(np.zeros(shape), name=f"{self.name}/state_{i}", trainable=False)
            for i, shape in enumerate(shapes)
        ]

    @property
    def states(self) -> list[Variable]:
        """What a stateful layer carries from one batch to the next."""
        return list(self._states)

    def reset_states(self, states: Sequence[TensorLike] | None = None) -> None:
        """Set the states of a stateful layer, to zeros unless they are given."""
        shapes = [state.shape for state in self._states]
        given = list(map(np.zeros, shapes)) if states is None else flatten(states)[0]
        values = [as_tensor(value, "float32") for value in given]
        if (found := [value.shape for value in values]) != shapes:
            raise ValueError(f"the states of {self.name!r} have the shapes {shapes}, got {found}")
        for state, value in zip(self._states, values, strict=True):
            state.assign(value)

    def call(self, inputs: Any, training: bool = False, mask: Any = None) -> Any:
        (x, *states), mask = flatten(inputs)[0], flatten(mask)[0][0]
        if not x.shape[1]:
            raise ValueError(f"the layer {self.name!r} needs at least one step, got {x.spec}")
        if mask is not None and mask.shape != x.shape[:2]:
            if mask.shape[:2] != x.shape[:2]:
                raise ValueError(f"the mask {mask.spec} does not fit the steps of {x.spec}")
            mask = ops.any(mask, tuple(range(2, mask.ndim)))
        if self._states and len(x) != len(self._states[0]):
            size = len(self._states[0])
            raise ValueError(f"the stateful {self.name!r} takes batches of {size}, got {len(x)}")
        states = states or [state.value for state in self._states]
        states = self._cell._checked_states((len(x), *x.shape[2:]), states)
        if self.go_backwards:
            x, mask = ops.flip(x, 1), None if mask is None else ops.flip(mask, 1)
        outputs, states = self._cell._run(x, states, mask, training)
        for variable, state in zip(self._states, states, strict=False):
            variable.assign(state)
        y = ops.stack(outputs, 1) if self.return_sequences else outputs[-1]
        if self.zero_output_for_mask and mask is not None:
            y = select(mask if self.return_sequences else mask[:, -1], y, 0.0)
        return [y, *states] if self.return_state else y


@with_fields
class _WithCell(Layer):
    cell: Any


@register
@with_fields
class RNN(Loop, _WithCell):
    """Runs a cell, or a list of cells that each feed the next, over (batch, steps, ...) input.

    It gives the last output, or with `return_sequences` every output; with `return_state`, a list
    of that and the last states. A `stateful` layer starts each batch where the last one ended.
    """

    _ranks = ranks(3)

    def __post_init__(self) -> None:
        is_list = isinstance(self.cell, list | tuple)
        self.cell = StackedRNNCells(self.cell) if is_list else require_cell(self.cell)
        super().__post_init__()

    @property
    def _cell(self) -> Recurrence:
        return require_cell(self.cell)

    def _parts(self) -> dict[str, Any]:
        return {"": self.cell}

    def _build_cell(self, step_shape: OpenShape) -> None:
        self.cell._ensure_built(Symbol(step_shape))

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        # TensorFlow.js repeats the cell's settings beside it.
        cell = config["cell"]
        repeated = set(cell["config"] if isinstance(cell, dict) else ()) - set(
            cls.__dataclass_fields__
        )
        return super().from_config({k: v for k, v in config.items() if k not in repeated})


@register
@with_fields
class SimpleRNN(Loop, SimpleRecurrence):
    """`RNN` with a `SimpleRNNCell`, taking the arguments of both."""


@register
@with_fields
class GRU(Loop, GRURecurrence):
    """`RNN` with a `GRUCell`, taking the arguments of both."""


@register
@with_fields
class LSTM(Loop, LSTMRecurrence):
    """`RNN` with an `LSTMCell`, taking the arguments of both."""


@register
@with_fields
class ConvLSTM2D(Loop, ConvLSTMRecurrence):
    """`RNN` with a `ConvLSTM2DCell`, taking the arguments of both, for sequences of images."""

    _ranks = ranks(5, 5)


@register
@with_fields
class ConvLSTM1D(Loop, ConvLSTMRecurrence, rank=1):
    """`ConvLSTM2D` for sequences of rows."""

    _ranks = ranks(4, 4)


@register
@with_fields
class ConvLSTM3D(Loop, ConvLSTMRecurrence, rank=3):
    """`ConvLSTM2D` for sequences of volumes."""

    _ranks = ranks(6, 6)
