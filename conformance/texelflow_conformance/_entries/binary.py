import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from texelflow.extend import Array, DType, Kernel, Shape
from texelflow.kernels import binary as kernels
from texelflow.kernels.binary import AddN, Binary, Select
from texelflow_conformance._accuracy import Accuracy, Exact, Scaled, Ulps
from texelflow_conformance._entries.patterns import STRUCTURES, close_together, structured
from texelflow_conformance._entries.unary import (
    FUNCTION,
    HUGE,
    LONGEST_TAIL,
    SHARED,
    SPECIAL,
    operand,
    saturated,
)
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_TEXTURE_SIDE, SPECIAL_FLOATS, SPECIAL_INTS, Maker
from texelflow_conformance._space import (
    RANKS,
    STORED,
    Choice,
    Size,
    combined,
    each_of,
    numeric_dtypes,
    of_rank,
    space,
)

_BROADCASTS: list[tuple[Shape, Shape]] = [
    ((), (2, 5)),
    ((3, 6), ()),
    ((2, 3, 5), (5,)),
    ((3, 1), (1, 7)),
    ((4, 2, 3, 2), (4, 1, 1, 1)),
    ((0, 1), (3,)),
]
_MORE_BROADCASTS: list[tuple[Shape, Shape]] = [
    ((2, 1, 3, 1, 2, 1, 2, 3), (2, 1, 2, 1, 3, 1, 1)),
    ((3, 2, 9, 1), (2, 1, 13)),
]


def _floor_div(a: Array, b: Array) -> Array:
    if a.dtype.kind != "f":
        return np.asarray(a // b)
    double = (a != a.astype(np.float32)) | (b != b.astype(np.float32))
    quotient = np.where(double | (np.abs(a / b) < 1), a / b, (a / b).astype(np.float32))
    return saturated(np.floor(quotient))


def _int_power(a: Array, b: Array) -> Any:
    """Its low 64 bits, by the exponent's digits from the highest down."""
    base, exponent, y = a.astype(np.uint64), np.abs(b).astype(np.uint64), np.ones((), np.uint64)
    for digit in reversed(range(int(exponent.max(initial=1)).bit_length())):
        y = y * y * np.where((exponent >> np.uint64(digit)) % 2, base, 1)
    return np.where((b >= 0) | (np.abs(a) == 1), y, 0)


def _power(a: Array, b: Array) -> Any:
    return np.float_power(a, b) if a.dtype.kind == "f" else _int_power(a, b)


def _left_shift(a: Array, b: Array) -> Any:
    return np.where((b >= 0) & (b < 64), a * 2 ** b.clip(0, 63), 0)


def _right_shift(a: Array, b: Array) -> Any:
    # In two steps, since 2**64 does not fit.
    count = np.where((b >= 0) & (b < 64), b, 64)
    return a // 2 ** (count // 2) // 2 ** (count - count // 2)


def _squared_difference(a: Array, b: Array) -> Any:
    return (a - b) ** 2


_REFERENCES: dict[type[Kernel], tuple[Callable[[Array, Array], Any], Accuracy]] = {
    kernels.Add: (operator.add, Ulps(1)),
    kernels.Sub: (operator.sub, Ulps(1)),
    kernels.Multiply: (operator.mul, Ulps(1)),
    kernels.RealDiv: (operator.truediv, Ulps(3)),
    kernels.FloorDiv: (_floor_div, Exact()),
    kernels.Mod: (operator.mod, Ulps(1)),
    kernels.Pow: (_power, FUNCTION),
    kernels.Maximum: (lambda a, b: np.where(np.isnan(a) | (a > b), a, b), Exact()),
    kernels.Minimum: (lambda a, b: np.where(np.isnan(a) | (a < b), a, b), Exact()),
    kernels.SquaredDifference: (_squared_difference, Ulps(3)),
    kernels.Atan2: (np.arctan2, FUNCTION),
    kernels.Equal: (operator.eq, Exact()),
    kernels.NotEqual: (operator.ne, Exact()),
    kernels.Less: (operator.lt, Exact()),
    kernels.LessEqual: (operator.le, Exact()),
    kernels.Greater: (operator.gt, Exact()),
    kernels.GreaterEqual: (operator.ge, Exact()),
    kernels.LogicalAnd: (operator.and_, Exact()),
    kernels.LogicalOr: (operator.or_, Exact()),
    kernels.LogicalXor: (operator.xor, Exact()),
    kernels.BitwiseAnd: (operator.and_, Exact()),
    kernels.BitwiseOr: (operator.or_, Exact()),
    kernels.BitwiseXor: (operator.xor, Exact()),
    kernels.LeftShift: (_left_shift, Exact()),
    kernels.RightShift: (_right_shift, Exact()),
    kernels.Prelu: (lambda x, alpha: np.where(x > 0, x, alpha * x), Ulps(1)),
    kernels.EluGrad: (lambda dy, y: np.where(y > 0, dy, dy * (y + 1)), Ulps(2)),
}


def _shape_pairs(make: Maker) -> list[tuple[Shape, Shape]]:
    return [*((s, s) for s in make.shapes()), *_BROADCASTS, *make.more(*_MORE_BROADCASTS)]


def _float_examples(make: Maker, k: Binary) -> Iterator[Example]:
    count = 20000 if make.full else 500
    yield Example(k, SPECIAL_FLOATS[:, None], SPECIAL_FLOATS)
    # Whole quotients, and remainders at exact multiples.
    yield Example(k, np.arange(-130.0, 131)[:, None], [-41.0, -7, -3, -1, 1, 3, 6, 7, 41])
    if not isinstance(k, kernels.FloorDiv):  # There the last bit of a large quotient would show.
        yield Example(k, make.wide(count), make.wide(count))
    if isinstance(k, kernels.Mod | kernels.RealDiv):  # What is left over is a denormal.
        yield Example(k, [1.01e-37, -1.01e-37], [-5e-38, 5e-38])
    if isinstance(k, kernels.Pow):  # Results over the whole range, from bases near 1 and far.
        base = np.exp(make.floats(count + 1) ** 5)
        yield Example(k, base, make.floats(count + 1, low=-87, high=87) / np.log(base).clip(1e-6))


def _binary(make: Maker, kind: type[Binary]) -> Iterator[Example]:
    k = kind()
    main = (
        make.floats if "float32" in k.accepts else make.ints if "int32" in k.accepts else make.bools
    )
    yield from (Example(k, main(*a), main(*b)) for a, b in _shape_pairs(make))
    yield Example(k, main(PAST_TEXTURE_SIDE), main())
    if "float32" in k.accepts:
        yield from _float_examples(make, k)
    if "int32" in k.accepts:
        yield Example(k, SPECIAL_INTS[:, None], SPECIAL_INTS)
        yield Example(k, make.of("int32", 7, 6), make.ints(7, 6))
        # Neighbours that float32 cannot tell apart.
        yield Example(k, 2**30 + make.ints(4, 5, high=0), 2**30 + make.ints(4, 5, high=0))
    if isinstance(k, kernels.LeftShift | kernels.RightShift):
        yield Example(k, make.of("int32", 6, 1), np.arange(-2, 67))
    others: tuple[DType, ...] = ("bool", "complex64", "string")
    for dtype in (dtype for dtype in others if dtype in k.accepts):
        yield Example(k, make.of(dtype, 4, 1), make.of(dtype, 4, 5), accuracy=Ulps(8))
    yield Invalid(k, main(2, 3), main(2, 2))
    yield Invalid(k, main(2), make.of("string", 2))


for _kind, (_, _accuracy) in _REFERENCES.items():
    entry(_kind, reference=lambda k, a, b: _REFERENCES[type(k)][0](a, b), accuracy=_accuracy)(
        _binary
    )


@entry(Select, reference=lambda k, *inputs: np.where(*inputs), accuracy=Exact(signed_zeros=True))
def select(make: Maker, kind: type[Select]) -> Iterator[Example]:
    for a, b in _shape_pairs(make):
        yield Example(kind(), make.bools(*a), make.spiked(*b), make.spiked(*a))
    dtypes: tuple[DType, ...] = ("bool", "int32", "complex64", "string")
    for dtype in dtypes:
        yield Example(kind(), make.bools(3, 5), make.of(dtype, 3, 5), make.of(dtype, 5))
    yield Invalid(kind(), make.floats(2), make.floats(2), make.floats(2))
    yield Invalid(kind(), make.bools(2), make.floats(2), make.ints(2))


@entry(AddN, reference=lambda k, *terms: np.sum(terms, 0), accuracy=Scaled(8))
def add_n(make: Maker, kind: type[AddN]) -> Iterator[Example]:
    for count in (1, 2, 17, *make.more(65)):
        yield Example(kind(), *(make.floats(3, 5) for _ in range(count)))
    yield Example(kind(), *(make.of("int32", 6) for _ in range(3)))
    yield Invalid(kind(), make.floats(3), make.floats(1))
    yield Invalid(kind())


#: For each operand, the last three axes that it has: 1 at full length and 0 broadcast.
_BROADCASTING = Choice(
    [((1, 1, 1), (1, 1, 1)), ((1, 1, 1), (1,)), ((1, 1, 1), (1, 1, 0))],
    [
        ((1, 1, 1), ()),
        ((), (1, 1, 1)),
        ((1,), (1, 1, 1)),
        ((1, 1, 0), (1, 1, 1)),
        ((1, 1, 0), (0, 1)),
        ((1, 1, 1), (1, 0, 1)),
        ((1, 0, 1), (1, 0)),
    ],
)


def _broadcast_from(shape: Shape, kept: Shape) -> Shape:
    if len(kept) < 3:
        shape = shape[max(0, len(shape) - len(kept)) :]
    flags = ((*kept[:1] * len(shape), *kept))[::-1]
    return tuple(n if keep else 1 for n, keep in zip(shape[::-1], flags, strict=False))[::-1]


_FACTORS: dict[str, Any] = {
    "rows": Size(),
    "columns": Size(),
    "rank": Choice(RANKS[:1], RANKS[1:]),
    "kept": _BROADCASTING,
    "dtype": numeric_dtypes,
    "special": SPECIAL,
}
#: Networks scale and shift their feature maps with these, along any of the four axes.
_ARITHMETIC = (kernels.Add, kernels.Sub, kernels.Multiply, kernels.RealDiv)
_FOUR_AXES = [
    tuple(zip(*axes, strict=True)) for axes in itertools.product(((1, 1), (1, 0), (0, 1)), repeat=4)
]
_INTEGERS = [{"dtype": "int32", "kept": _BROADCASTING.common[1]}]
_WHOLE = (1, 1, 1, 1)
_PARTS_OF_FOUR = list(itertools.product((1, 0), repeat=4))
#: A row against a column, as for a mask of lengths.
_OUTER = [
    {"rows": rows, "columns": columns, "kept": kept}
    for rows, columns in ((16, 64), (17, 36))
    for kept in (((1,), (1, 0)), ((1, 0), (1,)))
]
#: With all lengths equal, an operand's size does not tell which axes it has.
_ON_A_CUBE = [
    {"outer": (8, 8), "rows": 8, "columns": 8, "kept": (_WHOLE, part)} for part in _PARTS_OF_FOUR
]
_SLOPES = [{"rows": 17, "columns": 33, "kept": (_WHOLE, part)} for part in _PARTS_OF_FOUR]


#: A value for each column, and one for each row, on either side.
_VECTORS = [{"kept": pair[::side]} for pair in _BROADCASTING.common[1:] for side in (1, -1)]
#: No two neighbouring axes broadcast alike, so none can be merged.
_ALTERNATING = [
    {"outer": (2, 3, 2, 3), "rows": 4, "columns": 5, "kept": kept}
    for kept in (((1,) * 6, (1, 0) * 3), ((0, 1) * 3, (1, 0) * 3))
]
#: Each of some points against each of others, as for distances and the overlaps of boxes.
_PAIRWISE = [
    {"outer": (n,), "rows": n + 2, "columns": d, "kept": ((1, 0, 1), (0, 1, 1))}
    for n in (32, 33)
    for d in (2, 19)
]
#: Long rows of a sequence's features, many short rows and pixels, and many channels at either end.
_NORMALIZED = combined(
    _VECTORS,
    [
        {"rank": 3, "rows": 5, "columns": 264},
        {"rows": 1031, "columns": 10},
        {"rank": 4, "rows": 4099, "columns": 3},
    ],
) + [
    {"outer": outer, "rows": 5, "columns": columns, "kept": (_WHOLE, part)}
    for n in (136, 259)
    for outer, columns, part in (((2, 3), n, (1,)), ((2, n), 6, (0, 1, 0, 0)))
]
#: A backend may shift, mask, square or copy for these.
_NUMBERS = {
    "float32": (0, 1, -1, 2, 0.5, 3, -2, -0.5, 4, 7, -math.inf, math.nan),
    "int32": (0, 1, -1, 2, 8, -8, 3, -7, 255, 2**24 + 1),
    "bool": (False, True),
}


def _with_a_number(kind: Any) -> list[dict[str, Any]]:
    """Each on the right of a tensor with a ragged tail, and the first four on the left."""
    return [
        LONGEST_TAIL | {"dtype": dtype, "number": number, "kept": kept}
        for dtype, numbers in _NUMBERS.items()
        for kept, count in ((((1, 1), ()), None), (((), (1, 1)), 4))
        for number in numbers[:count]
        if dtype in kind.accepts and (dtype != "bool" or "int32" not in kind.accepts)
    ]


def _at_the_extremes(kind: Any) -> list[dict[str, Any]]:
    """Special values meet each other, as when a difference overflows or both are NaN."""
    dtypes = [dtype for dtype in ("float32", "int32") if dtype in kind.accepts]
    sizes = [LONGEST_TAIL | {"values": "extreme"}]
    return combined(*each_of(dtype=dtypes, kept=_BROADCASTING.common), sizes)


def _operands(
    make: Maker,
    dtype: DType,
    shape: Shape,
    kept: Sequence[Shape],
    special: bool,
    number: float | None,
) -> list[Array]:
    """One that keeps no axis is the number, if there is one."""
    return [
        operand(make, dtype, _broadcast_from(shape, each), special)
        if each or number is None
        else np.array(number, dtype)
        for each in kept
    ]


def _binary_call(
    make: Maker,
    kind: type[Binary],
    rows: int,
    columns: int,
    rank: int,
    kept: tuple[Shape, Shape],
    dtype: DType,
    special: bool,
    outer: Shape = (),
    number: float | None = None,
    values: str | None = None,
) -> Example:
    shape = of_rank(rank, 1 + rank % 3 if rank > 2 else 1, rows, columns)
    if outer or len(kept[0]) == 4:
        shape = (*(outer or (2, 3)), rows, columns)
    a, b = _operands(make, dtype, shape, kept, special, number)
    if values == "extreme":
        specials = SPECIAL_FLOATS if dtype == "float32" else SPECIAL_INTS
        a, b = (make.random.choice(specials, x.shape) for x in (a, b))
        a.flat[-1], b.flat[-2] = specials[0], specials[0]  # A NaN of each is in the tail.
    elif values == "close":
        a, b = (close_together(make.ints(*x.shape, low=-2, high=3), dtype) for x in (a, b))
    elif dtype == "float32" and kind in _ON_A_GRID:
        a, b = np.round(a * 4) / 4, np.round(b * 4) / 4
    return Example(kind(), a, b)


_TUNED: dict[str, Any] = {
    "crossed": each_of(kept=_FOUR_AXES),
    "usual": _INTEGERS,
    "tailed": [{}, *_VECTORS],
}
_GEOMETRIC = (kernels.Maximum, kernels.Minimum, kernels.SquaredDifference)
_COMPARISONS = (
    *(kernels.Equal, kernels.NotEqual),
    *(kernels.Less, kernels.LessEqual, kernels.Greater, kernels.GreaterEqual),
)
_LAYOUTS = _ON_A_CUBE + _PAIRWISE + _NORMALIZED
#: Only a last digit tells the operands apart, which a narrower format would lose.
_NEIGHBOURS = combined(
    *each_of(kept=[*_BROADCASTING.common, *_BROADCASTING.rare[:2]], dtype=("float32", "int32")),
    [{"rows": 65, "columns": 67, "values": "close"}],
)
_LISTED: dict[type[Kernel], list[dict[str, Any]]] = {
    **dict.fromkeys(_COMPARISONS, _NEIGHBOURS),
    **dict.fromkeys((kernels.Sub, *_GEOMETRIC), _LAYOUTS + _NEIGHBOURS),
    kernels.RealDiv: _LAYOUTS,
    kernels.Add: [*_LAYOUTS, *_ALTERNATING, HUGE],
    kernels.Multiply: _LAYOUTS + _ALTERNATING,
    kernels.Prelu: _ON_A_CUBE + _NORMALIZED + _SLOPES,
}
for _kind in _REFERENCES:
    _listed: list[dict[str, Any]] = [
        SHARED,
        LONGEST_TAIL,
        *_OUTER,
        *combined(_VECTORS, [{"rows": 19, "columns": 67}]),
        *_with_a_number(_kind),
        *_at_the_extremes(_kind),
        *_LISTED.get(_kind, ()),
    ]
    _tuned = _TUNED if _kind in _ARITHMETIC else {}
    space(_kind, **_FACTORS, **_tuned, listed=_listed)(_binary_call)

# They need ties, or a quotient that lies either on a whole number or well away from one.
_ON_A_GRID = (*_COMPARISONS, kernels.FloorDiv, kernels.Pow)


#: A mask along each set of four axes, between tensors and numbers to fill in.
_MASKS = [
    {"rows": rows, "columns": columns, "kept": (mask, *choices)}
    for rows, columns in ((24, 32), (5, 131))
    for mask in _PARTS_OF_FOUR
    for choices in itertools.product((_WHOLE, ()), repeat=2)
]
_MASKS_OF_A_SQUARE = [
    {"outer": outer, "rows": 32, "columns": 32, "kept": (mask, _WHOLE, _WHOLE)}
    for outer in ((), (32,))
    for mask in ((1,), (1, 0), ())
]
_FILLS = combined(
    [{"rows": 17, "columns": 33, "dtype": "int32", "number": 2**24 + 1}]
    + [{"rows": 17, "columns": 33, "number": x} for x in (-math.inf, math.nan, -0.0)],
    *each_of(kept=((_WHOLE, _WHOLE, ()), (_WHOLE, (), _WHOLE))),
)


@space(
    Select,
    rows=Size(),
    columns=Size(),
    rank=RANKS[:4],
    kept=_BROADCASTING,
    dtype=STORED,
    listed=[
        *(_MASKS + _MASKS_OF_A_SQUARE + _FILLS),
        *combined(STRUCTURES, [{"rows": 67, "columns": 131}]),
        *combined(*each_of(dtype=STORED), [LONGEST_TAIL, {"rows": 256, "columns": 264}]),
    ],
)
def _select_call(
    make: Maker,
    kind: type[Select],
    rows: int,
    columns: int,
    rank: int,
    kept: tuple[Shape, ...],
    dtype: DType,
    number: float | None = None,
    structure: str | None = None,
    outer: Shape = (2, 3),
) -> Example:
    shape = of_rank(rank, 2 if rank > 2 else 1, rows, columns)
    if len(kept) == 2:
        kept = (kept[1], *kept)
    else:
        shape = (*outer, rows, columns)
    choices = _operands(make, dtype, shape, kept[1:], True, number)
    mask = make.bools(*_broadcast_from(shape, kept[0]))
    if structure:
        # A row to repeat needs both values. The other structures clear flags themselves.
        mask = structured(make, structure, mask if structure == "repeated" else np.ones_like(mask))
    return Example(kind(), mask, *choices)


@space(AddN, rows=Size(), columns=Size(), count=Choice([2, 3], [1, 4, 5, 9]), dtype=STORED[:2])
def _add_n_call(
    make: Maker, kind: type[AddN], rows: int, columns: int, count: int, dtype: DType
) -> Example:
    return Example(kind(), *(operand(make, dtype, (rows, columns), False) for _ in range(count)))
