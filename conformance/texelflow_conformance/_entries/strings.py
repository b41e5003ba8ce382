from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, Shape
from texelflow.kernels import strings as kernels
from texelflow_conformance._accuracy import Exact
from texelflow_conformance._entries.factors import index_shape, picks
from texelflow_conformance._entries.ragged import ROW_LENGTHS, as_splits, cut, nested_splits
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import Maker
from texelflow_conformance._one_of import OneOf
from texelflow_conformance._space import Choice, Size, space

_NO_STRINGS = np.zeros(0, object)

# (pattern, rewrite, global): what becomes of each string under RE2's rules.
_REPLACEMENTS: dict[tuple[bytes, bytes, bool], dict[bytes, bytes]] = {
    (b" +", b"_", True): {b"a  b c": b"a_b_c", b"": b"", b"\xff \0": b"\xff_\0"},
    (b" +", b"_", False): {b"a  b c": b"a_b c"},
    (b"^.", b"", True): {"éa".encode(): b"a"},
    (rb"(\w+)=(\d)?", rb"\2\\\1<\0>", True): {b"k=1 v=": rb"1\k<k=1> \v<v=>"},
    (rb"\w", b"$1", True): {"aé".encode(): "$1é".encode()},
    (b"a*", b"-", True): {b"baac": b"-b-c-"},
    (rb"[$]|\$|a$", b"-", True): {b"$a\n": b"-a\n", b"aa": b"a-"},
    (b"(?m)a$", b"-", True): {b"a\na": b"-\n-"},
}


def _replaced(k: kernels.StaticRegexReplace, x: Array) -> Any:
    known = _REPLACEMENTS[k.pattern, k.rewrite, k.replace_global]
    return np.array([known[text] for text in x.flat], object).reshape(x.shape)


@entry(kernels.StaticRegexReplace, reference=_replaced, accuracy=Exact())
def replace(make: Maker, kind: type[kernels.StaticRegexReplace]) -> Iterator[Example]:
    for attributes, known in _REPLACEMENTS.items():
        yield Example(kind(*attributes), np.array(list(known), object))
    yield from (Example(kind(b" +", b"_"), x) for x in (b"a  b c", [[b""]], _NO_STRINGS))
    for bad in ((b"(", b""), (b"[[:alpha:]]", b""), (rb"\pL", b""), (b"a", rb"\1"), (b"a", b"\\")):
        yield Invalid(kind(*bad), [b"a"])
    yield Invalid(kind(b"a", b"b"), [1])


def _ngrams(k: kernels.StringNGrams, data: Array, splits: Array) -> Any:
    def joined(row: Array, start: int, end: int) -> bytes:
        return k.separator.join(
            k.left_pad if i < 0 else k.right_pad if i >= len(row) else row[i]
            for i in range(start, end)
        )

    rows = []
    for row in cut(data, splits):
        grams = []
        for width in k.n_gram_widths if data.size else ():
            pad = width - 1 if k.pad_width < 0 else min(k.pad_width, width - 1)
            grams += [joined(row, i, i + width) for i in range(-pad, len(row) + pad - width + 1)]
        if k.preserve_short_sequences and len(row) and not grams:
            grams = [joined(row, -k.pad_width, len(row) + k.pad_width)]
        rows.append(grams)
    return np.array([gram for grams in rows for gram in grams], object), as_splits(rows)


@entry(kernels.StringNGrams, reference=_ngrams, accuracy=Exact())
def ngrams(make: Maker, kind: type[kernels.StringNGrams]) -> Iterator[Example]:
    for widths, pad in (((1, 2), 0), ((3, 2), -1), ((2,), 5), ((5,), 1), ((4,), 0)):
        for preserve in (False, True):
            kernel = kind(widths, b"|", b"<", b">", pad, preserve)
            yield Example(kernel, make.of("string", 7), [0, 4, 4, 5, 7])
    yield Example(kind((2,), pad_width=-1), _NO_STRINGS, [0, 0, 0])
    yield from (Invalid(kind((2,)), [b"a"], bad) for bad in ([1, 1], [0, 2, 1], [0, 0], [[0, 1]]))
    yield Invalid(kind((0,)), [b"a"], [0, 1])
    yield Invalid(kind((1,)), [1], [0, 1])


def _split(k: kernels.StringSplit, strings: Array, delimiter: Array) -> Any:
    marks, rows = delimiter.item(), []
    for text in strings:
        row = [b""] if text and marks else []
        for byte in text:
            if not marks:
                row.append(bytes([byte]))
            elif byte in marks:
                row.append(b"")
            else:
                row[-1] += bytes([byte])
        rows.append([token for token in row if token or not k.skip_empty])
    cells = [(i, j) for i, row in enumerate(rows) for j in range(len(row))]
    tokens = np.array([rows[i][j] for i, j in cells], object)
    return np.array(cells, int).reshape(-1, 2), tokens, [len(rows), max(map(len, rows), default=0)]


@entry(kernels.StringSplit, reference=_split, accuracy=Exact())
def split(make: Maker, kind: type[kernels.StringSplit]) -> Iterator[Example]:
    strings = np.array([b"a b,,c", b"", b" ", b",x\0]", "é ü".encode()], object)
    for delimiter in (b" ", b", ", b"", b"]\0\xc3"):
        yield from (Example(kind(skip), strings, delimiter) for skip in (True, False))
    yield Example(kind(), _NO_STRINGS, b" ")
    yield from (Invalid(kind(), *bad) for bad in ((b"a", b" "), ([b"a"], [b" "]), ([1], b" ")))


# Fingerprint64 as TensorFlow.js computes it, for each range of lengths that the hash treats apart.
_FINGERPRINTS: dict[bytes, int] = {
    b"": 11160318154034397263,
    b"a": 12917804110809363939,
    b"\xff\0z": 11402317225830620525,
    b"texel": 3924338352155280182,
    b"texel" * 3: 10531477908146781127,
    b"texel" * 5: 9767875555027679637,
    b"texel" * 9: 2939481634349621925,
    b"texel" * 40: 6286122321617003261,
}


def _buckets(k: kernels.StringToHashBucketFast, x: Array) -> Any:
    return np.array([_FINGERPRINTS[text] % k.num_buckets for text in x.flat], int).reshape(x.shape)


@entry(kernels.StringToHashBucketFast, reference=_buckets, accuracy=Exact())
def hash_buckets(make: Maker, kind: type[kernels.StringToHashBucketFast]) -> Iterator[Example]:
    strings = np.array(list(_FINGERPRINTS), object)
    yield from (Example(kind(count), strings.reshape(2, -1)) for count in (1, 1000, 2**31 - 1))
    yield from (Example(kind(7), x) for x in (b"a", _NO_STRINGS))
    yield from (Invalid(kind(count), [b"a"]) for count in (0, 2**31 + 1))
    yield Invalid(kind(2), [1])


def _among(make: Maker, texts: list[bytes], rank: int, count: int) -> Array:
    return np.array(texts, object)[picks(make, "random", len(texts), *index_shape(rank, count))]


_LISTS: dict[str, Any] = {"count": Size(longest=257), "rank": (1, OneOf(2, 3))}


@space(kernels.StaticRegexReplace, **_LISTS, attributes=Choice([OneOf(*_REPLACEMENTS)]))
def _replace_call(
    make: Maker, kind: Any, count: int, rank: int, attributes: tuple[bytes, bytes, bool]
) -> Example:
    return Example(kind(*attributes), _among(make, list(_REPLACEMENTS[attributes]), rank, count))


@space(
    kernels.StringToHashBucketFast, **_LISTS, buckets=(OneOf(2, 256, 2**20), OneOf(3, 1000, 10**9))
)
def _hash_call(make: Maker, kind: Any, count: int, rank: int, buckets: int) -> Example:
    return Example(kind(buckets), _among(make, list(_FINGERPRINTS), rank, count))


@space(
    kernels.StringNGrams,
    rows=Size(longest=129),
    longest=ROW_LENGTHS,
    widths=(OneOf((1,), (2,), (3,), (8,)), OneOf((1, 2), (4, 2, 3))),
    pad=(0, OneOf(-1, 1, 2)),
    separator=(b" ", OneOf(b"", b"--")),
    preserve=(False, True),
)
def _ngrams_call(
    make: Maker,
    kind: Any,
    rows: int,
    longest: int,
    widths: Shape,
    pad: int,
    separator: bytes,
    preserve: bool,
) -> Example:
    [splits] = nested_splits(rows, longest)
    k = kind(widths, separator, b"<", b">", pad, preserve)
    return Example(k, make.of("string", splits[-1]), splits)


@space(
    kernels.StringSplit,
    count=Size(longest=257),
    longest=(OneOf(3, 8), OneOf(33, 70)),
    delimiter=(b" ", OneOf(b"", b",", b", ")),
    skip_empty=(True, False),
)
def _split_call(
    make: Maker, kind: Any, count: int, longest: int, delimiter: bytes, skip_empty: bool
) -> Example:
    letters = np.frombuffer(b"abcd\xff  ,", np.uint8)[make.ints(count, longest, low=0, high=8)]
    texts = [row[: make.random.integers(longest + 1)].tobytes() for row in letters]
    return Example(kind(skip_empty), np.array(texts, object), delimiter)
