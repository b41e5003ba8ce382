import itertools
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from texelflow._ops import every as ops
from texelflow._ops.linalg import diagonal_numbers, zero_unless
from texelflow._runtime.dispatch import DECOMPOSITIONS, apply
from texelflow._runtime.tensor import Tensor
from texelflow.kernels.linalg import Diag, Einsum, MatrixBandPart
from texelflow.kernels.reduce import Sum


class _Factor(NamedTuple):
    tensor: Tensor
    labels: tuple[str, ...]

    def length(self, label: str) -> int:
        return self.tensor.shape[self.labels.index(label)]

    def permuted(self, order: Sequence[int]) -> Tensor:
        return self.tensor if list(order) == sorted(order) else self.tensor.transpose(order)

    def grouped(self, *groups: Sequence[str]) -> Tensor:
        """One axis for each group of labels. A label that the factor lacks has length 1."""
        own = [[label for label in group if label in self.labels] for group in groups]
        x = self.permuted([self.labels.index(label) for group in own for label in group])
        return x.reshape([math.prod(map(self.length, group)) for group in own])

    def spread(self, labels: Sequence[str]) -> Tensor:
        return self.grouped(*([label] for label in labels))

    def summed_to(self, needed: Collection[str]) -> "_Factor":
        axes = [axis for axis, label in enumerate(self.labels) if label not in needed]
        kept = tuple(label for label in self.labels if label in needed)
        return _Factor(apply(Sum(axis=tuple(axes)), self.tensor), kept) if axes else self


def _plain_factor(x: Tensor, labels: tuple[str, ...]) -> _Factor:
    """Without axes of length 1, and with the diagonal in place of a repeated label."""
    labels = tuple(label for label, n in zip(labels, x.shape, strict=True) if n != 1)
    factor = _Factor(ops.squeeze(x), labels)
    for label in dict.fromkeys(labels):
        if (repeats := labels.count(label)) > 1:
            n = factor.length(label)
            order = sorted(range(len(factor.labels)), key=lambda i: factor.labels[i] == label)
            x = factor.permuted(order)
            flat = x.reshape(*x.shape[:-repeats], -1)
            others = (other for other in factor.labels if other != label)
            factor = _Factor(flat[..., :: (n**repeats - 1) // (n - 1)], (*others, label))
    return factor


def _product(a: _Factor, b: _Factor, needed: Collection[str]) -> _Factor:
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    if not inner or not (rows or columns):
        labels = (*a.labels, *columns)
        return _Factor(a.spread(labels) * b.spread(labels), labels).summed_to(needed)
    # Whichever way round leaves the last axis in place, since moving that costs most.
    turn_a, turn_b = a.labels[-1] in rows, b.labels[-1] in inner
    y = ops.matmul(
        a.grouped(batch, inner, rows) if turn_a else a.grouped(batch, rows, inner),
        b.grouped(batch, columns, inner) if turn_b else b.grouped(batch, inner, columns),
        transpose_a=turn_a,
        transpose_b=turn_b,
    )
    shape = [*map(a.length, batch + rows), *map(b.length, columns)]
    return _Factor(y.reshape(shape), (*batch, *rows, *columns))


@DECOMPOSITIONS.register(Einsum)
def einsum(k: Einsum, *tensors: Tensor) -> Tensor:
    operands, output, lengths = k._parsed(*(x.shape for x in tensors))
    if not all(lengths.values()):
        return ops.zeros([lengths[label] for label in output], tensors[0].dtype)
    factors = list(map(_plain_factor, tensors, operands))

    def needed_after(*taken: int) -> set[str]:
        return set(output).union(*(f.labels for i, f in enumerate(factors) if i not in taken))

    def growth(pair: tuple[int, int]) -> int:
        a, b = (factors[i] for i in pair)
        left = needed_after(*pair).intersection(a.labels + b.labels)
        return math.prod(lengths[label] for label in left) - a.tensor.size - b.tensor.size

    factors = [factor.summed_to(needed_after(i)) for i, factor in enumerate(factors)]
    while len(factors) > 1:
        i, j = min(itertools.combinations(range(len(factors)), 2), key=growth)
        factors[i] = _product(factors[i], factors[j], needed_after(i, j))
        del factors[j]
    return factors[0].spread(output)


@DECOMPOSITIONS.register(Diag)
def diag(k: Diag, x: Tensor) -> Tensor:
    return zero_unless(diagonal_numbers(x.size, x.size) == 0, x.reshape(-1)).reshape(x.shape * 2)


@DECOMPOSITIONS.register(MatrixBandPart)
def band_part(k: MatrixBandPart, x: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
    above = diagonal_numbers(*x.shape[-2:])
    return zero_unless(((lower < 0) | (above >= -lower)) & ((upper < 0) | (above <= upper)), x)
