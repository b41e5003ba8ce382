"""Cuts a user's GLSL, in whatever style it is written, into its top-level statements."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_TOKEN = re.compile(
    r"(?P<gap>\s|\\\n|//.*|/\*(?s:.*?)\*/)"
    r"|(?P<word>\.?\d[\w.]*|\w+|(?!/\*)[-+*/%<>=!&|^~?:;,.#()\[\]{}])|.",
    re.ASCII,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Token(NamedTuple):
    text: str
    #: Counted from 0.
    line: int
    #: What parts it from the one before: nothing, a space or a line break.
    gap: str
    #: Whether its line is the preprocessor's.
    in_directive: bool


class Mistake(Exception):
    def __init__(self, line: int, problem: str) -> None:
        self.line, self.problem = line, problem


def _tokens(source: str) -> Iterator[Token]:
    line, gap, in_directive = 0, "\n", False
    for match in _TOKEN.finditer(source):
        if match["gap"]:
            breaks = match[0] == "\n" or (match[0].startswith("/*") and "\n" in match[0])
            gap = "\n" if breaks or gap == "\n" else " "
            line += match[0].count("\n")
        elif match["word"]:
            in_directive = match[0] == "#" if gap == "\n" else in_directive
            yield Token(match[0], line, gap, in_directive)
            gap = ""
        elif match[0] == "/":
            raise Mistake(line, "this comment never ends")
        else:
            raise Mistake(line, f"GLSL has no character {match[0]!r}")


def statements(source: str) -> list[list[Token]]:
    """Each directive, function, struct and declaration that stands outside of all others."""
    found: list[list[Token]] = []
    opened: list[Token] = []
    unfinished = False
    for token in _tokens(source):
        if not unfinished and not (token.in_directive and token.gap != "\n"):
            found.append([])
        (statement := found[-1]).append(token)
        if token.in_directive:
            continue
        if token.text == "{" and not opened and any(x.text == "=" for x in statement):
            raise Mistake(statement[0].line, "this needs a ; at its end, and can hold no {")
        _match_bracket(token, opened)
        last = (";",) if statement[0].text == "struct" else (";", "}")
        unfinished = bool(opened) or token.text not in last
    if opened:
        raise Mistake(opened[-1].line, f"this {opened[-1].text} is never closed")
    if unfinished:
        raise Mistake(found[-1][0].line, "this needs a ; or a body at its end")
    return [statement for statement in found if statement[0].text != ";"]


def _match_bracket(token: Token, opened: list[Token]) -> None:
    if token.text in _CLOSERS:
        opened.append(token)
    elif token.text in _CLOSERS.values():
        if not opened:
            raise Mistake(token.line, f"this {token.text} closes nothing")
        if _CLOSERS[(start := opened.pop()).text] != token.text:
            if start.text == "{":
                raise Mistake(token.line, f"this {token.text} closes nothing")
            raise Mistake(start.line, f"this {start.text} is never closed")


def outermost(statement: Sequence[Token]) -> list[str]:
    """Its words, without what is within brackets."""
    words, depth = [], 0
    for token in statement:
        depth -= token.text in _CLOSERS.values()
        if not depth:
            words.append(token.text)
        depth += token.text in _CLOSERS
    return words
