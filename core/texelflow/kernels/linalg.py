"""Tensor contractions, diagonals and bands."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from texelflow._base.dtypes import NUMERIC
from texelflow._base.kernel import Kernel, Trait
from texelflow._base.spec import Array, Shape, Spec, broadcast_shapes, same_dtype

#: A name for each axis: a letter, or for an axis of an ellipsis its place from the ellipsis's end.
_Labels: TypeAlias = tuple[str, ...]

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class _Equation(NamedTuple):
    operands: list[_Labels]
    output: _Labels
    lengths: dict[str, int]


def _parts_of_term(term: str) -> tuple[str, bool, str]:
    """The letters before an ellipsis, whether there is one, and the letters after it."""
    match = _TERM.fullmatch(term)
    if match is None:
        raise ValueError(f"{term!r} must be made of letters and at most one '...'")
    return match[1], bool(match[2]), match[3]


def _ellipsis_labels(count: int) -> _Labels:
    return tuple(map(str, range(-count, 0)))


def _operand_labels(term: str, shape: Shape) -> _Labels:
    before, ellipsis, after = _parts_of_term(term)
    spare = len(shape) - len(before + after)
    if spare < 0 or (spare and not ellipsis):
        raise ValueError(f"{term!r} does not name the axes of a tensor of rank {len(shape)}")
    return (*before, *_ellipsis_labels(spare), *after)


def _output_labels(term: str | None, operands: Sequence[_Labels]) -> _Labels:
    counts = Counter(label for labels in operands for label in labels)
    unnamed = _ellipsis_labels(sum(not label.isalpha() for label in counts))
    if term is None:
        return (*unnamed, *sorted(c for c, n in counts.items() if n == 1 and c.isalpha()))
    before, ellipsis, after = _parts_of_term(term)
    output = (*before, *unnamed, *after)
    if unnamed and not ellipsis:
        raise ValueError(f"the output {term!r} needs a '...', as the operands have one")
    if len(set(output)) < len(output) or not set(output) <= counts.keys():
        raise ValueError(f"the output {term!r} may only use the operands' letters, each once")
    return output


class Einsum(Kernel):
    """A sum of products in NumPy's notation. Only the axes of an ellipsis broadcast."""

    traits = Trait.SUMS
    inputs = ("tensors[]",)

    equation: str

    def _parsed(self, *shapes: Shape) -> _Equation:
        left, arrow, right = "".join(self.equation.split()).partition("->")
        terms = left.split(",")
        if len(terms) != len(shapes):
            raise ValueError(f"{self.equation!r} has {len(terms)} operands, got {len(shapes)}")
        operands = list(map(_operand_labels, terms, shapes))
        lengths: dict[str, int] = {}
        for labels, shape in zip(operands, shapes, strict=True):
            for label, length in zip(labels, shape, strict=True):
                known = lengths.setdefault(label, length)
                if not label.isalpha():
                    [lengths[label]] = broadcast_shapes((known,), (length,))
                elif known != length:
                    raise ValueError(f"axis {label!r} has the lengths {known} and {length}")
        return _Equation(operands, _output_labels(right if arrow else None, operands), lengths)

    def infer(self, *tensors: Spec) -> Spec:
        dtype = same_dtype(*(x.require(*NUMERIC) for x in tensors))
        _, output, lengths = self._parsed(*(x.shape for x in tensors))
        return Spec(tuple(lengths[label] for label in output), dtype)


class Diag(Kernel):
    """A tensor of twice the rank, with x[i, ...] at [i, ..., i, ...] and zeros elsewhere."""

    def infer(self, x: Spec) -> Spec:
        return x.require("bool", *NUMERIC).with_shape(x.shape * 2)


class MatrixBandPart(Kernel):
    """Keeps so many diagonals below and above the main one of each matrix: all, if negative."""

    indexes = ("num_lower", "num_upper")
    inputs = ("input", "num_lower", "num_upper")

    def infer(self, x: Spec, num_lower: Spec, num_upper: Spec) -> Spec:
        num_lower.require("int32", ndim=0)
        num_upper.require("int32", ndim=0)
        return x.require("bool", *NUMERIC, min_ndim=2)

    def check_values(self, specs: Sequence[Spec], values: Sequence[Array | None]) -> None:
        for name, count, most in zip(self.inputs[1:], values[1:], specs[0].shape[-2:], strict=True):
            if count is not None and count > most:
                raise ValueError(f"{name} can be at most {most}, got {count}; -1 keeps them all")
