"""Layers that turn text and other tokens into numbers. They run on the host."""

import itertools
import operator
import os
import re
import string
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np

from texelflow._base.dtypes import DType
from texelflow._base.spec import Array
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor, from_host
from texelflow.layers._adapt import batches_of
from texelflow.layers._fields import whole
from texelflow.layers._layer import Layer, ranks, with_fields
from texelflow.layers._registry import register
from texelflow.layers._symbols import OpenShape, Symbol

OutputMode = Literal["int", "one_hot", "multi_hot", "count", "tf_idf"]

# As in TensorFlow, only ASCII has case, punctuation and white space.
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_UNPUNCTUATED = str.maketrans("", "", string.punctuation)
_STANDARDS = {
    "lower_and_strip_punctuation": _LOWER | _UNPUNCTUATED,
    "lower": _LOWER,
    "strip_punctuation": _UNPUNCTUATED,
}
_SPLITS: dict[str, Callable[[str], list[str]]] = {
    "whitespace": re.compile(r"\S+", re.ASCII).findall,
    "character": list,
}
_NOTHING = -1


def _text(token: Any) -> str:
    if not isinstance(token, str | bytes):
        raise TypeError(f"expected strings, got {token!r}")
    return token.decode(errors="surrogateescape") if isinstance(token, bytes) else str(token)


def _bytes(token: Any) -> bytes:
    return str(token).encode(errors="surrogateescape")


def _integer(token: Any) -> int:
    if isinstance(token, float | np.floating) and token % 1 == 0:
        return int(token)
    return operator.index(token)


class _WithVocabulary(Layer):
    """Numbers the tokens: the mask token if the output is "int", unknown ones, then the rest."""

    max_tokens: int | None
    num_oov_indices: int
    mask_token: Any
    oov_token: Any
    vocabulary: Any
    idf_weights: Any
    output_mode: OutputMode
    pad_to_max_tokens: bool

    _holds_text: ClassVar[bool] = True
    _ranks = ranks(0)
    _reads_values = True
    _input_dtype: DType = "string"
    _idle_keys = ("vocabulary_size", "has_input_vocabulary", "vocabulary_dtype")
    _fixed_keys = {
        "sparse": False,
        "ragged": False,
        "encoding": "utf-8",
        "salt": None,
        "oov_method": "floormod",
    }
    _nullable_keys = ("standardize", "split", "oov_token")

    def __post_init__(self) -> None:
        self.dtype = self._input_dtype if self.dtype in (None, "float32") else self.dtype
        super().__post_init__()
        whole(self.num_oov_indices, 0)
        if self.max_tokens is not None:
            whole(self.max_tokens, 2)
        elif self.pad_to_max_tokens:
            raise ValueError("pad_to_max_tokens needs max_tokens")
        self._numbered: Any = None
        self._numbers: dict[Any, int] = {}
        self._table()

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        if isinstance(config.get("vocabulary"), str):
            raise ValueError("its vocabulary is the name of a file, and not the list of its tokens")
        return super().from_config(config)

    def _token(self, value: Any) -> Any:
        return _text(value) if self._holds_text else _integer(value)

    def _special(self) -> list[Any]:
        masks = self.mask_token is not None and self.output_mode == "int"
        return [self.mask_token] * masks + [self.oov_token] * self.num_oov_indices

    def _table(self) -> dict[Any, int]:
        if self.vocabulary is not self._numbered:
            self.set_vocabulary(self.vocabulary, self.idf_weights)
        return self._numbers

    def get_vocabulary(self, include_special_tokens: bool = True) -> list[Any]:
        """The tokens, each at its number."""
        return self._special() * include_special_tokens + list(self._table())

    def vocabulary_size(self) -> int:
        """The number of tokens, with those for padding and for unknown ones."""
        return len(self._special()) + len(self._table())

    def set_vocabulary(self, vocabulary: Any, idf_weights: Any = None) -> None:
        """Take tokens, with or without the special ones first, or a file with one on each line."""
        if isinstance(vocabulary, str | os.PathLike):
            lines = Path(vocabulary).read_text("utf-8-sig").rstrip("\n").split("\n")
            vocabulary = lines if self._holds_text else map(int, lines)
        given = vocabulary.tolist() if hasattr(vocabulary, "tolist") else list(vocabulary)
        special = self._special()
        tokens = [x if x is None else self._token(x) for x in given]
        skipped = len(special) if tokens[: len(special)] == special else 0
        tokens = tokens[skipped:]
        if odd := [x for x, n in Counter(tokens).items() if n > 1 or x in (self.mask_token, None)]:
            raise ValueError(f"the vocabulary repeats {odd[:5]}, or has them for its mask token")
        if len(special) + len(tokens) > (self.max_tokens or np.inf):
            raise ValueError(f"{len(special) + len(tokens)} tokens are more than max_tokens")
        if (idf_weights is None) == (self.output_mode == "tf_idf"):
            raise ValueError("a vocabulary has idf_weights just if output_mode is 'tf_idf'")
        if idf_weights is not None:
            weights = np.asarray(idf_weights, np.float32)
            if weights.shape not in ((len(given),), (self.pad_to_max_tokens and self.max_tokens,)):
                raise ValueError(f"{len(given)} tokens cannot have idf_weights of {weights.shape}")
            front = [float(weights.mean())] * (len(special) - skipped)
            idf_weights = (*front, *weights[: len(given)].tolist())
        self._numbers = {token: i for i, token in enumerate(tokens, len(special))}
        self.vocabulary = self._numbered = (*special, *tokens)
        self.idf_weights = idf_weights

    def _documents(self, values: Array) -> Iterator[list[Any]]:
        """The tokens of each sample."""
        for row in values.reshape(-1, values.shape[-1] or 1) if values.ndim > 1 else values.flat:
            yield list(map(self._token, row if values.ndim > 1 else [row]))

    def adapt(self, data: Any, *, steps: int | None = None) -> None:
        """Learn the vocabulary from an array, a list, or an iterable of batches. Frequent first."""
        counts: Counter[Any] = Counter()
        spread: Counter[Any] = Counter()
        samples = 0
        for batch in batches_of(data, steps, object):
            for tokens in self._documents(batch):
                counts.update(tokens)
                spread.update(set(tokens))
                samples += 1
        found = counts.keys() - {self.mask_token, self.oov_token}
        if not found:
            raise ValueError(f"the data holds no tokens for {self.name!r}")
        room = self.max_tokens and self.max_tokens - len(self._special())
        tokens = sorted(found, key=lambda token: (counts[token], token), reverse=True)[:room]
        rarity = np.log1p(samples / (1 + np.array([spread[token] for token in tokens])))
        self.set_vocabulary(tokens, rarity if self.output_mode == "tf_idf" else None)

    def _number(self, token: Any) -> int:
        if (number := self._numbers.get(token)) is not None:
            return number
        if token == self.mask_token:
            return 0 if self.output_mode == "int" else _NOTHING
        if not self.num_oov_indices:
            raise ValueError(f"{self.name!r} does not know {token!r}, and has num_oov_indices=0")
        first = len(self._special()) - self.num_oov_indices
        return first if self.num_oov_indices == 1 else first + self._bucket(token)

    def _bucket(self, token: Any) -> int:
        return int(ops.string_to_hash_bucket_fast(_bytes(token), self.num_oov_indices))

    def _require_vocabulary(self) -> None:
        if self.vocabulary is None:
            raise ValueError(f"{self.name!r} has no vocabulary; call adapt or set_vocabulary first")
        self._table()

    def _depth(self) -> int:
        if self.pad_to_max_tokens and self.max_tokens:
            return self.max_tokens
        self._require_vocabulary()
        return self.vocabulary_size()

    def _encoded_shape(self, shape: OpenShape) -> Any:
        if self.output_mode == "int":
            return shape
        keeps = self.output_mode == "one_hot" and (len(shape) < 2 or shape[-1] != 1)
        return (*(shape if keeps else shape[:-1]), self._depth())

    def _encoded_symbol(self, shape: OpenShape) -> Symbol:
        return Symbol(
            self._encoded_shape(shape), "int32" if self.output_mode == "int" else "float32"
        )

    def _encoded(self, numbers: Array) -> Tensor:
        if self.output_mode == "int":
            return from_host(numbers, "int32")
        counts = np.zeros(self._encoded_shape(numbers.shape), np.float32)
        rows = counts.reshape(-1, counts.shape[-1])
        numbers = numbers.reshape(len(rows), numbers.size // max(len(rows), 1))
        real = numbers != _NOTHING
        np.add.at(rows, (real.nonzero()[0], numbers[real]), 1)
        if self.output_mode == "tf_idf":
            rows[:, : len(self.idf_weights)] *= self.idf_weights
        return from_host(counts > 0 if self.output_mode == "multi_hot" else counts, "float32")


@with_fields
class _Lookup(_WithVocabulary):
    max_tokens: int | None = None
    num_oov_indices: int = 1
    mask_token: Any = None
    oov_token: Any = "[UNK]"
    vocabulary: Any = None
    _: KW_ONLY
    idf_weights: Any = None
    invert: bool = False
    output_mode: OutputMode = "int"
    pad_to_max_tokens: bool = False

    def __post_init__(self) -> None:
        if self.invert:
            if self.output_mode != "int":
                raise ValueError("invert goes with output_mode='int'")
            self._input_dtype = "int32"
        super().__post_init__()

    def _infer(self, inputs: Symbol, options: Mapping[str, Any]) -> Symbol:
        if self.invert:
            return Symbol(inputs.shape, type(self)._input_dtype)
        return self._encoded_symbol(inputs.shape)

    def call(self, inputs: Tensor) -> Tensor:
        self._require_vocabulary()
        values = inputs.numpy().ravel().tolist()
        if not self.invert:
            numbers = [self._number(self._token(value)) for value in values]
            return self._encoded(np.array(numbers, int).reshape(inputs.shape))
        known = range(len(self.vocabulary))
        tokens = [
            self.vocabulary[i] if i in known else self.oov_token for i in map(_integer, values)
        ]
        tokens = list(map(_bytes, tokens)) if self._holds_text else tokens
        return from_host(np.array(tokens, object).reshape(inputs.shape), type(self)._input_dtype)


@register
class StringLookup(_Lookup):
    """Numbers each string by a vocabulary, which is given or comes from `adapt`; or `invert`s that.

    Other output modes encode each number alone, or which or how many a last axis holds.
    """


@register
@with_fields
class IntegerLookup(_Lookup):
    """`StringLookup` for integers."""

    oov_token: Any = -1

    _holds_text = False
    _input_dtype = "int32"

    def _bucket(self, token: Any) -> int:
        return int(token % self.num_oov_indices)


@register
@with_fields
class TextVectorization(_WithVocabulary):
    """Cleans and splits each string, and numbers its tokens: 0 is padding, and 1 is unknown.

    The vocabulary is given, or comes from `adapt`. `standardize` may be a function of an array of
    strings, and `split` a function from one string to its tokens. `ngrams` is the greatest length
    of runs to add, or lists the lengths. Other output modes give one vector for each string.
    """

    max_tokens: int | None = None
    standardize: Any = "lower_and_strip_punctuation"
    split: Any = "whitespace"
    ngrams: int | Sequence[int] | None = None
    output_mode: OutputMode = "int"
    output_sequence_length: int | None = None
    pad_to_max_tokens: bool = False
    vocabulary: Any = None
    idf_weights: Any = None

    num_oov_indices, mask_token, oov_token = 1, "", "[UNK]"

    def __post_init__(self) -> None:
        for name, known in (("standardize", _STANDARDS), ("split", _SPLITS)):
            if not callable(given := getattr(self, name)) and given not in (None, *known):
                raise ValueError(f"{name} is a function, None, or one of {list(known)}: {given!r}")
        if self.output_sequence_length is not None:
            whole(self.output_sequence_length)
            if self.output_mode != "int":
                raise ValueError("output_sequence_length goes with output_mode='int'")
        self._widths()
        super().__post_init__()

    def _widths(self) -> list[int]:
        widths = 1 if self.ngrams is None else self.ngrams
        is_list = isinstance(widths, Sequence)
        return list(map(whole, np.ravel(widths)) if is_list else range(1, whole(widths) + 1))

    def _samples(self, shape: OpenShape) -> Any:
        if self.split is not None and len(shape) > 1 and shape[-1] not in (1, None):
            raise ValueError(f"it takes one string for each sample, got the shape {shape}")
        return shape[:-1] if len(shape) > 1 else shape

    def _documents(self, values: Array) -> Iterator[list[Any]]:
        self._samples(values.shape)
        if callable(self.standardize):
            texts = np.array(list(map(_text, values.flat)), str).reshape(values.shape)
            values = np.asarray(self.standardize(texts), object)
        table = {} if callable(self.standardize) else _STANDARDS.get(self.standardize, {})
        split, widths = _SPLITS.get(self.split, self.split), self._widths()
        for row in super()._documents(values):
            words = [text.translate(table) for text in row]
            words = words if split is None else list(map(_text, split(words[0])))
            runs = (words[i : i + n] for n in widths for i in range(len(words) - n + 1))
            yield list(map(" ".join, runs))

    def _is_plain_lookup(self) -> bool:
        unchanged = (self.split, self.ngrams, self.output_sequence_length) == (None,) * 3
        return unchanged and self.output_mode in ("int", "one_hot")

    def _infer(self, inputs: Symbol, options: Mapping[str, Any]) -> Symbol:
        if self._is_plain_lookup():
            return self._encoded_symbol(inputs.shape)
        return self._encoded_symbol((*self._samples(inputs.shape), self.output_sequence_length))

    def call(self, inputs: Tensor) -> Tensor:
        self._require_vocabulary()
        rows = list(self._documents(inputs.numpy()))
        length = self.output_sequence_length or max(map(len, rows), default=0)
        numbers = np.full((len(rows), length), self._number(self.mask_token))
        for row, tokens in zip(numbers, rows, strict=True):
            row[: len(tokens)] = list(map(self._number, itertools.islice(tokens, length)))
        shape = inputs.shape if self._is_plain_lookup() else (*self._samples(inputs.shape), length)
        return self._encoded(numbers.reshape(shape))
