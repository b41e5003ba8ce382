"""Evenly spaced places along an axis: their count is known, but their start may be computed."""

import dataclasses
import functools
import operator
from collections.abc import Hashable, Sequence
from typing import Any

from texelflow._base.dtypes import BASIC
from texelflow._base.spec import splice
from texelflow._ops._arguments import as_indices
from texelflow._ops.binary import where
from texelflow._runtime.context import CONTEXT
from texelflow._runtime.dispatch import apply
from texelflow._runtime.operators import Operand
from texelflow._runtime.tensor import Tensor, TracingError, as_tensor
from texelflow._transforms.recording import inputs_of
from texelflow.kernels.binary import Add, Multiply, Sub
from texelflow.kernels.create import Range
from texelflow.kernels.gather import GatherV2
from texelflow.kernels.shape import PadV2
from texelflow.kernels.slicing import StridedSlice, as_slice
from texelflow.kernels.unary import Cast, Neg


@dataclasses.dataclass(frozen=True, eq=False)
class Span:
    start: int | Tensor
    size: int
    step: int = 1
    #: How far a slice's stop lies beyond its start.
    extent: int = 0

    @property
    def reach(self) -> int:
        """It counts from the axis's end if its start plus this is still negative."""
        return max(0, (self.size - 1) * self.step, self.extent)

    def is_whole(self, length: int) -> bool:
        return isinstance(self.start, int) and (self.start, self.size, self.step) == (0, length, 1)


def as_position(value: Any) -> int | Tensor:
    """An int where the host knows the value, and else a scalar tensor."""
    if isinstance(value, Operand):
        value = as_tensor(value)
        if value._host is None and not value.shape and value.spec.kind == "integer":
            return as_indices(value)
    return operator.index(value)


def is_traced(value: Any) -> bool:
    return isinstance(value, Operand) and value._current()._traced is not None


#: Traced scalars, by their `_formula`, each with its factor. The key None holds a constant.
_Terms = dict[Hashable, tuple[Any, int]]


def _formula(x: Tensor, depth: int = 4) -> Hashable:
    """The same for two tensors that are computed alike, which `vmap` and `scan` do not merge."""
    if x._traced is None:
        return x._serial if x._host is None or x.shape else (x.spec, x._host.tobytes())
    owner: Any = x._traced[0]
    if depth and (made := owner.writer_of(x._traced[1])) and not made[0].several_outputs:
        return made[0], *(_formula(operand, depth - 1) for operand in made[1])
    return id(owner), x._traced[1]


def _terms(value: Any, depth: int = 8) -> _Terms:
    """An integer as a sum of multiples of what the trace cannot see through."""
    if not isinstance(value, Tensor) or value._traced is None:
        return {None: (None, operator.index(value))}
    if depth:
        for kind, signs in ((Add, (1, 1)), (Sub, (1, -1)), (Neg, (-1,)), (Cast, (1,))):
            inputs = inputs_of(value, kind)
            if inputs and _holds_indices(value, *inputs):
                return _combined(*zip([_terms(x, depth - 1) for x in inputs], signs, strict=True))
        factors = inputs_of(value, Multiply) or []
        for a, b in zip(factors, reversed(factors), strict=True):
            if a._traced is None and _holds_indices(value):
                return _combined((_terms(b, depth - 1), int(a)))
    return {_formula(value): (value, 1)}


def _holds_indices(*tensors: Tensor) -> bool:
    """Shorter integers would wrap round within an axis."""
    return all(x.spec.kind == "integer" and x.dtype.itemsize >= 4 for x in tensors)


def _combined(*parts: tuple[_Terms, int]) -> _Terms:
    total: _Terms = {}
    for terms, scale in parts:
        for slot, (x, factor) in terms.items():
            total[slot] = x, total.get(slot, (x, 0))[1] + factor * scale
    return {slot: term for slot, term in total.items() if term[1]}


def span_of(entry: slice, length: int) -> Span:
    """What a slice covers. With traced bounds, the trace must show how far apart they are."""
    if not (is_traced(entry.start) or is_traced(entry.stop)):
        taken = range(length)[entry]
        return Span(taken.start, len(taken), taken.step if len(taken) > 1 else 1)
    if entry.start is not None and entry.stop is not None:
        start, stop = as_tensor(entry.start), as_tensor(entry.stop)
        if any(bound.shape or bound.spec.kind != "integer" for bound in (start, stop)):
            raise TypeError(f"a slice's bounds are integer scalars, got {start.spec}, {stop.spec}")
        distance = _combined((_terms(stop), 1), (_terms(start), -1))
        if distance.keys() <= {None}:
            step = 1 if entry.step is None else operator.index(entry.step)
            extent = sum(factor for _, factor in distance.values())
            size = len(range(0, extent, step))
            return placed(Span(as_position(start), size, step, extent), length)
        if others := [x.spec for x in (start, stop) if x.spec.dtype not in BASIC]:
            raise TracingError(
                f"the trace does not show the length of this slice, which has {others[0]} "
                "as a bound; write x[tx.span(i, 3)], or convert i with astype('int32') first"
            )
    raise TracingError(
        "in a trace, the length of a slice must not depend on traced values, and this one may; "
        "write x[i : i + 3] or x[tx.span(i, 3)], or mask with tx.where(tx.arange(n) < i, ...)"
    )


def placed(span: Span, length: int) -> Span:
    """With a start that counts from the axis's own. One that the host knows is checked."""
    if not span.size:
        return Span(0, 0)
    if isinstance(span.start, int):
        return dataclasses.replace(span, start=_checked_start(span, span.start, length))
    if recorder := CONTEXT.get().recorder:
        # The recorder knows which argument a cast index came from.
        terms = _terms(span.start, 0) if inputs_of(span.start, Cast) else _terms(span.start)
        _, constant = terms.pop(None, (None, 0))
        factors = [factor for _, factor in terms.values()]
        offset = dataclasses.replace(span, start=constant)
        check = functools.partial(_check, offset, factors, length)
        recorder.check_at_replay(check, [x for x, _ in terms.values()])
    start = where(span.start < -span.reach, span.start + length, span.start)
    return dataclasses.replace(span, start=start)


def _check(span: Span, factors: list[int], length: int, inputs: Sequence[Tensor | None]) -> None:
    known = [int(x._host) for x in inputs if x is not None and x._host is not None]
    if len(known) == len(factors):
        _checked_start(span, int(span.start) + sum(map(operator.mul, known, factors)), length)


def _checked_start(span: Span, start: int, length: int) -> int:
    last = start + (span.size - 1) * span.step
    shift = length if start < -span.reach else 0
    if max(start, last) < 0 and not shift:
        raise IndexError(
            f"the slice {start}:{start + span.extent} starts before its axis; to count from the "
            "end, make both bounds negative, or use tx.span"
        )
    if not (0 <= start + shift < length and 0 <= last + shift < length):
        what = f"index {start} is" if span.size == 1 else f"indices {start} to {last} are"
        raise IndexError(f"{what} outside an axis of length {length}")
    return start + shift


def _counting(count: int) -> Tensor:
    return apply(Range(0, count, 1, "int32"))


def cut(x: Tensor, spans: Sequence[Span]) -> Tensor:
    """What lies within a span for each axis. Places outside x give zeros."""
    fixed = [
        range(s.start, s.start + s.size * s.step, s.step) if isinstance(s.start, int) else range(n)
        for s, n in zip(spans, x.shape, strict=True)
    ]
    if fixed != list(map(range, x.shape)):
        slices = [as_slice(taken or range(0)) for taken in fixed]
        begin, end, strides = zip(*((s.start, s.stop or 0, s.step) for s in slices), strict=True)
        open_ends = sum((s.stop is None) << axis for axis, s in enumerate(slices))
        x = apply(StridedSlice(begin, end, strides, end_mask=open_ends), x)
    for axis, span in enumerate(spans):
        if isinstance(span.start, Tensor):
            x = apply(GatherV2(axis), x, span.start + _counting(span.size) * span.step)
    return x


def pasted(x: Tensor, spans: Sequence[Span], values: Tensor) -> Tensor:
    """x with what `cut` would give replaced by values of its rank, which broadcast to that.

    It is one selection, so it fuses with its neighbours. Places outside x are skipped.
    """
    inside, paddings = None, [(0, 0)] * x.ndim
    for axis, (span, length) in enumerate(zip(spans, x.shape, strict=True)):
        if span.is_whole(length):
            continue
        offsets = _counting(length) - span.start
        sources = offsets if span.step == 1 else offsets // span.step
        hit = offsets == 0 if span.size == 1 else (sources >= 0) & (sources < span.size)
        hit = hit if span.step == 1 else hit & (offsets % span.step == 0)
        hit = hit.reshape(splice((1,) * x.ndim, axis, length))
        inside = hit if inside is None else inside & hit
        if values.shape[axis] == 1:
            continue
        if isinstance(span.start, int) and span.step == 1 and x.spec.kind != "string":
            paddings[axis] = span.start, length - span.start - span.size
        else:
            values = apply(GatherV2(axis), values, sources.clip(0, span.size - 1))
    if any(map(any, paddings)):
        values = apply(PadV2(tuple(paddings)), values)
    if inside is None and values.shape == x.shape:
        return values
    return where(True if inside is None else inside, values, x)
