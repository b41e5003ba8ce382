"""Ops on strings, which are bytes. They run on the host, so call them outside `jit`."""

from texelflow._ops._arguments import Ints, as_indices, attribute, ints
from texelflow._runtime.dispatch import apply, apply_many
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow.kernels import strings as kernels

__all__ = ["regex_replace", "string_ngrams", "string_split", "string_to_hash_bucket_fast"]


def regex_replace(
    x: TensorLike, pattern: str | bytes, rewrite: str | bytes, *, replace_global: bool = True
) -> Tensor:
    r"""Replace every match in each UTF-8 string, or only the first.

    The pattern is in the syntax of `re`, but as in TensorFlow \d, \s, \w and \b are ASCII, and $ is
    the very end. In `rewrite`, \0 to \9 are groups, and \\ is a backslash.
    """
    kernel = kernels.StaticRegexReplace(attribute(pattern), attribute(rewrite), replace_global)
    return apply(kernel, as_tensor(x, "string"))


def string_ngrams(
    tokens: TensorLike,
    splits: TensorLike,
    widths: Ints,
    separator: str | bytes = " ",
    *,
    left_pad: str | bytes = "",
    right_pad: str | bytes = "",
    pad_width: int = 0,
    preserve_short_sequences: bool = False,
) -> tuple[Tensor, Tensor]:
    """Join runs of neighbouring tokens in each ragged row, and return the n-grams and their splits.

    Each end of a row gets `pad_width` pads, but at most width - 1, which is also what -1 means.
    With `preserve_short_sequences`, a row too short for any n-gram gives one of all its tokens.
    """
    others = (separator, left_pad, right_pad, pad_width, preserve_short_sequences)
    kernel = kernels.StringNGrams(ints(widths), *map(attribute, others))
    grams, gram_splits = apply_many(kernel, as_tensor(tokens, "string"), as_indices(splits))
    return grams, gram_splits


def string_split(
    strings: TensorLike, delimiter: TensorLike = " ", *, skip_empty: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    """Split a vector of strings at any byte of the delimiter, or into bytes where it is empty.

    Returns a sparse tensor with a row for each string: the indices, the tokens and the dense shape.
    """
    kernel = kernels.StringSplit(skip_empty)
    indices, tokens, shape = apply_many(kernel, as_tensor(strings, "string"), delimiter)
    return indices, tokens, shape


def string_to_hash_bucket_fast(strings: TensorLike, num_buckets: int) -> Tensor:
    """The bucket that TensorFlow hashes each string to. Needs the extra `strings`."""
    return apply(kernels.StringToHashBucketFast(num_buckets), as_tensor(strings, "string"))
