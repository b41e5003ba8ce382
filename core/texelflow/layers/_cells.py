"""Recurrent cells, and the one loop that runs them over a sequence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from texelflow._base.dtypes import working_float
from texelflow._base.spec import Shape
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow.layers._conv import Windowed, WithFilters
from texelflow.layers._fields import (
    ActivationLike,
    ConstraintLike,
    Count,
    InitializerLike,
    Rate,
    RegularizerLike,
)
from texelflow.layers._layer import Layer, ranks, with_fields
from texelflow.layers._linear import WithBias, WithKernel
from texelflow.layers._noise import Seeded
from texelflow.layers._registry import register
from texelflow.layers._symbols import OpenShape, Symbol, fixed_length

States = list[Tensor]
Step = Callable[[Tensor, States], tuple[Tensor, States]]


class WithStates(Layer):
    """Takes one input, or a list of that input and states."""

    def _ensure_built(self, inputs: Any, options: Mapping[str, Any] = {}) -> None:
        super()._ensure_built(inputs[0] if isinstance(inputs, list | tuple) else inputs, options)


class Recurrence(WithStates):
    """What a loop needs of a cell. LSTM and its like are their own, and are no `Cell`."""

    #: The length of the state vector, or a list of lengths if there are several.
    state_size: Any

    def _state_shapes(self, input_shape: OpenShape) -> list[OpenShape]:
        return [(input_shape[0], int(size)) for size in np.ravel(self.state_size)]

    def _checked_states(self, input_shape: Shape, states: Sequence[Tensor]) -> States:
        """The given states if they fit, or zeros if there are none."""
        shapes: list[Any] = self._state_shapes(input_shape)
        if states and (given := [state.shape for state in states]) != shapes:
            raise ValueError(f"the states of {self.name!r} need the shapes {shapes}, got {given}")
        return list(states) or [ops.zeros(shape) for shape in shapes]

    def _prepare(self, sequence: Tensor, states: States, training: bool) -> tuple[Tensor, Step]:
        """Do what does not depend on earlier steps, for all at once. Returns that, and the rest."""
        raise NotImplementedError

    def _run(
        self, sequence: Tensor, states: States, mask: Tensor | None, training: bool
    ) -> tuple[list[Tensor], States]:
        """The output of each step along axis 1, and the last states. Masked steps are skipped."""
        sequence, step = self._prepare(sequence, states, training)
        reals = () if mask is None else ops.unstack(mask, 1)
        outputs: list[Tensor] = []
        for t, x in enumerate(ops.unstack(sequence, 1)):
            y, following = step(x, states)
            if reals:
                kept = [select(reals[t], *pair) for pair in zip(following, states, strict=True)]
                y = kept[0] if y is following[0] else select(reals[t], y, outputs[-1] if t else 0.0)
                following = kept
            outputs.append(y)
            states = following
        return outputs, states


class Cell(Recurrence):
    """One step of a recurrence, for `RNN`. A subclass has `state_size`, `build` and `step`.

    Called as a layer, it maps [input, *states] to [output, *states].
    """

    def step(self, inputs: Tensor, states: States) -> tuple[Tensor, Sequence[Tensor]]:
        """The output and the next states, from one step's input and the present states."""
        raise NotImplementedError(f"{type(self).__name__} must define step(inputs, states)")

    def _prepare(self, sequence: Tensor, states: States, training: bool) -> tuple[Tensor, Step]:
        def step(x: Tensor, states: States) -> tuple[Tensor, States]:
            y, following = self.step(x, states)
            return y, list(following)

        return sequence, step

    def call(self, inputs: Any, training: bool = False) -> Any:
        x, *states = inputs if isinstance(inputs, list | tuple) else [inputs]
        states = self._checked_states(x.shape, states)
        [y], states = self._run(ops.expand_dims(x, 1), states, None, training)
        return [y, *states]


class _BuiltInCell(Cell):
    """Runs whole sequences by a method of its own, of which a step is the shortest."""

    def step(self, inputs: Tensor, states: States) -> tuple[Tensor, Sequence[Tensor]]:
        y, *following = self([inputs, *states])
        return y, following


def select(mask: Tensor, real: Tensor, padding: TensorLike) -> Tensor:
    """Choose by a mask that has only the leading axes."""
    return ops.where(mask.reshape(*mask.shape, *[1] * (real.ndim - mask.ndim)), real, padding)


@with_fields
class _WithUnits(Layer):
    units: Count


@with_fields
class _Gated(Recurrence, WithKernel, WithBias, Seeded):
    """Computes all of its gates with one product of the input, and one of the state."""

    _: KW_ONLY
    activation: ActivationLike = "tanh"
    recurrent_initializer: InitializerLike = "orthogonal"
    recurrent_regularizer: RegularizerLike = None
    recurrent_constraint: ConstraintLike = None
    dropout: Rate = 0.0
    recurrent_dropout: Rate = 0.0

    _ranks = ranks(2, 2)
    _idle_keys: ClassVar[tuple[str, ...]] = ("implementation",)
    _gates: ClassVar[int] = 1
    _state_count: ClassVar[int] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._width: int = getattr(self, "units", 0) or vars(self)["filters"]
        self.state_size = self._width if self._state_count == 1 else [self._width] * 2

    def _add_kernels(self, window: Shape, channels: int) -> None:
        total = self._gates * self._width
        self.kernel = self._weight("kernel", (*window, channels, total))
        shape = (*window, self._width, total)
        self.recurrent_kernel = self._weight("recurrent_kernel", shape, "recurrent")
        self._add_gate_bias(total)

    def _add_gate_bias(self, total: int) -> None:
        self._add_bias(total)

    def build(self, input_shape: OpenShape) -> None:
        self._add_kernels((), fixed_length(input_shape, -1))

    def _project(self, sequence: Tensor) -> Tensor:
        return ops.matmul(sequence, self.kernel, bias=self.bias)

    def _recurrence(self, drop: Callable[[Tensor], Tensor]) -> Step:
        """The step on projected inputs. `drop` applies the recurrent dropout."""
        raise NotImplementedError

    def _prepare(self, sequence: Tensor, states: States, training: bool) -> tuple[Tensor, Step]:
        # Dropout takes the same features away at every step.
        if training and self.dropout:
            shape = (len(sequence), 1, *sequence.shape[2:])
            sequence = sequence * self._dropout_factors(shape, self.dropout)
        rate = self.recurrent_dropout * training
        factors = self._dropout_factors(states[0].shape, rate) if rate else None
        step = self._recurrence(lambda h: h if factors is None else h * factors)
        return self._project(sequence.astype(working_float(sequence.spec.dtype))), step


@with_fields
class SimpleRecurrence(_Gated, _WithUnits):
    def _recurrence(self, drop: Callable[[Tensor], Tensor]) -> Step:
        def step(x: Tensor, states: States) -> tuple[Tensor, States]:
            h = self.activation(x + drop(states[0]) @ self.recurrent_kernel)
            return h, [h]

        return step


@with_fields
class GRURecurrence(_Gated, _WithUnits):
    _: KW_ONLY
    recurrent_activation: ActivationLike = "sigmoid"
    reset_after: bool = False

    _gates = 3
    _file_defaults = {"recurrent_activation": "hard_sigmoid"}

    def _add_gate_bias(self, total: int) -> None:
        self._add_bias(*[2] * self.reset_after, total)

    def _bias_of(self, row: int) -> Tensor | None:
        return None if self.bias is None else self.bias[row]

    def _project(self, sequence: Tensor) -> Tensor:
        if self.reset_after:
            return ops.matmul(sequence, self.kernel, bias=self._bias_of(0))
        return super()._project(sequence)

    def _recurrence(self, drop: Callable[[Tensor], Tensor]) -> Step:
        cut = [2 * self.units]
        gate_kernel, candidate_kernel = ops.split(self.recurrent_kernel, cut, -1)
        bias = self._bias_of(1) if self.reset_after else None
        gate_bias, candidate_bias = (None, None) if bias is None else ops.split(bias, cut)

        def step(x: Tensor, states: States) -> tuple[Tensor, States]:
            (gates, candidate), h = ops.split(x, cut, -1), drop(states[0])
            gates = gates + ops.matmul(h, gate_kernel, bias=gate_bias)
            update, reset = map(self.recurrent_activation, ops.split(gates, 2, -1))
            if self.reset_after:
                candidate = candidate + reset * ops.matmul(h, candidate_kernel, bias=candidate_bias)
            else:
                candidate = candidate + (reset * h) @ candidate_kernel
            h = update * states[0] + (1 - update) * self.activation(candidate)
            return h, [h]

        return step


@with_fields
class _LongShortTerm(_Gated):
    _: KW_ONLY
    recurrent_activation: ActivationLike = "sigmoid"
    unit_forget_bias: bool = True

    _gates = 4
    _state_count = 2
    _file_defaults = {"recurrent_activation": "hard_sigmoid", "unit_forget_bias": False}

    def _add_gate_bias(self, total: int) -> None:
        def remembering(shape: Shape) -> Any:
            values = np.array(self.bias_initializer(shape))
            values[self._width : 2 * self._width] = 1
            return values

        self._add_bias(total, **({"initializer": remembering} if self.unit_forget_bias else {}))

    def _gate_inputs(self, x: Tensor, h: Tensor) -> list[Tensor]:
        return ops.split(x + h @ self.recurrent_kernel, 4, -1)

    def _recurrence(self, drop: Callable[[Tensor], Tensor]) -> Step:
        def step(x: Tensor, states: States) -> tuple[Tensor, States]:
            admit, forget, candidate, show = self._gate_inputs(x, drop(states[0]))
            gate = self.recurrent_activation
            carry = gate(forget) * states[1] + gate(admit) * self.activation(candidate)
            h = gate(show) * self.activation(carry)
            return h, [h, carry]

        return step


@with_fields
class LSTMRecurrence(_LongShortTerm, _WithUnits):
    pass


@with_fields
class ConvLSTMRecurrence(_LongShortTerm, Windowed, WithFilters, rank=2):
    _probe = Layer._probe  # Zero states of the probed size are really allocated.
    _idle_keys = ("implementation", "units")

    def build(self, input_shape: OpenShape) -> None:
        self._add_kernels(self._window, self._channels(input_shape))

    def _state_shapes(self, input_shape: OpenShape) -> list[OpenShape]:
        given = input_shape[2:] if self._channels_first else input_shape[1:-1]
        lost = [0 if self.padding != "valid" else span - 1 for span in self._spans]
        size = [n and -((lost[i] - n) // self._steps[i]) for i, n in enumerate(given)]
        rest = (self.filters, *size) if self._channels_first else (*size, self.filters)
        return [(input_shape[0], *rest)] * 2

    def _project(self, sequence: Tensor) -> Tensor:
        frames = self._to_channels_last(sequence.reshape(-1, *sequence.shape[2:]))
        y = self._product(frames, self.kernel, self.bias)
        y = self._require_cells(frames, y)
        return y.reshape(*sequence.shape[:2], *y.shape[1:])

    def _gate_inputs(self, x: Tensor, h: Tensor) -> list[Tensor]:
        convolve: Any = (ops.conv1d, ops.conv2d, ops.conv3d)[self._rank - 1]
        total = x + convolve(self._to_channels_last(h), self.recurrent_kernel, pad="same")
        return list(map(self._from_channels_last, ops.split(total, 4, -1)))


@register
@with_fields
class SimpleRNNCell(SimpleRecurrence, _BuiltInCell):
    """h = activation(x @ kernel + h @ recurrent_kernel + bias)."""


@register
@with_fields
class GRUCell(GRURecurrence, _BuiltInCell):
    """A gated recurrent unit. With `reset_after`, the reset gate acts on the state's product."""


@register
@with_fields
class LSTMCell(LSTMRecurrence, _BuiltInCell):
    """A long short-term memory. Its states are the output and the carry."""


@register
@with_fields
class ConvLSTM2DCell(ConvLSTMRecurrence, _BuiltInCell):
    """An LSTM cell on images, with convolutions for its products."""


def require_cell(cell: Any) -> Cell:
    if not isinstance(cell, Cell):
        raise TypeError(f"expected a cell, such as LSTMCell or a subclass of Cell; got {cell!r}")
    return cell


@register
@with_fields
class StackedRNNCells(_BuiltInCell):
    """Cells that each feed the next. The last one's states come first, as in TensorFlow.js."""

    cells: Sequence[Cell]

    _dialects = ("keras2", "keras3")

    def __post_init__(self) -> None:
        self.cells = list(map(require_cell, self.cells))
        if not self.cells:
            raise ValueError("StackedRNNCells needs at least one cell")
        super().__post_init__()

    @property
    def state_size(self) -> list[int]:
        """The length of each state."""
        return self._in_order([np.ravel(cell.state_size).tolist() for cell in self.cells])

    def _in_order(self, by_cell: Sequence[Sequence[Any]]) -> list[Any]:
        """Keras lists the first cell's states first."""
        return [item for own in by_cell[:: 1 if self._dialect else -1] for item in own]

    def _parts(self) -> dict[str, Any]:
        return {f"RNNCell_{i}": cell for i, cell in enumerate(self.cells)}

    def _input_shapes(self, shape: OpenShape) -> list[OpenShape]:
        shapes = [shape]
        for cell in self.cells[:-1]:
            shapes.append(cell._state_shapes(shapes[-1])[0])
        return shapes

    def build(self, input_shape: OpenShape) -> None:
        for cell, shape in zip(self.cells, self._input_shapes(input_shape), strict=True):
            cell._ensure_built(Symbol(shape))

    def _state_shapes(self, input_shape: OpenShape) -> list[OpenShape]:
        pairs = zip(self.cells, self._input_shapes(input_shape), strict=True)
        return self._in_order([cell._state_shapes(given) for cell, given in pairs])

    def _run(
        self, sequence: Tensor, states: States, mask: Tensor | None, training: bool
    ) -> tuple[list[Tensor], States]:
        outputs: list[Tensor] = []
        last: list[States] = []
        owners = self._in_order([[i] * np.size(x.state_size) for i, x in enumerate(self.cells)])
        for i, cell in enumerate(self.cells):
            sequence = ops.stack(outputs, 1) if outputs else sequence
            own = [state for state, owner in zip(states, owners, strict=True) if owner == i]
            outputs, own = cell._run(sequence, own, mask, training)
            last.append(own)
        return outputs, self._in_order(last)
