"""The Python state that a trace was made in, which each replay checks."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from operator import call, is_
from typing import Any

from texelflow._runtime.tensor import Tensor
from texelflow._transforms.nests import Nest
from texelflow._transforms.reach import MISSING, Address, Place, changes
from texelflow._transforms.reads import Item
from texelflow._transforms.signature import value_key


def _same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    keys = value_key(a), value_key(b)
    # Hashes first, since the `==` of a dataclass would compare its tensors elementwise.
    return hash(keys[0]) == hash(keys[1]) and keys[0] == keys[1]


def _is_stand_in(value: Any) -> bool:
    return isinstance(value, Tensor) and value._traced is not None


class _Column:
    """Places that are read in one sweep, without any Python call while nothing has changed."""

    def __init__(self, places: list[Place]) -> None:
        self.names = [place.name for place in places]
        self.readers = [place.read for place in places]
        self.values = [place.value for place in places]

    def first_changed(self) -> str | None:
        for i, read in enumerate(self.readers):
            try:
                now = read()
            except (LookupError, ValueError):
                now = MISSING
            if now is not self.values[i]:
                if not _same(now, self.values[i]):
                    return self.names[i]
                self.values[i] = now
        return None


class Guards:
    """Tells whether places still hold what they did."""

    def __init__(self, places: Mapping[Address, Place]) -> None:
        summaries = [place for (_, step), place in places.items() if step is None]
        held = [place for (_, step), place in places.items() if step is not None]
        self._summaries = _Column(summaries)
        self._counted = _Column([place for place in held if place.is_counted])
        self._others = _Column([place for place in held if not place.is_counted])
        self._checked_at = -1

    def first_changed(self) -> str | None:
        """The name of a place that has changed, if any has."""
        count, summaries = changes(), self._summaries
        if (now := list(map(call, summaries.readers))) != summaries.values:
            pairs = zip(summaries.names, now, summaries.values, strict=True)
            return next(f"a {name}" for name, new, old in pairs if new != old)
        for column in (self._others, self._counted)[: 1 + (count != self._checked_at)]:
            try:
                if all(map(is_, map(call, column.readers), column.values)):
                    continue
            except (LookupError, ValueError):
                pass
            if name := column.first_changed():
                return name
        self._checked_at = count
        return None


def depended_on(
    before: Mapping[Address, Place], after: Mapping[Address, Place]
) -> dict[Address, Place]:
    """What a trace needs, given the places before and after the function ran.

    What the function changed itself is as a rule a log, a cache or a count of its calls, and is
    left out, but for what it added to a cache. Where it also read the old value, the trace never
    serves again, since a replay would not make that change.
    """
    resized = {
        holder
        for (holder, step), place in after.items()
        if step is None and (holder, step) in before and before[holder, step].value != place.value
    }
    kept = {}
    for address, place in after.items():
        (holder, step), old = address, before.get(address)
        if place.uses == {"write"}:
            continue
        if holder in resized and (step is None or _is_position(step)):
            if step is None and old and ("read" in old.uses or _has_shrunk(old, place)):
                kept[address] = replace(old, value=object())
        elif old is None or step is None or _same(old.value, place.value):
            is_new_count = old is None and holder in resized and type(place.value) is int
            if not (is_new_count or _is_stand_in(place.value)):
                kept[address] = place
        elif _was_read(old):
            kept[address] = replace(old, value=object())
        elif old.value is MISSING and "look" in old.uses and not _is_stand_in(place.value):
            kept[address] = place
    return kept


def _has_shrunk(before: Place, after: Place) -> bool:
    """As by `pop`, which gives the function what it removes."""
    old, new = (x.value if type(x.value) is int else len(x.value) for x in (before, after))
    return new < old


def _is_position(step: object) -> bool:
    return isinstance(step, Item) and type(step.key) is int


def _was_read(place: Place) -> bool:
    is_count = type(place.value) in (int, float)
    needed = {"read"} if is_count else {"read", "update"}
    return bool(needed & place.uses) and not _is_stand_in(place.value)


def holding_stand_ins(places: Mapping[Address, Place], trace: object) -> Iterator[Place]:
    """The places where a trace has left its tensors, which have no values."""
    for place in places.values():
        values = [place.value]
        if "write" in place.uses or isinstance(place.value, tuple):  # Else its items are places.
            (nest := Nest()).add(place.value)
            values = nest.leaves
        if any(_is_stand_in(x) and x._traced[0] is trace for x in values):
            yield place


def is_overwritten(place: Place) -> bool:
    """Whether the function assigns to it without reading what it held."""
    return "write" in place.uses and place.uses.isdisjoint(("read", "update"))


def reaches_any(places: Mapping[Address, Place], objects: Iterable[Any]) -> bool:
    """Whether a place holds one of these very objects, alone or among the keys of a collection."""
    wanted = set(map(id, objects))
    return any(
        not wanted.isdisjoint(map(id, x if isinstance(x, dict | set | frozenset | tuple) else [x]))
        for x in (place.value for place in places.values())
    )


def shared_place(
    before: Mapping[Address, Place],
    after: Mapping[Address, Place],
    containers: Iterable[Any],
    edited: Collection[int],
) -> str | None:
    """A place within an argument that was changed, through either its copy or the original."""
    holders = set(map(id, containers))
    for (holder, step), old in before.items():
        if holder in holders and step is not None:
            is_stale = holder in edited and "read" in old.uses
            if is_stale or not _same(old.value, after.get((holder, step), old).value):
                return old.name
    return None
