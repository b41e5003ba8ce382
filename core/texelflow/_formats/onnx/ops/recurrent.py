"""RNN, GRU and LSTM. Both directions run in one loop, as the first axis of its tensors."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from texelflow._formats.onnx.ops.activations import Activation, named
from texelflow._formats.onnx.ops.attributes import with_attributes_of
from texelflow._formats.onnx.ops.gather import reverse_sequence
from texelflow._formats.onnx.table import along, cast, chosen, onnx_op, prepares
from texelflow._mapping.scan import scan
from texelflow._ops import every as ops
from texelflow._ops._arguments import as_indices, unhalved
from texelflow._runtime.tensor import Tensor

#: From a step's projected input and the states to the next states, of which the first is output.
_Cell = Callable[..., list[Tensor]]

#: Whether each direction runs backwards.
_DIRECTIONS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}


def _by_direction(functions: Sequence[Activation], x: Tensor) -> Tensor:
    if len(set(functions)) == 1:
        return functions[0](x)
    return ops.stack([f(part) for f, part in zip(functions, ops.unstack(x), strict=True)])


def _require(name: str, x: Tensor, *shape: int) -> None:
    if x.shape != shape:
        raise ValueError(f"{name} must have the shape {list(shape)}, got {list(x.shape)}")


class Recurrence:
    """What the three ops share: their attributes, and the loop."""

    def __init__(
        self,
        x: Tensor,
        weights: Tensor,
        gates: int,
        usual_activations: Sequence[str],
        *,
        activation_alpha: Sequence[float] = (),
        activation_beta: Sequence[float] = (),
        activations: Sequence[str] = (),
        clip: float | None = None,
        direction: str = "forward",
        hidden_size: int = 0,
        layout: int = 0,
    ) -> None:
        self._dtype, self._clip = x.spec.require(ndim=3).dtype, clip
        self._backwards = chosen("direction", direction, _DIRECTIONS)
        self._batch_first = chosen("layout", layout, {0: False, 1: True})
        self._x, self._weights = self._swapped(unhalved(x)), weights
        self.directions, self.size = len(self._backwards), hidden_size or weights.shape[2] // gates
        _require("W", weights.mT, self.directions, gates * self.size, x.shape[2])

        count = len(usual_activations)
        names = activations or [*usual_activations] * 2
        if len(names) not in (count * self.directions, count * 2):
            raise ValueError(f"each direction needs {count} activation(s), got {list(names)}")
        alphas, betas = iter(activation_alpha), iter(activation_beta)
        listed = [named(name, alphas, betas) for name in names[: count * self.directions]]
        self.activations = [
            functools.partial(_by_direction, listed[i::count]) for i in range(count)
        ]

    def _swapped(self, x: Tensor) -> Tensor:
        return ops.swapaxes(x, 0, 1) if self._batch_first else x

    def clipped(self, x: Tensor) -> Tensor:
        return x if self._clip is None else ops.clip(x, -self._clip, self._clip)

    def rows(self, name: str, given: Tensor, parts: int, gates: int = 1) -> list[Tensor]:
        """Biases or peepholes, cut into parts that broadcast over the batch."""
        _require(name, given, self.directions, parts * gates * self.size)
        return list(ops.split(unhalved(given)[:, None], parts, -1))

    def _state(self, given: Tensor | None) -> Tensor:
        shape = self.directions, self._x.shape[1], self.size
        if given is None:
            return ops.zeros(shape, self._x.dtype)
        _require("an initial state, with directions first,", self._swapped(given), *shape)
        return self._swapped(unhalved(given))

    def _in_running_order(self, parts: Sequence[Tensor], lengths: Tensor | None) -> list[Tensor]:
        def turned(x: Tensor) -> Tensor:
            return ops.flip(x, 0) if lengths is None else reverse_sequence(x, lengths)

        return [turned(x) if back else x for x, back in zip(parts, self._backwards, strict=True)]

    def run(
        self,
        cell: _Cell,
        bias: Tensor | None,
        lengths: Tensor | None,
        initial: Sequence[Tensor | None],
        product: Callable[[Tensor, Tensor], Tensor] = ops.matmul,
    ) -> list[Tensor]:
        """All outputs, and the last states. As in onnxruntime, those of no steps are zeros."""
        steps, batch, depth = self._x.shape
        live = None
        if lengths is not None:
            _require("sequence_lens", lengths, batch)
            live = along(ops.arange(steps), 0, 4) < along(as_indices(lengths), 2, 4)
        x = ops.stack(self._in_running_order([self._x] * self.directions, lengths))
        projected = product(x.reshape(self.directions, steps * batch, depth), self._weights)
        projected = projected if bias is None else projected + bias
        projected = projected.reshape(self.directions, steps, batch, projected.shape[2])

        def step(states: list[Tensor], row: Any) -> tuple[list[Tensor], Tensor]:
            x, is_live = row
            new = cell(x, *states)
            if is_live is not None:
                new = [ops.where(is_live, *pair) for pair in zip(new, states, strict=True)]
            return new, new[0]

        last, y = scan(step, [*map(self._state, initial)], (ops.swapaxes(projected, 0, 1), live))
        if not steps:
            last = [*map(ops.zeros_like, last)]
        elif live is not None:
            y, last = ops.where(live, y, 0), [ops.where(live[0], state, 0) for state in last]
        if any(self._backwards):
            y = ops.stack(self._in_running_order(ops.unstack(y, 1), lengths), 1)
        y = ops.moveaxis(y, 2, 0) if self._batch_first else y
        return [cast(result, self._dtype) for result in (y, *map(self._swapped, last))]


@prepares("RNN", "LSTM", takes=[1, 2], gives=2)
def as_right_factors(weights: Tensor, recurrent: Tensor) -> list[Tensor]:
    weights.spec.require(ndim=3), recurrent.spec.require(ndim=3)
    return [unhalved(weights).mT, unhalved(recurrent).mT]


@prepares("GRU", takes=[1, 2], gives=3)
def as_gru_factors(weights: Tensor, recurrent: Tensor) -> list[Tensor]:
    """The recurrent weights of the gates, apart from those of the candidate."""
    weights, recurrent = as_right_factors(weights, recurrent)
    return [weights, *ops.split(recurrent, [2 * recurrent.shape[1]], -1)]


@onnx_op("RNN")
@with_attributes_of(Recurrence)
def rnn(
    x: Tensor,
    weights: Tensor,
    recurrent: Tensor,
    biases: Tensor | None = None,
    lengths: Tensor | None = None,
    initial: Tensor | None = None,
    **attributes: Any,
) -> list[Tensor]:
    loop = Recurrence(x, weights, 1, ["Tanh"], **attributes)
    _require("R", recurrent.mT, loop.directions, loop.size, loop.size)
    [activation] = loop.activations

    def cell(x: Tensor, hidden: Tensor) -> list[Tensor]:
        return [activation(loop.clipped(x + hidden @ recurrent))]

    bias = None if biases is None else ops.add(*loop.rows("B", biases, 2))
    return loop.run(cell, bias, lengths, [initial])


@onnx_op("GRU")
@with_attributes_of(Recurrence)
def gru(
    x: Tensor,
    weights: Tensor,
    to_gates: Tensor,
    to_candidate: Tensor,
    biases: Tensor | None = None,
    lengths: Tensor | None = None,
    initial: Tensor | None = None,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> list[Tensor]:
    loop = Recurrence(x, weights, 3, ["Sigmoid", "Tanh"], **attributes)
    _require("the last third of R", to_candidate.mT, loop.directions, loop.size, loop.size)
    gate, activation = loop.activations
    cut, bias, inner_bias = 2 * loop.size, None, None
    if biases is not None:
        bias, second = loop.rows("B", biases, 2, gates=3)
        if linear_before_reset:  # The reset gate scales this part too.
            second, inner_bias = second * (ops.arange(3 * loop.size) < cut), second[..., cut:]
        bias = bias + second

    def cell(x: Tensor, hidden: Tensor) -> list[Tensor]:
        update, reset = ops.split(gate(loop.clipped(x[..., :cut] + hidden @ to_gates)), 2, -1)
        if linear_before_reset:
            recalled = hidden @ to_candidate
            recalled = reset * (recalled if inner_bias is None else recalled + inner_bias)
        else:
            recalled = (reset * hidden) @ to_candidate
        return [(1 - update) * activation(loop.clipped(x[..., cut:] + recalled)) + update * hidden]

    return loop.run(cell, bias, lengths, [initial])


@with_attributes_of(Recurrence)
def lstm_by(
    product: Callable[[Tensor, Tensor], Tensor],
    x: Tensor,
    weights: Tensor,
    recurrent: Tensor,
    biases: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_hidden: Tensor | None = None,
    initial_memory: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> list[Tensor]:
    """`product` multiplies inputs and hidden states by their weights."""
    loop = Recurrence(x, weights, 4, ["Sigmoid", "Tanh", "Tanh"], **attributes)
    _require("R", recurrent.mT, loop.directions, 4 * loop.size, loop.size)
    squash, activation, output_activation = loop.activations
    peeps = None if peepholes is None else loop.rows("P", peepholes, 3)

    def cell(x: Tensor, hidden: Tensor, memory: Tensor) -> list[Tensor]:
        sums = ops.split(x + product(hidden, recurrent), 4, -1)  # Input, output, forget, candidate.

        def gate(i: int, seen: Tensor) -> Tensor:
            return squash(loop.clipped(sums[i] if peeps is None else sums[i] + peeps[i] * seen))

        taken = gate(0, memory)
        kept = 1 - taken if input_forget else gate(2, memory)
        memory = kept * memory + taken * activation(loop.clipped(sums[3]))
        return [gate(1, memory) * output_activation(memory), memory]

    bias = None if biases is None else ops.add(*loop.rows("B", biases, 2, gates=4))
    return loop.run(cell, bias, lengths, [initial_hidden, initial_memory], product)


onnx_op("LSTM")(functools.partial(lstm_by, ops.matmul))
