"""Kernels on int64 and uint64, in terms of their halves. The others are decomposed into these."""

import functools
import math
from collections.abc import Callable
from typing import Any

from texelflow._base.carriers import is_long
from texelflow._base.dtypes import DTYPES
from texelflow._base.kernel import Kernel, Trait
from texelflow._base.spec import Spec
from texelflow._ops import every as ops
from texelflow._rules._emulation import halves as two
from texelflow._rules._emulation.carrying import signed_bits
from texelflow._rules._emulation.halves import SIGN_BIT, Halves, halves, joined
from texelflow._rules._emulation.short import ELEMENT_ATTRIBUTES
from texelflow._runtime.dispatch import (
    DECOMPOSITIONS,
    EMULATIONS,
    UnsupportedKernelError,
    apply,
    apply_many,
    infer,
)
from texelflow._runtime.tensor import Tensor, as_tensor
from texelflow.kernels import binary, reduce
from texelflow.kernels.create import Fill
from texelflow.kernels.matmul import BatchMatMul
from texelflow.kernels.scan import Cumsum
from texelflow.kernels.scatter import UnsortedSegmentSum
from texelflow.kernels.sort import TopK


def _on_long(k: Kernel, *specs: Spec) -> bool:
    return any(map(is_long, [*(x.dtype for x in specs), k.attributes.get("dtype", "bool")]))


_rule = functools.partial(EMULATIONS.register, when=_on_long)


def _is_signed(x: Tensor) -> bool:
    return DTYPES[x.spec.dtype].signed


@_rule(Kernel)
def moved_or_decomposed(k: Kernel, *inputs: Tensor) -> Any:
    if Trait.MOVES in k.traits:
        return half_by_half(k, *inputs)
    if decomposition := DECOMPOSITIONS.find(k, [x.spec for x in inputs]):
        return decomposition(k, *inputs)
    raise UnsupportedKernelError(f"this backend cannot run {k.name} on 64-bit integers; use cpu")


@_rule(binary.BitwiseAnd, binary.BitwiseOr, binary.BitwiseXor, Fill)
def half_by_half(k: Kernel, *inputs: Tensor) -> list[Tensor]:
    split = [halves(x) if is_long(x.spec.dtype) else (x, x) for x in inputs]

    def run(half: int) -> tuple[Tensor, ...]:
        changes: dict[str, Any] = {"dtype": "int32"} if "dtype" in k.attributes else {}
        if name := ELEMENT_ATTRIBUTES.get(type(k)):
            changes[name] = signed_bits(int(getattr(k, name)) >> 32 * half)
        return apply_many(k.replace(**changes), *(pair[half] for pair in split))

    dtype = infer(k, [x.spec for x in inputs])[0].dtype
    return [joined(Halves(*pair), dtype) for pair in zip(run(0), run(1), strict=True)]


_ARITHMETIC: dict[type[Kernel], Callable[[Halves, Halves], Halves]] = {
    binary.Add: two.added,
    binary.Sub: two.subtracted,
    binary.Multiply: two.multiplied,
}


@_rule(*_ARITHMETIC)
def arithmetic(k: Kernel, a: Tensor, b: Tensor) -> Tensor:
    return joined(_ARITHMETIC[type(k)](halves(a), halves(b)), a.spec.dtype)


@_rule(binary.Equal)
def equal(k: Kernel, a: Tensor, b: Tensor) -> Tensor:
    return ops.logical_and(*map(ops.equal, halves(a), halves(b)))


@_rule(binary.Less)
def less(k: Kernel, a: Tensor, b: Tensor) -> Tensor:
    return two.less(halves(a), halves(b), _is_signed(a))


@_rule(binary.FloorDiv, binary.Mod)
def division(k: Kernel, a: Tensor, b: Tensor) -> Tensor:
    x, y = halves(a), halves(b)
    if b._host is not None and 0 < b._host.min() <= (most := int(b._host.max())) < 2**24:
        quotient, rest = two.divided_by_small(x, y.low, most.bit_length(), _is_signed(a))
        return joined(quotient if isinstance(k, binary.FloorDiv) else rest, a.spec.dtype)
    by_zero = (y.low | y.high) == 0
    y = Halves(y.low + by_zero, y.high)
    if _is_signed(a):
        # Where the signs differ, floor(x / y) is -1 - (|x| - 1) // |y|.
        differ = ((x.high ^ y.high) < 0) & ((x.low | x.high) != 0)
        size = two.subtracted(two.negated_where(x.high < 0, x), Halves(differ * 1, as_tensor(0)))
        quotient = two.divided(size, two.negated_where(y.high < 0, y))[0]
        quotient = Halves(*(ops.where(differ, ~half, half) for half in quotient))
        rest = two.subtracted(x, two.multiplied(quotient, y))
    else:
        quotient, rest = two.divided(x, y)
    result = quotient if isinstance(k, binary.FloorDiv) else rest
    return joined(two.chosen(by_zero, two.constant(0), result), a.spec.dtype)


@_rule(binary.Pow)
def power(k: Kernel, a: Tensor, b: Tensor) -> Tensor:
    """By squaring, for as many bits as the exponent may have."""
    base, exponent, y = halves(a), halves(b), two.constant(1)
    known = b._host is not None and b._host.min() >= 0
    for bit in range(max(1, int(b.numpy().max()).bit_length()) if known else 64):
        is_set = (exponent[bit // 32] & signed_bits(1 << bit % 32)) != 0
        y, base = two.chosen(is_set, two.multiplied(y, base), y), two.multiplied(base, base)
    result = joined(y, a.spec.dtype)
    return ops.where((b < 0) & (abs(a) != 1), 0, result) if _is_signed(a) and not known else result


@_rule(binary.LeftShift, binary.RightShift)
def shift(k: Kernel, a: Tensor, b: Tensor) -> Tensor:
    """An int32 shift by a count outside 0 to 31 leaves no bit, so the other terms drop out."""
    (low, high), counts = halves(a), halves(b)
    n = ops.where((counts.high == 0) & ((counts.low & -64) == 0), counts.low, 64)

    def down(x: Tensor, count: Tensor) -> Tensor:
        """With zeros shifted in."""
        return ops.where((count & -32) == 0, (x >> count) & ~(-1 << (32 - count)), 0)

    if isinstance(k, binary.LeftShift):
        return joined(
            Halves(low << n, high << n | down(low, 32 - n) | low << (n - 32)), a.spec.dtype
        )
    top: Callable[[Tensor, Tensor], Tensor] = ops.right_shift if _is_signed(a) else down
    low = ops.where(n < 32, down(low, n) | high << (32 - n), top(high, n - 32))
    return joined(Halves(low, top(high, n)), a.spec.dtype)


def _limbs(low: Tensor, bits: int) -> dict[int, Tensor]:
    """Pieces of a low half by their first bit."""
    widths = {start: min(bits, 32 - start) for start in range(0, 32, bits)}
    return {start: (low >> start) & (2**width - 1) for start, width in widths.items()}


def _total(high: Tensor, terms: list[tuple[int, Tensor]]) -> Halves:
    """high * 2^32, plus each term times 2 to its first bit. No term is negative."""
    shifted = (
        Halves(x << start, x >> (32 - start) if start < 32 else x << (start - 32))
        for start, x in terms
    )
    return functools.reduce(two.added, shifted, Halves(as_tensor(0), high))


def _spare_bits(count: int) -> int:
    """Those that each of so many terms may have, if their sum is to fit an int32."""
    return max(2, 31 - max(1, count).bit_length())


@_rule(reduce.Sum, Cumsum, UnsortedSegmentSum)
def sums(k: Kernel, x: Tensor, *ids: Tensor) -> Tensor:
    low, high = halves(x)
    limbs = _limbs(low, _spare_bits(x.size)).items()
    terms = [(start, apply(k, limb, *ids)) for start, limb in limbs]
    return joined(_total(apply(k, high, *ids), terms), x.spec.dtype)


@_rule(BatchMatMul)
def matmul(k: BatchMatMul, a: Tensor, b: Tensor) -> Tensor:
    x, y, bits = halves(a), halves(b), _spare_bits(a.shape[-1 - k.transpose_a]) // 2
    left, right = _limbs(x.low, bits).items(), _limbs(y.low, bits).items()
    terms = [(i + j, apply(k, p, q)) for i, p in left for j, q in right]
    return joined(_total(apply(k, x.low, y.high) + apply(k, x.high, y.low), terms), a.spec.dtype)


@_rule(reduce.Prod)
def product(k: reduce.Prod, x: Tensor) -> Tensor:
    """Each round multiplies one half of the factors by the other."""
    axes, shape = k.axes(x.ndim), k.infer(x.spec).shape
    count = math.prod(x.shape[axis] for axis in axes)
    rows = ops.moveaxis(x, axes, range(len(axes))).reshape(count, math.prod(shape))
    rows = ops.pad(
        rows, ((0, (1 << max(0, count - 1).bit_length()) - count), (0, 0)), constant_values=1
    )
    while len(rows) > 1:
        rows = rows[: len(rows) // 2] * rows[len(rows) // 2 :]
    return rows.reshape(shape)


def _keys(x: Tensor) -> Halves:
    """Two int32 that are in the order of x. The same change undoes it."""
    low, high = halves(x)
    return Halves(low + SIGN_BIT, high if _is_signed(x) else high + SIGN_BIT)


@_rule(reduce.Max)
def largest(k: reduce.Max, x: Tensor) -> Tensor:
    (low, high), axes = _keys(x), k.axes(x.ndim)
    top = ops.max(high, axes, keepdims=True)
    low = apply(k, ops.where(high == top, low, SIGN_BIT))
    keys = joined(Halves(low, top.reshape(low.shape)), x.spec.dtype)
    return joined(_keys(keys), x.spec.dtype)


@_rule(TopK)
def topk(k: TopK, x: Tensor) -> tuple[Tensor, Tensor]:
    """Sorts by the low halves, and then by the high ones, which keeps the order of ties."""
    (low, high), last = _keys(x), x.ndim - 1
    order = apply_many(TopK(x.shape[-1]), low)[1]
    ranks = apply_many(TopK(k.k), ops.gather(high, order, last, last))[1]
    indices = ops.gather(order, ranks, last, last)
    return ops.gather(x, indices, last, last), indices
