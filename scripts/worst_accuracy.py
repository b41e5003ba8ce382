"""Rewrites a shader so that it computes as badly as GLSL allows. See worst_accuracy.glsl."""

import functools
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from texelflow_shaders import link

DIRECTIONS = {"mixed": 0, "up": 1, "down": -1}

_LIBRARY = Path(__file__).with_suffix(".glsl").read_text("utf-8")
_OPERATORS = {"/": "divide", "%": "remainder"}
_DEGRADED = {
    *("sqrt", "inversesqrt", "exp", "exp2", "log", "log2", "pow"),
    *("round", "roundEven", "floor", "ceil", "trunc", "sign", "min", "max", "clamp"),
}
#: The other built-ins that may be inexact. `mix` is taken to select, which is exact.
_UNMODELLED = re.compile(
    r"\b(a?(sin|cos|tan)h?|radians|degrees|modf?|fract|(smooth)?step|fma|ldexp|frexp|is(nan|inf)"
    r"|(?<!\.)length|distance|dot|cross|normalize|reflect|refract|determinant|inverse) *\("
)
_TOKEN = re.compile(r"\s*(?:\.?\d(?:[eE][-+]\d|[\w.])*|\w+|\+\+|--|[*/%]=|\S)")
_OPERAND = re.compile(r"(?!(?:return|else|case)$)(?:\.?\w|[(\[])")
_WHOLE = re.compile(r"u?int|[iu]vec[234]")
_ARGUMENTS = {"divide": 2, "remainder": 2, "pow": 2, "min": 2, "max": 2, "clamp": 3}
_EXACT_FOR = {"sign": ("ivec",), **dict.fromkeys(("min", "max", "clamp"), ("ivec", "uvec"))}
_SCALARS = {"vec": "float", "ivec": "int", "uvec": "uint", "bvec": "bool"}


def _is_constant(text: str) -> bool:
    """Such expressions size arrays, and a compiler works them out in its own arithmetic."""
    return not re.search(r"(?<![\w.])[a-z_]", text)


def _pieces(tokens: Iterator[str]) -> list[str]:
    """The tokens up to a closing bracket. A bracketed group is one piece, already rewritten."""
    pieces: list[str] = []
    for token in tokens:
        if token[-1] in ")]":
            break
        if token[-1] == "[":
            token += _rewritten(_pieces(tokens)) + "]"
        elif token[-1] == "(":
            name, inside = pieces[-1].strip() if pieces else "", _pieces(tokens)
            text = _converted(name, inside) if _WHOLE.fullmatch(name) else _rewritten(inside)
            if name in _DEGRADED and not _is_constant(text):
                pieces[-1] = f" worst_{name}"
            token += text + ")"
        pieces.append(token)
    return pieces


def _converted(kind: str, pieces: list[str]) -> str:
    """The arguments of an integer type's constructor."""
    guard = "worst_for_uint" if kind[0] == "u" else "worst_for_int"
    runs = itertools.groupby(pieces, lambda piece: piece.strip() == ",")
    arguments = [_rewritten(list(run)) for is_comma, run in runs if not is_comma]
    return ",".join(x if _is_constant(x) else f"{guard}({x})" for x in arguments)


def _operand_end(pieces: list[str], i: int) -> int:
    """Of the operand that starts at i, with its signs, calls, indices and swizzles."""
    while i + 1 < len(pieces) and pieces[i].strip() in ("-", "+", "~", "++", "--"):
        i += 1
    i += 1
    while i < len(pieces) and re.match(r"\s*([(\[]|\.$|\+\+|--)", pieces[i]):
        i += 2 if pieces[i].strip() == "." else 1
    return i


def _rewritten(pieces: list[str]) -> str:
    """Each `a / b` and `a % b` as a call. `term` is the run of * / % that is being read."""
    done, term, i = "", "", 0
    while i < len(pieces):
        piece, word = pieces[i], pieces[i].strip()
        if word in ("/=", "%="):
            ends = (j for j in range(i, len(pieces)) if pieces[j].strip() in (";", ","))
            end = next(ends, len(pieces))
            term += f" = worst_{_OPERATORS[word[0]]}({term}, {_rewritten(pieces[i + 1 : end])})"
        elif word == "*" or word in _OPERATORS:
            end = _operand_end(pieces, i + 1)
            right = "".join(pieces[i + 1 : end])
            if word == "*" or _is_constant(term + right):
                term += piece + right
            else:
                term = f" worst_{_OPERATORS[word]}({term}, {right})"
        elif word in ("if", "for", "while"):
            done, term, end = done + term + "".join(pieces[i : i + 2]), "", i + 2
        elif _OPERAND.match(word) or word in ("~", "++", "--"):
            end = _operand_end(pieces, i)
            done, term = done + term, "".join(pieces[i:end])
        else:
            done, term, end = done + term + piece, "", i + 1
        i = end
    return done + term


def rewritten(code: str) -> str:
    """With calls of worst_NAME. Of the preprocessor's lines, only the bodies of macros change."""
    parts = re.split(r"(?m)^(#define \w+(?:\(.*?\))?|#.*)(.*\n)", re.sub(r"//.*", "", code))
    return "".join(
        part if part.startswith("#") else _rewritten(_pieces(iter(_TOKEN.findall(part)))) + "\n"
        for part in parts
    )


@functools.cache
def _overloads(name: str) -> str:
    """worst_NAME for every type that NAME takes, from those that the library has for four lanes."""
    function, count = f"worst_{name}", _ARGUMENTS.get(name, 1)
    modelled = re.findall(rf"^(\w+)4 {function}\(", _LIBRARY, re.MULTILINE)
    exact = ("ivec", "uvec", "bvec") if name.startswith("for_") else _EXACT_FOR.get(name, ())
    text = ""
    for kind, size in itertools.product([*modelled, *exact], (1, 2, 3, 4)):
        scalar = _SCALARS[kind]
        vector = f"{kind}{size}" if size > 1 else scalar
        forms = [(vector,) * count]
        if name != "pow":
            forms += [(vector, *(scalar,) * (count - 1))]
        if name in _OPERATORS.values():
            forms += [(scalar, vector)]
        for types in dict.fromkeys(forms):
            names = "abc"[:count]
            if kind in exact:
                body = "a" if name.startswith("for_") else f"{name}({', '.join(names)})"
            elif set(types) != {f"{kind}4"}:
                lanes = ("", "", ".xyyy", ".xyzz", "")[size]
                wide = (
                    f"{kind}4({x}{lanes * (t != scalar)})"
                    for t, x in zip(types, names, strict=True)
                )
                body = f"{vector}({function}({', '.join(wide)}))"
            else:
                continue
            parameters = ", ".join(f"{t} {x}" for t, x in zip(types, names, strict=True))
            text += f"{vector} {function}({parameters}) {{ return {body}; }}\n"
    return text


def degraded(source: str, errors: str) -> str:
    """A whole shader, but for its #version line. A built-in with no model here is refused."""
    code = rewritten(source)
    if unmodelled := _UNMODELLED.search(code):
        raise ValueError(f"worst_accuracy.glsl has no model of the built-in {unmodelled[1]}")
    used = sorted(set(re.findall(r"\bworst_(\w+)", code)))
    calls = " ".join(f"worst_{name}();" for name in used)
    needs = f"#define WORST_DIRECTION {DIRECTIONS[errors]}\n#define WORST_NEEDS {calls}\n"
    return link(_LIBRARY + needs, "WORST_NEEDS") + "".join(map(_overloads, used)) + code
