"""Finds in a function's bytecode the chains of names that it mentions, such as `self.sizes[0]`.

An instruction that is not known here ends a chain. That is safe, since all of what a chain ends
at counts as read.
"""

import dis
import functools
import itertools
from collections.abc import Iterator
from types import CodeType
from typing import Any, Literal, NamedTuple


class Item(NamedTuple):
    """The step `[key]`. A plain string is the step to an attribute."""

    key: Any


#: An update, as in `calls += 1`, reads only to write. A look is not known to need the value from
#: before the call, as where it follows a write.
Use = Literal["read", "update", "look", "write"]
Steps = tuple[str | Item, ...]


class Chain(NamedTuple):
    #: Where the first step is looked up. "any" is for an attribute of a local or computed value.
    scope: Literal["global", "closure", "any"]
    steps: Steps
    use: Use


_ATTRIBUTE = frozenset(["LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "STORE_ATTR"])
_CONSTANT = frozenset(["LOAD_CONST", "LOAD_SMALL_INT"])
_BY_NAME = frozenset(["getattr", "hasattr", "setattr"])
_REFLECTIVE = frozenset(["vars", "__dict__", "attrgetter", "asdict", "astuple", *_BY_NAME])
#: Stands for every attribute, where code looks them up by names that it computes.
EVERY = "*"
#: The last step of `len(chain)`.
LENGTH = "len()"


@functools.lru_cache(maxsize=4096)
def chains_of(code: CodeType, closure: frozenset[str]) -> frozenset[Chain]:
    """Those of `code` and of the functions within it. `closure` names the cells from outside."""
    closure = closure.intersection(code.co_freevars)
    mentions = list(_mentions(code, closure))
    stores = {(chain.steps[-1], line) for chain, line in mentions if chain.use == "write"}
    chains: set[Chain] = set()
    first_uses: dict[tuple[str, Steps], Use] = {}
    for (scope, steps, use), line in mentions:
        use = "update" if use == "read" and (steps[-1], line) in stores else use
        is_overwritten = first_uses.setdefault((scope, steps), use) == "write"
        chains.add(Chain(scope, steps, "look" if is_overwritten and use != "write" else use))
        if _REFLECTIVE.intersection(steps):
            chains.add(Chain("any", (EVERY,), "look"))
    inner = (chains_of(x, closure) for x in code.co_consts if isinstance(x, CodeType))
    return frozenset(chains.union(*inner))


def _mentions(code: CodeType, closure: frozenset[str]) -> Iterator[tuple[Chain, object]]:
    instructions = list(dis.get_instructions(code))
    scope: Literal["global", "closure", "any"] = "any"
    steps: Steps = ()
    line, at, start = None, 0, 0
    while at < len(instructions):
        op, following = instructions[at], instructions[at + 1 : at + 5]
        step, length = _step(op, following)
        if steps and (step is None or op.is_jump_target):
            counts = _is_length(instructions, start - (scope == "any"), at)
            yield Chain(scope, (*steps, LENGTH) if counts else steps, "read"), line
            steps = ()
        line, start = op.positions and op.positions.lineno, start if steps else at
        if op.opname == "MATCH_CLASS":
            yield Chain("any", (EVERY,), "look"), None
        if step is not None and (steps or isinstance(step, str)):
            scope, steps = scope if steps else "any", (*steps, step)
        elif op.opname == "LOAD_GLOBAL" and op.argval in _BY_NAME:
            name = _literal_name(instructions[at + 1 : at + 8])
            yield Chain("any", (name,), "write" if op.argval == "setattr" else "read"), None
        elif op.opname in ("LOAD_GLOBAL", "STORE_GLOBAL"):
            scope, steps = "global", (op.argval,)
        elif op.opname in ("LOAD_DEREF", "STORE_DEREF") and op.argval in closure:
            scope, steps = "closure", (op.argval,)
        at += length
        if steps and instructions[at - 1].opname.startswith("STORE"):
            yield Chain(scope, steps, "write"), line
            steps = ()


def _step(op: dis.Instruction, following: list[dis.Instruction]) -> tuple[str | Item | None, int]:
    """The step that starts at this instruction, if any, and how many instructions it takes."""
    if op.opname in _ATTRIBUTE:
        return op.argval, 1
    if op.opname in _CONSTANT and type(op.argval) in (int, str) and following:
        then = following[0]
        if (then.opname.endswith("_SUBSCR") or then.argrepr == "[]") and not then.is_jump_target:
            return Item(op.argval), 2
    return None, 1


def _is_length(instructions: list[dis.Instruction], start: int, end: int) -> bool:
    """Whether the name and steps between these two instructions are the argument of `len`."""
    before, first, after = instructions[start - 1], instructions[start], instructions[end]
    return (
        (before.opname, before.argval) == ("LOAD_GLOBAL", "len")
        and first.opname.startswith("LOAD")
        and after.opname in ("PRECALL", "CALL")
        and after.arg == 1
    )


@functools.lru_cache(maxsize=4096)
def uses_only_attributes(code: CodeType, name: str) -> bool:
    """Whether a local is never called, indexed, passed on or the like, also by inner functions."""
    instructions = [op for op in dis.get_instructions(code) if op.opname != "COPY"]  # Of `+=`.
    for op, then in itertools.pairwise(instructions):
        if "LOAD_FAST" in op.opname or (op.opname.startswith("LOAD") and "DEREF" in op.opname):
            names = op.argval if isinstance(op.argval, tuple) else (op.argval,)
            if name in (names[:-1] if then.opname in _ATTRIBUTE else names):
                return False
    inner = (x for x in code.co_consts if isinstance(x, CodeType) and name in x.co_freevars)
    return all(uses_only_attributes(x, name) for x in inner)


def _literal_name(arguments: list[dis.Instruction]) -> str:
    """The name in `getattr(a.b, "name")`, where it is spelt out."""
    for op, then in itertools.pairwise(arguments[1:]):
        if op.opname not in _ATTRIBUTE:
            ends = then.opname in ("PRECALL", "CALL", *_CONSTANT)
            return op.argval if op.opname == "LOAD_CONST" and ends else EVERY
    return EVERY
