"""A kernel's space: the sizes and choices from which its calls are made, none picked by hand."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from texelflow.extend import DType, Kernel, Shape
from texelflow_conformance._covering import (
    Options,
    Point,
    covering,
    lopsided_sizes,
    moderate_sizes,
    ragged_sizes,
    size_covering,
)
from texelflow_conformance._covering import Size as Size
from texelflow_conformance._entry import Example
from texelflow_conformance._maker import Maker
from texelflow_conformance._one_of import settled

#: Takes a Maker, the kernel's class, and a value for each factor by name. Every point must give a
#: valid call, whose shapes and attributes depend on nothing else.
Build = Callable[..., Example]
_Build = TypeVar("_Build", bound=Build)
Crossed = Sequence[Sequence[Mapping[str, Any]]]


def each_of(**values: Iterable[Any]) -> list[list[dict[str, Any]]]:
    """For `crossed`: every combination of these factors' values."""
    return [[{name: x} for x in each] for name, each in values.items()]


def combined(*lists: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """A partial point from each list, in every combination. A later list overrides an earlier."""
    return [
        {name: x for part in parts for name, x in part.items()}
        for parts in itertools.product(*lists)
    ]


class Choice(NamedTuple):
    """Each `rare` value costs a shader of its own, or is seldom used, and so meets few others."""

    common: Sequence[Any]
    rare: Sequence[Any] = ()


#: A plain sequence holds common values. A function gives a factor for a kernel's class.
Described = Size | Choice | Sequence[Any] | Callable[[Any], "Described"]


@dataclass(frozen=True)
class Space:
    build: Build
    factors: Mapping[str, Size | Choice]
    #: The largest product of the sizes.
    most: int
    #: Sets of choices that are likely to have a fast path, and so meet all sizes by themselves.
    #: Here and below, a factor that is left out has its first value.
    usual: Sequence[Mapping[str, Any]]
    #: Further sets of choices that meet each axis ragged and lopsided, as the usual ones do.
    tailed: Sequence[Mapping[str, Any]]
    #: Lists of partial points, of which every combination occurs. Unless they give the sizes,
    #: those are moderate: once aligned, and once not.
    crossed: Crossed
    #: Layers of common networks.
    networks: Sequence[Mapping[str, Any]]
    #: Points that occur as they are, such as one for each set of axes.
    listed: Sequence[Mapping[str, Any]]

    def _values(self, name: str) -> Sequence[Any]:
        factor = self.factors[name]
        return factor.values if isinstance(factor, Size) else [*factor.common, *factor.rare]

    @property
    def _sizes(self) -> list[str]:
        return [name for name, factor in self.factors.items() if isinstance(factor, Size)]

    def points(self, full: bool) -> Iterator[dict[str, Any]]:
        values, sizes = {name: self._values(name) for name in self.factors}, self._sizes
        factors = tuple(
            factor if isinstance(factor, Size) else Options(len(values[name]), len(factor.common))
            for name, factor in self.factors.items()
        )
        usual = list(self._usual_points(False))
        given = tuple(filter(None, map(self._numbered, usual)))
        for point in covering(factors, self.most, full, given):
            yield {n: x if n in sizes else values[n][x] for n, x in zip(values, point, strict=True)}
        yield from self._usual_points(True) if full else usual

    def _numbered(self, point: Mapping[str, Any]) -> Point | None:
        """As a covering names it, if it has only common choices and overrides nothing."""
        if point.keys() != self.factors.keys():
            return None
        try:
            return tuple(
                point[name] if isinstance(factor, Size) else factor.common.index(point[name])
                for name, factor in self.factors.items()
            )
        except ValueError:
            return None

    def _usual_points(self, full: bool) -> Iterator[dict[str, Any]]:
        """Those at the settings and sizes that backends write paths for."""
        first, sizes = {name: self._values(name)[0] for name in self.factors}, self._sizes
        lengths = tuple(factor for factor in self.factors.values() if isinstance(factor, Size))
        for seed, choices in enumerate(self.usual):
            for point in size_covering(lengths, self.most, full, seed):
                yield first | dict(zip(sizes, point, strict=True)) | dict(choices)
        for seed, parts in enumerate(combined(*self.crossed) if self.crossed else ()):
            crossing = {name: x for name, x in parts.items() if name in first}
            sized = not crossing.keys().isdisjoint(sizes)
            for point in moderate_sizes(lengths, self.most, seed)[: 2 - sized]:
                yield first | dict(zip(sizes, point, strict=True)) | crossing
        for layer in self.networks:
            real = first | dict(layer)
            yield (cropped := self._cropped(real))
            if full and cropped != real:
                yield real
        tails = ragged_sizes(lengths, self.most) if len(sizes) > 1 else []
        tails += lopsided_sizes(lengths, self.most) if self.usual or self.tailed else []
        for choices, point in itertools.product([*(self.usual or [{}]), *self.tailed], tails):
            yield first | dict(zip(sizes, point, strict=True)) | dict(choices)
        yield from (first | dict(point) for point in self.listed)

    def _cropped(self, point: Mapping[str, Any]) -> dict[str, Any]:
        """With the first size cut down, which is to be the one that matters least."""
        first, *others = (point[name] for name in self._sizes)
        return {**point, self._sizes[0]: min(first, max(2, self.most // math.prod(others)))}

    def examples(self, make: Maker, kind: type[Kernel]) -> Iterator[Example]:
        return (self.build(make, kind, **settled(point)) for point in self.points(make.full))

    def drawn(self, make: Maker, kind: type[Kernel]) -> Example:
        """At a random point, where half of the sizes are of any length within their limits."""
        point, room = {}, self.most // math.prod(self._values(n)[0] for n in self._sizes)
        for name in map(str, make.random.permutation(list(self.factors))):
            values = self._values(name)
            if name in self._sizes:
                values = [n for n in values if n <= room * values[0]]
            point[name] = values[int(make.random.integers(len(values)))]
            if name in self._sizes:
                if make.random.random() < 0.5:
                    point[name] = int(make.random.integers(values[0], point[name] + 1))
                room = room * values[0] // point[name]
        return self.build(make, kind, **settled(point))


SPACES: dict[str, Space] = {}


def _factor(described: Described, kind: type[Kernel]) -> Size | Choice:
    if callable(described):
        return _factor(described(kind), kind)
    return described if isinstance(described, Size | Choice) else Choice(described)


def space(
    *kinds: type[Kernel],
    most: int = 257**2,
    usual: Sequence[Mapping[str, Any]] = (),
    tailed: Sequence[Mapping[str, Any]] = (),
    crossed: Crossed = (),
    networks: Sequence[Mapping[str, Any]] = (),
    listed: Sequence[Mapping[str, Any]] = (),
    **factors: Described,
) -> Callable[[_Build], _Build]:
    """Decorate a function that builds a call, to make it the space of each of these kernels."""

    def add(build: _Build) -> _Build:
        for kind in kinds:
            resolved = {name: _factor(each, kind) for name, each in factors.items()}
            SPACES[kind.name] = Space(
                build, resolved, most, usual, tailed, crossed, networks, listed
            )
        return build

    return add


def numeric_dtypes(kind: Any) -> Choice:
    """The factor for a kernel that declares what it `accepts`. The first is the common one."""
    first, *others = (d for d in ("float32", "int32", "bool") if d in kind.accepts)
    return Choice([first], others)


#: For kernels that only move elements.
STORED: Sequence[DType] = ("float32", "int32", "bool")
RANKS = (2, 1, 3, 4, 6, 5)


def factored(n: int) -> tuple[int, int]:
    """Two lengths with this product. The first is small."""
    factor = next((prime for prime in (2, 3, 5) if n % prime == 0), 1)
    return factor, n // factor


def of_rank(rank: int, planes: int, rows: int, columns: int) -> Shape:
    """A shape that ends in these lengths. Those that the rank lacks fold into the first axis."""
    if rank <= 2:
        return ((planes * rows * columns,), (planes * rows, columns))[rank - 1]
    outer = [planes]
    for _ in range(rank - 3):
        outer[-1:] = factored(outer[-1])
    return (*outer, rows, columns)
