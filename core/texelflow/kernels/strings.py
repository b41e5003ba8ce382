"""Kernels on strings, which are bytes."""

import itertools
import re
import warnings

import numpy as np

from texelflow._base.extras import import_extra
from texelflow._base.kernel import HostKernel
from texelflow._base.spec import Array, Spec
from texelflow.kernels._values import require_splits, rows_and_columns, splits_of

_ESCAPE_SET_OR_END = re.compile(r"\\.|\[\^?\]?(?:\\.|[^]\\])*\]|\$", re.DOTALL)
_REWRITE_ESCAPE = re.compile(r"\\(.?)", re.DOTALL)


def _text(value: bytes) -> str:
    return value.decode(errors="surrogateescape")


class StaticRegexReplace(HostKernel):
    r"""Replaces matches in UTF-8 text. In `rewrite`, \0 to \9 are groups, and \\ is a backslash.

    Python's `re` runs the pattern, set to agree with TensorFlow's RE2: \d, \s, \w and \b are ASCII,
    and $ is the very end. RE2's \p and [:name:] classes are refused.
    """

    pattern: bytes
    rewrite: bytes
    replace_global: bool = True

    def _compiled(self) -> re.Pattern[str]:
        pattern = _text(self.pattern)
        ends = [r"\z"] if re.search(r"\(\?[is]*m", pattern) else [r"\z", "$"]

        def in_python(token: re.Match[str]) -> str:
            if re.search(r".\[:\^?[a-z]+:\]", token[0]):
                raise re.error("[:name:] classes are not supported, so list their characters")
            return r"\Z" if token[0] in ends else token[0]

        try:
            # Python warns of sets such as [[(] or [|||], which it reads as RE2 does.
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                return re.compile(_ESCAPE_SET_OR_END.sub(in_python, pattern), re.ASCII)
        except re.error as error:
            raise ValueError(f"cannot use the pattern {pattern!r}: {error}") from None

    def infer(self, x: Spec) -> tuple[()]:
        x.require("string")
        groups = min(self._compiled().groups, 9)
        allowed = ["\\", *map(str, range(groups + 1))]
        if any(code not in allowed for code in _REWRITE_ESCAPE.findall(_text(self.rewrite))):
            raise ValueError(
                f"a backslash in rewrite must come before another, or a group from 0 to {groups}"
            )
        return ()

    def compute(self, x: Array) -> Array:
        pattern = self._compiled()
        # Plain text and escape codes by turns.
        pieces = _REWRITE_ESCAPE.split(_text(self.rewrite))

        def replaced(value: bytes) -> bytes:
            last_end = -1

            def rewritten(match: re.Match[str]) -> str:
                nonlocal last_end
                # RE2 finds no empty match right after another match.
                if match.end() == last_end:
                    return ""
                last_end = match.end()
                return "".join(
                    match[int(piece)] or "" if i % 2 and piece != "\\" else piece
                    for i, piece in enumerate(pieces)
                )

            text = pattern.sub(rewritten, _text(value), count=0 if self.replace_global else 1)
            return text.encode(errors="surrogateescape")

        return np.array([replaced(value) for value in x.flat], object).reshape(x.shape)


class StringNGrams(HostKernel):
    """Joins runs of neighbouring tokens in each ragged row. Gives the n-grams and their splits.

    Each end of a row gets `pad_width` pads, but at most width - 1, which is also what -1 means.
    """

    indexes = ("data_splits",)
    inputs = ("data", "data_splits")
    several_outputs = True

    n_gram_widths: tuple[int, ...]
    separator: bytes = b" "
    left_pad: bytes = b""
    right_pad: bytes = b""
    pad_width: int = 0
    preserve_short_sequences: bool = False

    def infer(self, data: Spec, splits: Spec) -> tuple[()]:
        data.require("string", ndim=1)
        splits.require("int32", ndim=1)
        if min(self.n_gram_widths, default=1) < 1:
            raise ValueError(f"n-gram widths must be positive, got {list(self.n_gram_widths)}")
        return ()

    def _of_row(self, tokens: list[bytes]) -> list[bytes]:
        def padded(count: int) -> list[bytes]:
            return [self.left_pad] * count + tokens + [self.right_pad] * count

        grams = []
        for width in self.n_gram_widths:
            row = padded(self.pad_width if 0 <= self.pad_width < width else width - 1)
            grams += [self.separator.join(row[i : i + width]) for i in range(len(row) - width + 1)]
        if self.preserve_short_sequences and tokens and not grams:
            return [self.separator.join(padded(self.pad_width))]
        return grams

    def compute(self, data: Array, splits: Array) -> tuple[Array, Array]:
        if splits.size or data.size:
            require_splits(splits, len(data))
        if not data.size:
            return data, splits
        rows = [self._of_row(data[start:end].tolist()) for start, end in itertools.pairwise(splits)]
        return _ragged(rows)


def _ragged(rows: list[list[bytes]]) -> tuple[Array, Array]:
    values = np.array(list(itertools.chain.from_iterable(rows)), object)
    return values, splits_of(np.array(list(map(len, rows)), np.int64))


def _sparse(rows: list[list[bytes]]) -> tuple[Array, Array, Array]:
    tokens, splits = _ragged(rows)
    shape = np.array([len(rows), np.diff(splits).max(initial=0)])
    return np.stack(rows_and_columns(splits), 1), tokens, shape


class StringSplit(HostKernel):
    """Splits at any byte of the delimiter, or into single bytes where it is empty.

    Gives a sparse tensor with a row for each string: the indices, the tokens and the dense shape.
    """

    inputs = ("input", "delimiter")
    several_outputs = True

    skip_empty: bool = True

    def infer(self, strings: Spec, delimiter: Spec) -> tuple[()]:
        strings.require("string", ndim=1)
        delimiter.require("string", ndim=0)
        return ()

    def compute(self, strings: Array, delimiter: Array) -> tuple[Array, Array, Array]:
        marks: bytes = delimiter.item()
        to_first_mark = bytes.maketrans(marks, marks[:1] * len(marks))

        def split(text: bytes) -> list[bytes]:
            if not (marks and text):
                return [text[i : i + 1] for i in range(len(text))]
            tokens = text.translate(to_first_mark).split(marks[:1])
            return [token for token in tokens if token or not self.skip_empty]

        return _sparse(list(map(split, strings)))


class StringToHashBucketFast(HostKernel):
    """FarmHash's Fingerprint64 of each string, modulo the number of buckets."""

    inputs = ("input",)

    num_buckets: int

    def infer(self, strings: Spec) -> tuple[()]:
        strings.require("string")
        if not 1 <= self.num_buckets <= 2**31:
            raise ValueError(f"num_buckets must be from 1 to 2**31, got {self.num_buckets}")
        return ()

    def compute(self, strings: Array) -> Array:
        fingerprint = import_extra("farmhash", "strings", self.name).fingerprint64
        buckets = [fingerprint(text) % self.num_buckets for text in strings.flat]
        return np.array(buckets, np.int32).reshape(strings.shape)
