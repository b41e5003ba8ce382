"""Runs neighbouring elementwise kernels block by block, so that their results stay in cache."""

import functools
import math
from collections.abc import Callable, Container, Mapping, Sequence

import numpy as np

from texelflow.extend import DTYPES, NUMPY_DTYPES, Array, Call, DType, Node, Shape, Trait, last_uses
from texelflow.kernels.reduce import Reduction
from texelflow_cpu._table import bound, run_call, takes_out
from texelflow_cpu._threads import in_parallel

_BLOCK = 1 << 18
# numpy pays for each row of a broadcast, so a short operand such as a bias is repeated this far.
_ROW = 1 << 12
# A smaller tensor is reduced sooner in one call than block by block.
_PAST_THE_CACHE = 1 << 21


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


def _reused(nodes: Sequence[Node], finished: Sequence[Sequence[int]]) -> list[int]:
    """For each node: an input that dies there, and whose block is the chain's own, or -1."""
    own = {node.outputs[0]: node.call.outputs[0] for node in nodes if _writes_in_place(node.call)}
    return [
        next((slot for slot in dead if own.get(slot) == node.call.outputs[0]), -1)
        if node.outputs[0] in own
        else -1
        for node, dead in zip(nodes, finished, strict=True)
    ]


def can_end_chain(call: Call) -> bool:
    """Whether it reduces rows that are short enough for a block to hold several."""
    k, (x, *_) = call.kernel, call.inputs
    if not (isinstance(k, Reduction) and type(k).__module__ == Reduction.__module__):
        return False
    return k.axes(x.ndim) == (x.ndim - 1,) and x.shape[-1] <= _ROW and x.size >= _PAST_THE_CACHE


class Chain:
    """Nodes of one output shape, which stores the slots that are `needed` afterwards.

    `spare` slots hold arrays that nothing else refers to or needs later, and may be overwritten.
    `slices` may be strided, so a chain that reads one keeps its axes, to copy nothing.
    The last node may reduce the rows of another's result.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        needed: Container[int],
        spare: Container[int],
        constants: Mapping[int, Array],
        slices: Container[int] = (),
    ) -> None:
        self._shape = nodes[0].call.outputs[0].shape
        self._size = size = math.prod(self._shape)
        finished = last_uses((node.inputs for node in nodes), needed)
        self._reduction = None if can_chain(nodes[-1].call) else nodes[-1]
        if self._reduction:
            nodes, finished = nodes[:-1], finished[:-1]
        made = {node.outputs[0] for node in nodes}
        specs = {
            slot: spec
            for node in nodes
            for slot, spec in zip(node.inputs, node.call.inputs, strict=True)
            if slot not in made
        }
        periods = [spec.size for spec in specs.values()]
        self._whole = [slot for slot, spec in specs.items() if spec.size == size]
        axes = [length for length in self._shape if length > 1]
        self._keeps_axes = len(axes) > 1 and any(slot in slices for slot in self._whole)
        if self._keeps_axes:
            self._row_shape = axes[1:]
        else:
            lines = [self._shape[-1]] * bool(self._reduction)
            self._row_shape = [_row_length(size, periods + lines)]
        self._row = math.prod(self._row_shape)
        short = [slot for slot, spec in specs.items() if spec.size < size]
        self._fixed = {slot: self._repeated(constants[slot]) for slot in short if slot in constants}
        self._short = [slot for slot in short if slot not in constants]

        homes = _homes(
            nodes, finished, needed, {s: specs[s].dtype for s in self._whole if s in spare}
        )
        outputs = [(node.outputs[0], node.call.outputs[0].dtype) for node in nodes]
        self._targets = [
            (slot, NUMPY_DTYPES[dtype], homes.get(slot))
            for slot, dtype in outputs
            if slot in needed or slot in homes
        ]
        # A block with a home may be that of another result by the time that it dies.
        loose = [[slot for slot in dead if slot not in homes] for dead in finished]
        self._steps = [
            (_writer(node.call), node.inputs, node.outputs[0], reused, dead)
            for node, reused, dead in zip(nodes, _reused(nodes, loose), finished, strict=True)
        ]

    def _repeated(self, x: Array) -> Array:
        if self._keeps_axes:
            return x.squeeze()
        return x.reshape(1, -1).repeat(self._row // x.size, 0).reshape(-1)

    def _start(self, slots: dict[int, Array]) -> Callable[[slice], None]:
        """Put the results' arrays in their slots, and give what fills some rows of them."""
        count, targets = self._size // self._row, {}
        frame = count, *self._row_shape
        rows = {slot: slots[slot].reshape(frame) for slot in self._whole}
        short = self._fixed | {slot: self._repeated(slots[slot]) for slot in self._short}
        for slot, dtype, donor in self._targets:
            targets[slot] = np.empty(frame, dtype) if donor is None else rows[donor]
            slots[slot] = targets[slot].reshape(self._shape)
        if last := self._reduction:
            [spec] = last.call.outputs
            slots[last.outputs[0]] = np.empty(spec.shape, NUMPY_DTYPES[spec.dtype])
            totals = slots[last.outputs[0]].reshape(count, -1)
            by_row, piece = bound(last.call), (*(1,) * (len(self._shape) - 2), -1, self._shape[-1])

        def run(block: slice) -> None:
            values = short | {slot: x[block] for slot, x in rows.items()}
            for write, inputs, output, reused, dead in self._steps:
                out = targets[output][block] if output in targets else values.get(reused)
                values[output] = write(*[values[slot] for slot in inputs], out=out)
                for slot in dead:
                    del values[slot]
            if last:
                terms = values[last.inputs[0]].reshape(piece)
                totals[block].reshape(-1)[:] = by_row(terms).reshape(-1)

        return run

    def _blocks(self, first: int, end: int) -> list[slice]:
        step = max(1, _BLOCK // self._row)
        return [slice(row, min(row + step, end)) for row in range(first, end, step)]

    def __call__(self, slots: dict[int, Array]) -> None:
        blocks = self._blocks(0, self._size // self._row)
        in_parallel(self._start(slots), blocks, self._size * len(self._steps))

    def follow(self, produce: Callable[..., Array], slot: int, slots: dict[int, Array]) -> None:
        """Run behind a kernel that reports its progress, on each part of its result in turn."""
        run, done = None, 0

        def progress(y: Array, count: int) -> None:
            nonlocal run, done
            slots[slot] = y
            run = run or self._start(slots)
            for block in self._blocks(done, done := count // self._row):
                run(block)

        slots[slot] = y = produce(progress=progress)
        if run is None:
            self(slots)
        else:
            progress(y, y.size)
