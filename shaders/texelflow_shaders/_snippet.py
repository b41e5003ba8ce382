"""A user's GLSL as parts for the linker, and a driver's errors in terms of that GLSL.

Each name that a snippet defines or is given gets an ending that nothing else has. Each of its lines
carries a mark through the linker, from which a shader's Notes are made.
"""

import hashlib
import itertools
import re
from collections.abc import Collection, Sequence

from texelflow_shaders._linker import Part, defines, holds_loop, link, scalar_forms
from texelflow_shaders._tokens import Mistake, Token, outermost, statements

#: For the lines of a shader that stand for a user's: the number, from 0, and the user's line.
Notes = tuple[tuple[int, str], ...]

_MARK = re.compile(r" //(\w+)\.(\d+)$")
# js/runtime.js removes it from a log too.
_ENDING = re.compile(r"X[fv][0-9a-f]{8}\b")
# Mesa writes 0:12(5):, NVIDIA 0(12) :, and others ERROR: 0:12:.
_LOCATED = re.compile(r"(?:ERROR: )?0[:(](\d+)\)?(?:\(\d+\))? ?: *(?:error: )?(.*)")
_TYPE = re.compile(r"float|u?int|bool|[iub]?vec[234]|mat[234x]+")
_INTERFACE = {"uniform", "in", "out", "layout", "precision", "buffer", "shared", "varying"}


class Snippet:
    """Raises ValueError for what is wrong whatever the driver."""

    def __init__(
        self,
        source: str,
        label: str,
        file: tuple[str, int] | None = None,
        functions: Collection[str] = (),
        variables: Collection[str] = (),
    ) -> None:
        """`file` has the name and line where it starts. The caller defines the given names."""
        self._lines, self._label, self._file = source.split("\n"), label, file
        self._digest = hashlib.sha256(repr((source, label, file)).encode()).hexdigest()[:8]
        #: Those that are told apart by whether they are called, so that they can share a name.
        self._functions, self._variables = set(functions), set(variables)
        #: Macros and structs, and capitals in general, which a macro of ours might replace.
        self._everywhere: set[str] = set()
        self.parts: dict[str, Part] = {}
        try:
            self._statements = statements(source)
            names = list(map(self._defined_by, self._statements))
        except Mistake as mistake:
            raise self.error(mistake.line, mistake.problem) from None
        self.tokens = list(itertools.chain(*self._statements))
        self._isolate_capitals()
        bodies: dict[str, list[Token]] = {}
        for statement, defined in zip(self._statements, names, strict=True):
            self._add(statement, defined, {*functions} if _is_function(statement) else {*variables})
            if _is_function(statement):  # A prototype only holds a function's place.
                known = bodies.get(defined[0], statement)
                bodies[defined[0]] = statement if statement[-1].text == "}" else known
        if not (whole := [item for item in bodies.items() if item[1][-1].text == "}"]):
            raise ValueError(f"{label} defines no function")
        name, body = whole[-1]
        #: The last function: its name in a shader, and its tokens up to the body.
        self.function = self.as_function(name)
        self.header = list(itertools.takewhile(lambda token: token.text != "{", body))
        self.has_loop = holds_loop(" ".join(token.text for token in self.tokens))

    def as_function(self, name: str) -> str:
        return f"{name}Xf{self._digest}"

    def as_variable(self, name: str) -> str:
        return f"{name}Xv{self._digest}"

    def uses(self, name: str) -> bool:
        """Whether it holds a name that `as_function` or `as_variable` gave."""
        return any(name in part.needs for part in self.parts.values())

    def mutable_globals(self) -> list[Token]:
        """The first token of each. A struct's definition may end in a variable."""
        return [
            x[0]
            for x in self._statements
            if not (_is_function(x) or x[0].text in ("#", "const") or x[-2].text == "}")
        ]

    def note(self, line: int) -> str:
        number = line + bool(self._lines[0].strip())  # The line of the opening quotes is left out.
        place = f" ({self._file[0]}:{self._file[1] + line})" if self._file else ""
        return f"{self._label}, line {number}{place}: {self._lines[line].strip()}"

    def error(self, line: int, problem: str) -> ValueError:
        return ValueError(f"{self.note(line)}\n    {problem}")

    def _defined_by(self, statement: Sequence[Token]) -> list[str]:
        """Take in the names that it defines, and return them."""
        first, words = statement[0], outermost(statement)
        if first.text in _INTERFACE or (first.text == "#" and words[1:2] != ["define"]):
            raise Mistake(
                first.line,
                "only functions, constants, structs and #define can stand here; the kernel's "
                "inputs and attributes are declared for you",
            )
        if first.text in ("#", "struct"):
            names, kind = words[1 + (first.text == "#") :][:1], self._everywhere
        elif _is_function(statement):
            names, kind = words[: words.index("(")][1:][-1:], self._functions
        else:
            words = [word for word in words if word not in ("[", "]")]
            first_name = next(x for x, y in itertools.pairwise(["", *words, ";"]) if y in "=,;")
            names = [first_name, *(y for x, y in itertools.pairwise(words) if x == ",")]
            kind = self._variables
        if not names or not all(map(str.isidentifier, names)):
            raise Mistake(first.line, "this is no function, constant, struct or #define")
        kind.update(names)
        return names

    def _isolate_capitals(self) -> None:
        for before, token in itertools.pairwise(self.tokens):
            word = token.text
            capitals = word[0].isupper() and not word.startswith("GL_")
            if (before.in_directive and before.text == "define") or (
                capitals and (not defines(word) or _TYPE.fullmatch(before.text))
            ):
                self._everywhere.add(word)

    def _renamed(self, statement: Sequence[Token]) -> tuple[list[str], list[str]]:
        """Its words as a shader has them, and the names that they refer to."""
        words = ["", *(token.text for token in statement), ""]
        # `#define F f` calls f wherever F is called.
        alias = statement[0].in_directive and len(statement) == 4
        renamed, needs = [], []
        for before, word, after in zip(words, words[1:], words[2:], strict=False):
            field = before == "." or (words[1] == "struct" and after in (";", ",", "["))
            called = not field and (after == "(" or (alias and not after))
            if called and word in self._functions:
                new = self.as_function(word)
            elif word in self._everywhere or (
                word in self._variables and not field and after != "("
            ):
                new = self.as_variable(word)
            else:
                new = word
            renamed.append(new)
            if new != word or called or word.isupper() or word.startswith("op_"):
                needs.append(new)
            if new.startswith("op_") and defines(new):
                needs.append(scalar := f"scalar {new}")
                self.parts[scalar] = Part(scalar_forms(new), (new,))
        return renamed, needs

    def _add(self, statement: Sequence[Token], names: Sequence[str], given: set[str]) -> None:
        if taken := given.intersection(names):
            problem = f"{taken.pop()} already names one of the kernel's inputs or attributes"
            raise self.error(statement[0].line, problem)
        if _is_function(statement) and statement[-1].text == ";":
            return  # The linker needs no prototype.
        words, needs = self._renamed(statement)
        text, line = words[0], statement[0].line
        for token, word in zip(statement[1:], words[1:], strict=True):
            if token.gap == "\n":
                text, line = f"{text} //{self._digest}.{line}", token.line
            text += token.gap + word
        key, *others = map(self.as_function if _is_function(statement) else self.as_variable, names)
        earlier = self.parts.get(key, Part("", ()))  # Overloads stay together.
        text = f"{earlier.text}{text} //{self._digest}.{line}\n"
        self.parts[key] = Part(text, (*earlier.needs, *needs))
        self.parts.update(dict.fromkeys(others, Part("", (key,))))


def _is_function(statement: Sequence[Token]) -> bool:
    words = outermost(statement)
    return words[0] not in ("#", "struct") and "(" in words and "=" not in words


def link_snippets(head: str, source: str, snippets: Sequence[Snippet]) -> tuple[str, Notes]:
    """`head` and the linked `main` of a source that calls these snippets."""
    if not snippets:
        return head + link(source), ()
    parts = {name: part for snippet in snippets for name, part in snippet.parts.items()}
    by_digest = {snippet._digest: snippet for snippet in snippets}
    lines, notes = (head + link(source, parts=parts)).split("\n"), []
    for number, line in enumerate(lines):
        if mark := _MARK.search(line):
            lines[number] = line[: mark.start()]
            notes.append((number, by_digest[mark[1]].note(int(mark[2]))))
        elif called := next((x for x in snippets if x.function in line), None):
            notes.append((number, called.note(called.header[0].line)))
    return "\n".join(lines), tuple(notes)


def in_users_terms(log: str, notes: Notes) -> str:
    """The errors in a user's lines, from which any others follow, or else the driver's whole log.

    A driver counts lines from 1, and has the #version line too.
    """
    by_line, found = dict(notes), dict[str, str]()
    for match in filter(None, map(_LOCATED.match, log.splitlines())):
        if note := by_line.get(int(match[1]) - 2):
            found[note] = f"{found.get(note, '')}\n    {match[2]}"
    return _ENDING.sub("", "\n".join(note + errors for note, errors in found.items()) or log)
