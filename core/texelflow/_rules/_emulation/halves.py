"""Arithmetic on 64-bit integers that are held as two int32."""

from typing import NamedTuple

from texelflow._base.dtypes import DType
from texelflow._base.spec import broadcast_shapes
from texelflow._ops import every as ops
from texelflow._rules._emulation.carrying import carried, carrier, signed_bits
from texelflow._runtime.tensor import Tensor, as_tensor, from_host
from texelflow._transforms.recording import inputs_of
from texelflow.kernels.slicing import Pack

SIGN_BIT = -(2**31)


class Halves(NamedTuple):
    """The two may broadcast against each other."""

    low: Tensor
    high: Tensor


def halves(x: Tensor) -> Halves:
    c = carrier(x)
    if c._host is not None:
        return Halves(*map(from_host, c._host))
    # In a trace, a chain of kernels never stacks its halves, and so fuses.
    return Halves(*(inputs_of(c, Pack) or (c[0], c[1])))


def joined(x: Halves, dtype: DType) -> Tensor:
    shape = broadcast_shapes(x.low.shape, x.high.shape)
    return carried(ops.stack([ops.broadcast_to(half, shape) for half in x]), dtype)


def constant(value: int) -> Halves:
    return Halves(as_tensor(signed_bits(value)), as_tensor(signed_bits(value >> 32)))


def chosen(condition: Tensor, yes: Halves, no: Halves) -> Halves:
    return Halves(*(ops.where(condition, a, b) for a, b in zip(yes, no, strict=True)))


def below(a: Tensor, b: Tensor) -> Tensor:
    """a < b, for the bits of two uint32."""
    return a + SIGN_BIT < b + SIGN_BIT


def zeros_shifted_in(x: Tensor, count: int) -> Tensor:
    """x >> count, for the bits of a uint32 and a count from 1 on."""
    return (x >> count) & ((1 << 32 - count) - 1)


def less(a: Halves, b: Halves, signed: bool) -> Tensor:
    return ops.where(
        a.high == b.high, below(a.low, b.low), a.high < b.high if signed else below(a.high, b.high)
    )


def added(a: Halves, b: Halves) -> Halves:
    low = a.low + b.low
    return Halves(low, a.high + b.high + below(low, a.low))


def subtracted(a: Halves, b: Halves) -> Halves:
    return Halves(a.low - b.low, a.high - b.high - below(a.low, b.low))


def negated_where(condition: Tensor, x: Halves) -> Halves:
    return chosen(condition, Halves(-x.low, -x.high - (x.low != 0)), x)


def multiplied(a: Halves, b: Halves) -> Halves:
    """The high half of the lows' product comes from their 16-bit pieces."""
    (a0, a1), (b0, b1) = ((x.low & 0xFFFF, zeros_shifted_in(x.low, 16)) for x in (a, b))
    first = a1 * b0 + zeros_shifted_in(a0 * b0, 16)
    second = a0 * b1 + (first & 0xFFFF)
    carry = a1 * b1 + zeros_shifted_in(first, 16) + zeros_shifted_in(second, 16)
    return Halves(a.low * b.low, carry + a.low * b.high + a.high * b.low)


def to_float(x: Halves) -> Tensor:
    """The nearest float32 to a uint64: a sum of two exact floats, which rounds once."""
    large = (x.high >> 9) != 0
    middle = ((x.high & 0xFF) << 16) | zeros_shifted_in(x.low, 16)
    # From 2^41 on, the last 16 bits only break a tie.
    sticky = middle | ((x.low & 0xFFFF) != 0)
    upper = ops.where(
        large, zeros_shifted_in(x.high, 8), x.high << 15 | zeros_shifted_in(x.low, 17)
    )
    lower = ops.where(large, sticky * 2.0**16, (x.low & 0x1FFFF) * 1.0)
    return upper * ops.where(large, 2.0**40, 2.0**17) + lower


def from_float(x: Tensor) -> Halves:
    """For whole floats from 0 to below 2^64."""
    high = ops.floor(x * 2.0**-32)
    parts = (x - high * 2.0**32, high)
    return Halves(*(ops.where(p < 2.0**31, p, p - 2.0**32).astype("int32") for p in parts))


def divided_by_small(a: Halves, b: Tensor, bits: int, signed: bool) -> tuple[Halves, Halves]:
    """Long division by a positive int32 of so many bits, in digits that fit beside a remainder."""
    width = 31 - bits

    def digit_by_digit(word: Tensor, rest: Tensor) -> tuple[Tensor, Tensor]:
        quotient = as_tensor(0)
        for start in reversed(range(0, 32, width)):
            count = min(width, 32 - start)
            part = rest << count | (word >> start) & (2**count - 1)
            digit = part // b
            quotient, rest = quotient | digit << start, part - digit * b
        return quotient, rest

    high, rest = (a.high // b, a.high % b) if signed else digit_by_digit(a.high, as_tensor(0))
    low, rest = digit_by_digit(a.low, rest)
    return Halves(low, high), Halves(rest, as_tensor(0))


def divided(a: Halves, b: Halves) -> tuple[Halves, Halves]:
    """The quotient and the remainder of two uint64, where b is not 0.

    Each round takes off a float estimate that is a little short, and gains over 17 bits.
    """
    quotient, factor = constant(0), (1 - 2.0**-18) / to_float(b)
    for _ in range(4):
        share = from_float(ops.floor(to_float(a) * factor))
        quotient, a = added(quotient, share), subtracted(a, multiplied(share, b))
    done = less(a, b, signed=False)
    return chosen(done, quotient, added(quotient, constant(1))), chosen(done, a, subtracted(a, b))
