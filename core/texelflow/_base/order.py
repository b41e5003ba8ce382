"""The order in which work runs, and when each of its values is last needed."""

from collections.abc import Callable, Container, Hashable, Iterable
from typing import TypeVar

_Item = TypeVar("_Item", bound=Hashable)


class CycleError(ValueError):
    """Something needs itself."""


def in_order(roots: Iterable[_Item], needs: Callable[[_Item], Iterable[_Item]]) -> list[_Item]:
    """The roots and all they need, each just after its needs, so that values are short-lived."""
    done: dict[_Item, None] = {}
    for root in roots:
        path = {} if root in done else {root: iter(needs(root))}
        stack = list(path)
        while stack:
            for need in path[stack[-1]]:
                if need in path:
                    cycle = stack[stack.index(need) :]
                    listed = ", ".join(map(repr, cycle[:8])) + (", ..." if len(cycle) > 8 else "")
                    raise CycleError(f"a cycle through {listed}")
                if need not in done:
                    path[need] = iter(needs(need))
                    stack.append(need)
                    break
            else:
                del path[stack[-1]]
                done[stack.pop()] = None
    return list(done)


def last_uses(steps: Iterable[Iterable[_Item]], kept: Container[_Item] = ()) -> list[list[_Item]]:
    """Given the values that each step touches: those that nothing needs once it has run."""
    last: dict[_Item, list[_Item]] = {}
    finished: list[list[_Item]] = []
    for touched in steps:
        finished.append([])
        last.update(dict.fromkeys(touched, finished[-1]))
    for value, dying in last.items():
        if value not in kept:
            dying.append(value)
    return finished
