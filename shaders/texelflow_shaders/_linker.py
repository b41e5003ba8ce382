import functools
import re
from collections.abc import Iterator, Mapping
from importlib import resources
from typing import NamedTuple

_NAME = re.compile(r"(?:#define|const \w+|\w+) (\w+)")
_WORD = re.compile(r"\w+")
_REFERENCE = re.compile(r"\b[A-Za-z_]\w*(?= *\()|\b[A-Z][A-Z0-9_]*\b")
# Up to a condition that is an expression, and not empty or a declaration.
_LOOP_START = re.compile(r"\b(?:for *\([^;]*;|while *\()(?:\s|//.*)*+(?!;|bool )")
_SCALARS = {"vec4": "float", "ivec4": "int"}


class Part(NamedTuple):
    """A definition that comes with the names of all that it needs."""

    text: str
    needs: tuple[str, ...]


@functools.cache
def template(name: str) -> str:
    return resources.files(__package__).joinpath("templates", f"{name}.glsl").read_text("utf-8")


def _statements(source: str) -> Iterator[str]:
    text = ""
    for line in re.sub(r" *//.*", "", source).splitlines():
        if line.strip():
            text += line + "\n"
            closed = text.count("{") == text.count("}") and line.endswith(("}", ";"))
            if closed or text.startswith("#"):
                yield text
                text = ""
    if text:
        raise ValueError(f"unfinished GLSL definition: {text.splitlines()[0]}")


def _definitions(source: str) -> dict[str, str]:
    """The text of each top-level definition by name. Overloads stay together."""
    found: dict[str, str] = {}
    for text in _statements(source):
        match = _NAME.match(text)
        if match is None:
            raise ValueError(f"not a GLSL function, const or #define: {text.splitlines()[0]}")
        found[match[1]] = found.get(match[1], "") + text
    return found


@functools.cache
def _library() -> Mapping[str, str]:
    library: dict[str, str] = {}
    for file in resources.files(__package__).iterdir():
        if file.name.endswith(".glsl"):
            definitions = _definitions(file.read_text("utf-8"))
            if repeated := definitions.keys() & library.keys():
                raise ValueError(f"{file.name} repeats {sorted(repeated)} from another file")
            library.update(definitions)
    return library


def defines(name: str) -> bool:
    return name in _library()


def definition(name: str) -> str:
    return _library()[name]


def holds_loop(source: str) -> bool:
    return bool(re.search(r"\b(for|while)\s*\(", source))


@functools.lru_cache(maxsize=1024)
def return_type(function: str, source: str = "") -> str:
    return (_definitions(source).get(function) or definition(function)).split()[0]


def scalar_forms(function: str) -> str:
    """Overloads of a library function on vec4 and ivec4, for one float or int in place of each."""
    forms = ""
    for returns, listed in re.findall(r"^(i?vec4) \w+\((.*?)\)", definition(function), re.M):
        vectors = [parameter.split() for parameter in listed.split(",")]
        parameters = ", ".join(f"{_SCALARS[kind]} {name}" for kind, name in vectors)
        call = f"{function}({', '.join(f'{kind}({name})' for kind, name in vectors)})"
        forms += f"{_SCALARS[returns]} {function}({parameters}) {{ return {call}.x; }}\n"
    return forms


def _with_guarded_loops(source: str) -> str:
    """Intel's drivers for macOS can get a loop's condition wrong, unless it ends in `&& true`."""
    for loop in reversed(list(_LOOP_START.finditer(source))):
        head, rest, depth = source[: loop.end()], source[loop.end() :], 0
        for end, character in enumerate(rest):
            depth += (character == "(") - (character == ")")
            if depth < 0 or character == ";":
                source = f"{head}({rest[:end]}) && true{rest[end:]}"
                break
    return source


def link(source: str, entry: str = "main", parts: Mapping[str, Part] | None = None) -> str:
    """A function of `source`, after all that it needs from `parts`, `source` or the library."""
    available: dict[str, str | Part] = {**_library(), **_definitions(source), **(parts or {})}
    ordered: list[str] = []

    def include(name: str) -> None:
        if (found := available.pop(name, None)) is not None:
            text, needs = found if isinstance(found, Part) else (found, _references(found))
            for reference in needs:
                include(reference)
            ordered.append(text)

    include(entry)
    # Macros first, since one may name a function that is defined only later.
    linked = "".join(sorted(ordered, key=lambda text: not text.startswith("#")))
    return _with_guarded_loops(linked)


@functools.lru_cache(maxsize=1024)
def _references(text: str) -> tuple[str, ...]:
    return tuple((_WORD if text.startswith("#") else _REFERENCE).findall(text))
