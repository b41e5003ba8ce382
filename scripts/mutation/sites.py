"""The places in the shaders and the numpy backend at which one small edit makes a mutant."""

import ast
import contextlib
import copy
import random
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

SHADERS, NUMPY = "texelflow_shaders", "texelflow_cpu"

_OPPOSITES = [
    ("min", "max"),
    ("minimum", "maximum"),
    ("fmin", "fmax"),
    ("argmin", "argmax"),
    ("op_minimum", "op_maximum"),
    ("lessThan", "lessThanEqual"),
    ("greaterThan", "greaterThanEqual"),
    ("<", "<="),
    (">", ">="),
]
_BOUNDS = dict(_OPPOSITES) | {b: a for a, b in _OPPOSITES}
_SIGNS = {"+": "-", "-": "+", "+=": "-=", "-=": "+="}
_OPERATORS = {ast.Lt: ast.LtE, ast.Gt: ast.GtE, ast.Add: ast.Sub}
_OPERATORS |= {b: a for a, b in _OPERATORS.items()}
_GLSL_TOKEN = re.compile(
    r"//.*|#(?:if|else|endif).*|0x\w+|\d+\.?\d*(?:e[-+]?\d+)?u?|(?:\$\{\w+\}|[$\w])+"
    r"|<<=?|>>=?|\+\+|--|[-+*<>=!]=|\S"
)


class Site(NamedTuple):
    #: Begins with the package's name.
    file: str
    kind: str
    start: int
    end: int
    replacements: tuple[str, ...]
    #: The lines of which one must run for the edit to matter. Empty where the import runs it.
    lines: range


class Mutant(NamedTuple):
    site: Site
    replacement: str

    @property
    def id(self) -> str:
        site = self.site
        return f"{site.file}@{site.start}-{site.end}.{site.replacements.index(self.replacement)}"

    def applied(self, source: str) -> str:
        return source[: self.site.start] + self.replacement + source[self.site.end :]

    def diff(self, source: str) -> str:
        first, rest = source.rfind("\n", 0, self.site.start) + 1, source[self.site.end :]
        after = len(rest) - rest.index("\n")
        old, new = (" ".join(x[first:-after].split()) for x in (source, self.applied(source)))
        return f"{self.site.file}:{_line(source, first)}\n  - {old}\n  + {new}"


def _line(source: str, offset: int) -> int:
    return source.count("\n", 0, offset) + 1


def _neighbours(number: float) -> list[float]:
    """Only of whole numbers: any case at all would notice a coefficient that is off by one."""
    whole = isinstance(number, int) or (number.is_integer() and number < 2**24)
    return [number + 1, number - 1] if whole else []


def _glsl_neighbours(text: str) -> list[str]:
    digits, suffix = text.removesuffix("u"), "u" * text.endswith("u")
    number = int(digits, 0) if digits.isdigit() or "x" in digits else float(digits)
    show = hex if "x" in digits else str
    return [f"({n})" if n < 0 else show(n) + suffix for n in _neighbours(number)]


def _ends(words: list[str], first: int, step: int, stops: set[str]) -> Iterator[int]:
    """The positions of stops outside brackets, and lastly of the bracket that encloses `first`."""
    depth = 0
    for i in range(first, len(words) if step > 0 else -1, step):
        depth += step * ((words[i] in "([{") - (words[i] in ")]}"))
        if depth < 0 or (depth == 0 and words[i] in stops):
            yield i
        if depth < 0:
            return


def glsl_sites(file: str, source: str) -> Iterator[Site]:
    tokens = [m for m in _GLSL_TOKEN.finditer(source) if not re.match("//|#.", m[0])]
    words = [m[0] for m in tokens]

    def site(kind: str, first: int, last: int, *replacements: str) -> Site:
        start, end = tokens[first].start(), tokens[last].end()
        line = _line(source, start)
        return Site(file, kind, start, end, replacements, range(line, line + 1))

    for i, word in enumerate(words):
        if words[i - 1] in ("vec4", "ivec4", "T"):  # A name that is being declared.
            continue
        follows_value = re.search(r"[\w)\]]$", words[i - 1]) and words[i - 1] != "return"
        if word in _BOUNDS:
            yield site("bound", i, i, _BOUNDS[word])
        elif word in _SIGNS:
            yield site("sign", i, i, _SIGNS[word] if follows_value else "")
        elif word[0].isdigit() and (numbers := _glsl_neighbours(word)):
            yield site("literal", i, i, *numbers)
        elif word in ("select", "keep_nan"):
            ends = list(_ends(words, i + 2, 1, {","}))
            branches = [
                source[tokens[ends[n]].end() : tokens[ends[n + 1]].start()].strip()
                for n in range(len(ends) - 1)
            ]
            yield site("selection", i, ends[-1], *(f"({branch})" for branch in branches))
        elif word == "?":
            stops = {",", ";", "?", ":", "=", "+=", "-=", "*=", "return"}
            before = next(_ends(words, i - 1, -1, stops))
            yield site("selection", before + 1, i - 1, "true", "false")


def _changed(node: ast.AST, **fields: object) -> ast.AST:
    twin = copy.copy(node)
    vars(twin).update(fields)
    return twin


def _python_edits(node: ast.AST) -> Iterator[tuple[str, list[ast.AST]]]:
    match node:
        case ast.Compare(ops=[op]) if type(op) in _OPERATORS:
            yield "bound", [_changed(node, ops=[_OPERATORS[type(op)]()])]
        case ast.Name(id=name) if name in _BOUNDS:
            yield "bound", [_changed(node, id=_BOUNDS[name])]
        case ast.Attribute(attr=name) if name in _BOUNDS:
            yield "bound", [_changed(node, attr=_BOUNDS[name])]
        case ast.BinOp(op=op) | ast.AugAssign(op=op) if type(op) in _OPERATORS:
            yield "sign", [_changed(node, op=_OPERATORS[type(op)]())]
        case ast.UnaryOp(op=ast.USub()):
            yield "sign", [node.operand]
        case ast.Constant(value=number) if type(number) in (int, float) and _neighbours(number):
            yield "literal", [ast.Constant(n) for n in _neighbours(number)]
        case ast.IfExp():
            yield "selection", [node.body, node.orelse]
        case ast.Call(args=[_, yes, no]) if ast.unparse(node.func) in ("np.where", "select"):
            yield "selection", [yes, no]


def python_sites(file: str, source: str) -> Iterator[Site]:
    texts = source.splitlines(keepends=True)

    def offset(line: int, column: int) -> int:
        return sum(map(len, texts[: line - 1])) + len(texts[line - 1].encode()[:column].decode())

    def visit(node: ast.AST, lines: range, called: bool) -> Iterator[Site]:
        if isinstance(node, ast.Lambda) or (called and isinstance(node, ast.stmt)):
            lines = range(node.lineno, node.end_lineno + 1)
        for kind, edits in _python_edits(node):
            form = "{}" if isinstance(node, ast.stmt) else "({})"
            start = offset(node.lineno, node.col_offset)
            end = offset(node.end_lineno, node.end_col_offset)
            replacements = tuple(form.format(ast.unparse(edit)) for edit in edits)
            yield Site(file, kind, start, end, replacements, lines)
        if not isinstance(node, ast.JoinedStr):  # Python 3.11 misplaces what is in an f-string.
            for child in ast.iter_child_nodes(node):
                yield from visit(child, lines, called or isinstance(node, ast.FunctionDef))

    return visit(ast.parse(source), range(0), False)


def folder_of(package: str) -> Path:
    return Path(find_spec(package).origin).parent


def read_sources() -> dict[str, str]:
    return {
        path.relative_to(folder_of(package).parent).as_posix(): path.read_text("utf-8")
        for package, pattern in ((SHADERS, "*.glsl"), (NUMPY, "*.py"))
        for path in sorted(folder_of(package).rglob(pattern))
    }


def sites_in(sources: Mapping[str, str]) -> list[Site]:
    return [
        site
        for file, source in sources.items()
        for site in (glsl_sites if file.endswith(".glsl") else python_sites)(file, source)
    ]


def shuffled_mutants(sites: list[Site], seed: int) -> list[Mutant]:
    """One for each site. Any number from the start are a uniform sample."""
    draw = random.Random(seed)
    return [Mutant(site, draw.choice(site.replacements)) for site in draw.sample(sites, len(sites))]


@contextlib.contextmanager
def edited(package: str, sources: Mapping[str, str]) -> Iterator[None]:
    """Make the first import of the package find a copy of it that has these files."""
    if package in sys.modules:
        raise RuntimeError(f"{package} is imported already, so a copy would not be used")
    with tempfile.TemporaryDirectory() as root:
        shutil.copytree(folder_of(package), Path(root, package))
        for file, source in sources.items():
            Path(root, file).write_text(source, "utf-8")
        sys.path.insert(0, root)
        try:
            yield
        finally:
            sys.path.remove(root)
