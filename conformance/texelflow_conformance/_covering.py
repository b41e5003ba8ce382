"""Picks few points of a space, among which every pair or triple of its factors' values occurs."""

import functools
import itertools
import math
import random
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

_BOUNDARIES = (4, 8, 16, 32, 64, 128, 256)
#: Each of these occurs on each axis.
EDGES = (1, 2, *(edge + step for edge in _BOUNDARIES for step in (-1, 0, 1)), 512, 1025)
LENGTHS = tuple(sorted((*EDGES, 6, 10, 12, 14, 20, 24, 28, 40, 48, 56, 96, 100, 112, 192, 197)))

Point = tuple[int, ...]
#: What counts as the same for covering. A value that gives None need not be covered.
_View = Callable[[int], Hashable]
#: Sizes vary one by one, all at once, or one by one for a single set of choices.
_Part = Literal["apart", "together", "usual"]


class Size(NamedTuple):
    """A factor that is the length of an axis."""

    least: int = 1
    longest: int = LENGTHS[-1]

    @property
    def values(self) -> Sequence[int]:
        return [n for n in LENGTHS if self.least <= n <= self.longest]


class Options(NamedTuple):
    """A factor with numbered values. Those from `common` on meet only large sizes by default."""

    total: int
    common: int

    @property
    def values(self) -> Sequence[int]:
        return range(self.total)


Factor = Size | Options


def size_class(n: int) -> Hashable:
    """1, tiny, and for each boundary the lengths on it and those from there to the next."""
    return (n - 1).bit_length() if n in _BOUNDARIES else -min(n.bit_length(), 9)


def size_group(n: int) -> Hashable:
    """1, small, and medium and large ones that are and are not multiples of 8."""
    return n > 1 if n < 16 else (n >= 64, n % 8 == 0)


def _bulk(n: int) -> Hashable:
    return None if n < 32 else n % 8 == 0


def _views(factors: Sequence[Factor], full: bool, part: _Part) -> Iterator[list[_View]]:
    """The ways in which a combination of these factors is to be covered."""
    sizes = [isinstance(factor, Size) for factor in factors]

    def seen(size: _View, rare: bool) -> list[_View]:
        def option(factor: Options) -> _View:
            return lambda i: i if i < factor.common or rare else None

        return [size if isinstance(factor, Size) else option(factor) for factor in factors]

    if len(factors) == 1:
        if part != "usual" or not sizes[0]:
            yield seen(lambda n: n if n in EDGES else None, True)
    elif full:
        yield seen(size_class if len(factors) == 2 and part != "usual" else size_group, True)
    elif part == "apart":
        yield seen(size_group if all(sizes) else size_class, False)
    else:
        yield seen(size_group, False)
        yield seen(lambda n: None if _bulk(n) is None else "large", True)


class _Demand:
    """The combinations of some factors that no point has yet."""

    def __init__(self, members: Point, views: Sequence[_View], cover: "_Cover") -> None:
        self.members = members
        self.keys = [
            {value: view(value) for value in cover.factors[i].values}
            for i, view in zip(members, views, strict=True)
        ]
        least = [
            {key: x for x, key in reversed(keys.items()) if key is not None} for keys in self.keys
        ]
        self.missing = {
            keys: values
            for keys, values in zip(
                itertools.product(*least),
                itertools.product(*(each.values() for each in least)),
                strict=True,
            )
            if cover.fits(dict(zip(members, values, strict=True)))
        }

    def key(self, point: dict[int, int]) -> tuple[Hashable, ...]:
        return tuple(map(dict.get, self.keys, map(point.__getitem__, self.members)))

    def hits(self, point: dict[int, int], i: int, values: Sequence[int]) -> Iterator[bool]:
        """For each value of the factor i, whether the point would have a missing combination."""
        columns: list[Iterable[Hashable]] = list(zip(self.key(point)))
        place = self.members.index(i)
        columns[place] = map(self.keys[place].__getitem__, values)
        return map(self.missing.__contains__, itertools.product(*columns))


class _Cover:
    """Greedy: a point starts from a missing combination, and each further value adds the most."""

    def __init__(self, factors: Sequence[Factor], most: int, seed: int = 0) -> None:
        self.factors, self._most = factors, most
        self._values = [factor.values for factor in factors]
        self._sizes = [i for i, factor in enumerate(factors) if isinstance(factor, Size)]
        self._random = random.Random(seed)  # Only its `random` is the same in every Python.

    def fits(self, point: dict[int, int]) -> bool:
        return math.prod([point.get(i, self._values[i][0]) for i in self._sizes]) <= self._most

    def _pick(self, i: int, values: Sequence[int]) -> int:
        """Short lengths are likelier, and a rare option comes last."""
        if i in self._sizes:
            return min(values, key=lambda n: self._random.random() * n)
        return min(values, key=lambda option: self._random.random() + self._is_rare(i, option))

    def _fitting(self, i: int, point: dict[int, int]) -> Sequence[int]:
        if i not in self._sizes:
            return self._values[i]
        others = math.prod([point.get(j, self._values[j][0]) for j in self._sizes if j != i])
        return [n for n in self._values[i] if n * others <= self._most]

    def _is_rare(self, i: int, value: int) -> bool:
        return isinstance(factor := self.factors[i], Options) and value >= factor.common

    def _next(self, demands: Sequence[_Demand], mixes_rare: bool) -> Point:
        first = max(demands, key=lambda demand: len(demand.missing))
        keys, values = next(iter(first.missing.items()))
        point = dict(zip(first.members, values, strict=True))
        rest = [i for i in range(len(self.factors)) if i not in point]
        for i in [*first.members, *sorted(rest, key=lambda _: self._random.random())]:
            candidates = self._fitting(i, point)
            if i in first.members:
                place = first.members.index(i)
                candidates = [x for x in candidates if first.keys[place][x] == keys[place]]
            elif not mixes_rare and any(itertools.starmap(self._is_rare, point.items())):
                # One rare choice would take the call off the path that another has.
                candidates = [x for x in candidates if not self._is_rare(i, x)]
            point[i] = candidates[0]
            decided = [d for d in demands if i in d.members and point.keys() >= set(d.members)]
            hits = [demand.hits(point, i, candidates) for demand in decided]
            gains = list(map(sum, zip([0] * len(candidates), *hits, strict=True)))
            best = max(gains)
            point[i] = self._pick(
                i, [x for x, g in zip(candidates, gains, strict=True) if g == best]
            )
        return tuple(point[i] for i in range(len(self.factors)))

    def points(self, full: bool, part: _Part, given: Sequence[Point] = ()) -> Iterator[Point]:
        """Those of the full level start with the default's. What `given` combine needs none."""
        points: list[Point] = []
        for level in range(1 + full):
            demands = [
                _Demand(members, views, self)
                for count in range(1, 3 + level)
                for members in itertools.combinations(range(len(self.factors)), count)
                # The other half of the space has the combinations of choices alone.
                if part != "together" or members[0] == 0
                for views in _views([self.factors[i] for i in members], bool(level), part)
            ]
            combinations = [demand for demand in demands if len(demand.members) > 1]
            for point in given:
                _strike(combinations, point)
            for point in points:
                _strike(demands, point)
            while demands := [demand for demand in demands if demand.missing]:
                points.append(self._next(demands, mixes_rare=bool(level)))
                _strike(demands, points[-1])
                yield points[-1]

    def only_long(self, axis: int, aligned: bool) -> Point:
        lengths = [[n for n in values if 1 < n <= 8] for values in self._values]
        longest = self._values[axis][-2:]
        lengths[axis] = [n for n in self._values[axis] if _bulk(n) == aligned] or [*longest]
        return tuple(itertools.starmap(self._pick, enumerate(lengths)))

    def moderate(self, aligned: bool) -> Point:
        """Every size past the short ones, or as many of the last ones as fit."""
        point: dict[int, int] = {}
        for i in reversed(self._sizes):
            fitting = self._fitting(i, point)
            suited = [n for n in fitting if _bulk(n) == aligned and n <= 65]
            point[i] = self._pick(i, suited or [n for n in fitting if n > 1][:4] or fitting)
        return tuple(point[i] for i in self._sizes)

    def _beside(self, axis: int, length: int, others: Sequence[int], most: int) -> Iterator[Point]:
        """One length as given, and the rest at the first of `others` that fits, if any does."""
        for other in others:
            # A batch has few items.
            point = [2 if values[-1] < 32 else other for values in self._values]
            point[axis] = length
            point = [max(n, values[0]) for n, values in zip(point, self._values, strict=True)]
            if math.prod(point) <= most:
                yield tuple(point)
                return

    def ragged(self, axis: int) -> Iterator[Point]:
        """One length just past a boundary, and the others as large a power of two as fits.

        If that leaves them short, the one is shorter in a second point.
        """
        for length in (129, 33):
            length = min(length, self._values[axis][-1])
            for point in self._beside(axis, length, (32, 16, 8, 4, 2), 2 * self._most):
                yield point
                if max(point[:axis] + point[axis + 1 :]) >= 16:
                    return

    def lopsided(self, axis: int) -> Iterator[Point]:
        """One length within a vector, of whole vectors but not of blocks, or past a large block."""
        odd, even, most = (515, 67, 35, 19, 11, 5, 3), (512, 64, 32, 16, 8, 4), 2**14
        if self._values[axis][-1] < LENGTHS[-1]:
            return
        for length, others in ((2, odd), (3, odd), (3, even), (4, odd), (36, odd[2:])):
            yield from self._beside(axis, length, others, min(most, self._most))
        yield from self._beside(axis, 328, odd[3:], min(4 * most, 2 * self._most))
        yield from self._beside(axis, 2053, (5, 3, 2), 4 * most)

    def all_at(self, length: int, choices: Point) -> Point:
        """Every size at one length. Where that is too much, some of them give way."""
        options, point = iter(choices), {}
        for i, values in enumerate(self._values):
            point[i] = (
                min(values, key=lambda n: abs(n - length)) if i in self._sizes else next(options)
            )
        for i in sorted(self._sizes, key=lambda _: self._random.random()):
            if not self.fits(point):
                point[i] = max(self._fitting(i, point), default=self._values[i][0])
        return tuple(point.values())


def _strike(demands: Sequence[_Demand], point: Point) -> None:
    values = dict(enumerate(point))
    for demand in demands:
        demand.missing.pop(demand.key(values), None)


def _all_at_once(factors: tuple[Factor, ...], most: int, full: bool) -> list[Point]:
    choices = [factor for factor in factors if isinstance(factor, Options)]
    if len(factors) - len(choices) < 2:
        return []
    cover, diagonal = _Cover(factors, most), _Cover([Size(2, 257), *choices], most)
    return [cover.all_at(n, tuple(rest)) for n, *rest in diagonal.points(full, "together")]


@functools.cache
def covering(
    factors: tuple[Factor, ...], most: int, full: bool, given: tuple[Point, ...] = ()
) -> list[Point]:
    """Sizes vary one by one, and then all at once. They multiply to no more than `most`.

    `given` are points that run anyway.
    """
    together = _all_at_once(factors, most, False)
    apart = _Cover(factors, most).points(full, "apart", [*given, *together])
    return list(dict.fromkeys([*apart, *(_all_at_once(factors, most, True) if full else together)]))


@functools.cache
def size_covering(sizes: tuple[Factor, ...], most: int, full: bool, seed: int) -> list[Point]:
    """Pairs, or triples, of the groups of sizes alone, and each long while the rest are tiny."""
    cover = _Cover(sizes, most, seed)
    lone = [cover.only_long(i, aligned) for i in range(len(sizes)) for aligned in (False, True)]
    return [*lone, *cover.points(full, "usual")]


def ragged_sizes(sizes: tuple[Factor, ...], most: int) -> list[Point]:
    """Where a path for aligned, roomy tensors is likely to forget the tail of one axis."""
    cover = _Cover(sizes, most)
    return list(dict.fromkeys(point for i in range(len(sizes)) for point in cover.ragged(i)))


def lopsided_sizes(sizes: tuple[Factor, ...], most: int) -> list[Point]:
    """Where one axis is likely to have a path of its own, as three channels do."""
    cover = _Cover(sizes, most)
    return list(dict.fromkeys(point for i in range(len(sizes)) for point in cover.lopsided(i)))


def moderate_sizes(sizes: tuple[Factor, ...], most: int, seed: int) -> list[Point]:
    """All multiples of 8, and then none."""
    return list(map(_Cover(sizes, most, seed).moderate, (True, False)))
