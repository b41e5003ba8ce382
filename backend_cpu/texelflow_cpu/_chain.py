"""Runs neighbouring elementwise kernels block by block, so that their results stay in cache."""

import functools
import math
from collections.abc import Callable, Container, Mapping, Sequence

import numpy as np

from texelflow.extend import DTYPES, NUMPY_DTYPES, Array, Call, DType, Node, Shape, Trait, last_uses
from texelflow_cpu._table import run_call, takes_out
from texelflow_cpu._threads import in_parallel

_BLOCK = 1 << 16
# numpy pays for each row of a broadcast, so a short operand such as a bias is repeated this far.
_ROW = 1 << 12


def _repeats_whole(operand: Shape, whole: Shape) -> bool:
    """Whether broadcasting only lays copies of the operand end to end."""
    trimmed = operand[next((i for i, n in enumerate(operand) if n != 1), len(operand)) :]
    return trimmed == whole[len(whole) - len(trimmed) :]


def can_chain(call: Call) -> bool:
    elementwise = Trait.ELEMENTWISE in call.kernel.traits
    return elementwise and all(_repeats_whole(x.shape, call.outputs[0].shape) for x in call.inputs)


def _row_length(size: int, periods: Sequence[int]) -> int:
    """A divisor of the size that is a multiple of every period. They divide each other."""
    unit = max((period for period in periods if period < size), default=1)
    repeats = next(
        n for n in range(max(1, min(_ROW, size) // unit), 0, -1) if size // unit % n == 0
    )
    return unit * repeats


def _writes_in_place(call: Call) -> bool:
    dtype, *others = {x.dtype for x in call.inputs}
    return takes_out(call.function) and not others and DTYPES[dtype].kind == "float"


def _writer(call: Call) -> Callable[..., Array]:
    if _writes_in_place(call):
        return functools.partial(call.function, call.kernel)

    def copying(*inputs: Array, out: Array | None) -> Array:
        [y] = run_call(call, inputs)
        if out is None:
            return y
        np.copyto(out, y)
        return out

    return copying


def _homes(
    nodes: Sequence[Node],
    finished: Sequence[Sequence[int]],
    needed: Container[int],
    spare: Mapping[int, DType],
) -> dict[int, int]:
    """For each result that can overwrite one: the spare input whose array is free by then."""
    homes = {slot: slot for slot in spare}
    free: list[int] = []
    for node, dead in zip(nodes, finished, strict=True):
        free += [homes[slot] for slot in dead if slot in homes]
        fitting = [slot for slot in free if spare[slot] == node.call.outputs[0].dtype]
        if fitting and (node.outputs[0] in needed or _writes_in_place(node.call)):
            homes[node.outputs[0]] = fitting[0]
            free.remove(fitting[0])
    return homes


class Chain:
    """Nodes of one output shape, which stores the slots that are `needed` afterwards.

    `spare` slots hold arrays that nothing else refers to or needs later, and may be overwritten.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        needed: Container[int],
        spare: Container[int],
        constants: Mapping[int, Array],
    ) -> None:
        self._shape = nodes[0].call.outputs[0].shape
        self._size = size = math.prod(self._shape)
        made = {node.outputs[0] for node in nodes}
        specs = {
            slot: spec
            for node in nodes
            for slot, spec in zip(node.inputs, node.call.inputs, strict=True)
            if slot not in made
        }
        self._row = _row_length(size, [spec.size for spec in specs.values()])
        self._whole = [slot for slot, spec in specs.items() if spec.size == size]
        short = [slot for slot, spec in specs.items() if spec.size < size]
        self._fixed = {slot: self._repeated(constants[slot]) for slot in short if slot in constants}
        self._short = [slot for slot in short if slot not in constants]
        finished = last_uses((node.inputs for node in nodes), needed)
        self._steps = [
            (_writer(node.call), node.inputs, node.outputs[0], dead)
            for node, dead in zip(nodes, finished, strict=True)
        ]

        homes = _homes(
            nodes, finished, needed, {s: specs[s].dtype for s in self._whole if s in spare}
        )
        outputs = [(node.outputs[0], node.call.outputs[0].dtype) for node in nodes]
        self._targets = [
            (slot, NUMPY_DTYPES[dtype], homes.get(slot))
            for slot, dtype in outputs
            if slot in needed or slot in homes
        ]

    def _repeated(self, x: Array) -> Array:
        return np.tile(x.reshape(-1), self._row // x.size)

    def __call__(self, slots: dict[int, Array]) -> None:
        rows = {slot: slots[slot].reshape(-1, self._row) for slot in self._whole}
        short = self._fixed | {slot: self._repeated(slots[slot]) for slot in self._short}
        count = self._size // self._row
        targets = {
            slot: np.empty((count, self._row), dtype) if donor is None else rows[donor]
            for slot, dtype, donor in self._targets
        }
        step = max(1, _BLOCK // self._row)

        def run(first: int) -> None:
            block = slice(first, first + step)
            values = short | {slot: x[block] for slot, x in rows.items()}
            for write, inputs, output, dead in self._steps:
                out = targets[output][block] if output in targets else None
                values[output] = write(*[values[slot] for slot in inputs], out=out)
                for slot in dead:
                    del values[slot]

        in_parallel(run, range(0, count, step), self._size * len(self._steps))
        for slot, target in targets.items():
            slots[slot] = target.reshape(self._shape)
