"""Ops on text, which tensors hold as UTF-8. They run on the host."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from texelflow._formats.onnx.table import Ints, chosen, int64, onnx_op
from texelflow._runtime.tensor import Tensor, from_host
from texelflow.kernels.strings import StaticRegexReplace


def _texts(x: Tensor) -> list[str]:
    x.spec.require("string")
    return [item.decode(errors="surrogateescape") for item in x._read().flat]


def _strings(texts: Sequence[str], shape: Ints) -> Tensor:
    items = [text.encode(errors="surrogateescape") for text in texts]
    return from_host(np.array(items, object).reshape(shape), "string")


@onnx_op("RegexFullMatch", kind="host")
def full_match(x: Tensor, *, pattern: str = "") -> Tensor:
    if re.search(r"\(\?[ms]*i", pattern) and not pattern.isascii():
        raise ValueError(f"(?i) in {pattern!r} is supported only for ASCII, so list both cases")
    regex = StaticRegexReplace(pattern.encode(), b"")._compiled()
    return from_host(np.reshape([bool(regex.fullmatch(t)) for t in _texts(x)], x.shape), "bool")


@onnx_op("StringConcat", kind="host")
def joined(a: Tensor, b: Tensor) -> Tensor:
    a.spec.require("string"), b.spec.require("string")
    return from_host(np.array(a._read() + b._read(), object), "string")


@onnx_op("StringSplit", kind="host")
def split(x: Tensor, *, delimiter: str = "", maxsplit: int = -1) -> tuple[Tensor, Tensor]:
    rows = [text.split(delimiter or None, maxsplit) for text in _texts(x)]
    width = max(map(len, rows), default=0)
    parts = [part for row in rows for part in row + [""] * (width - len(row))]
    return _strings(parts, (*x.shape, width)), int64(np.reshape([*map(len, rows)], x.shape))


@onnx_op("StringNormalizer", kind="host")
def normalized(
    x: Tensor,
    *,
    case_change_action: str = "NONE",
    is_case_sensitive: int = 0,
    locale: str = "",
    stopwords: Sequence[str] = (),
) -> Tensor:
    if x.shape[:-1] not in ((), (1,)) or not x.ndim:
        raise ValueError(f"the words must have the shape [count] or [1, count], got {x.spec}")
    if locale.startswith(("tr", "az")):
        raise ValueError(f"the locale {locale!r} is not supported: it has its own capital of i")

    def recased(text: str, change: Callable[[str], str]) -> str:
        """One character at a time and for one, as C does: ß has no capital."""
        ascii_only = locale in ("C", "POSIX")
        pairs = ((old, old if ascii_only and not old.isascii() else change(old)) for old in text)
        return "".join(new if len(new) == 1 else old for old, new in pairs)

    actions: dict[str, Callable[[str], str]] = {"NONE": str, "LOWER": str.lower, "UPPER": str.upper}
    action = chosen("case_change_action", case_change_action, actions)
    compared = str if is_case_sensitive else str.lower
    stops = {recased(word, compared) for word in stopwords}
    kept = [recased(word, action) for word in _texts(x) if recased(word, compared) not in stops]
    return _strings(kept or [""], (*x.shape[:-1], -1))


def _grams(pool: Sequence[Any], starts: Ints) -> list[tuple[Any, ...]]:
    """The pool has all grams of one item, then those of two, and so on."""
    parts = enumerate(zip(starts, [*starts[1:], len(pool)], strict=True), 1)
    return [tuple(pool[i : i + n]) for n, (start, end) in parts for i in range(start, end, n)]


@onnx_op("TfIdfVectorizer", kind="host")
def gram_counts(
    x: Tensor,
    *,
    max_gram_length: int,
    max_skip_count: int,
    min_gram_length: int,
    mode: str,
    ngram_counts: Ints,
    ngram_indexes: Ints,
    pool_int64s: Ints = (),
    pool_strings: Sequence[str] = (),
    weights: Sequence[float] = (),
) -> Tensor:
    is_text = x.spec.kind == "string"
    grams = _grams(pool_strings if is_text else pool_int64s, ngram_counts)
    if len(grams) != len(ngram_indexes) or min(ngram_indexes, default=-1) < 0:
        raise ValueError(f"the pool for {x.spec} must have one gram for each of ngram_indexes")
    columns = dict(zip(grams, ngram_indexes, strict=True))
    items = np.array(_texts(x), object).reshape(x.shape) if is_text else x._read()
    rows = np.atleast_2d(items).tolist()
    counts = np.zeros((len(rows), max(ngram_indexes) + 1), np.float32)
    for row, found in zip(rows, counts, strict=True):
        for n in range(max(min_gram_length, 1), min(max_gram_length, len(ngram_counts)) + 1):
            for step in range(1, 2 if n == 1 else min(max_skip_count, len(row)) + 2):
                for gram in zip(*(row[i * step :] for i in range(n)), strict=False):
                    if gram in columns:
                        found[columns[gram]] += 1
    if chosen("mode", mode, {"TF": False, "IDF": True, "TFIDF": True}):
        factors = np.ones(counts.shape[1], np.float32)
        factors[list(ngram_indexes)] = weights or 1
        counts = (counts > 0 if mode == "IDF" else counts) * factors
    return from_host(counts.reshape(*x.shape[:-1], counts.shape[1]), "float32")
