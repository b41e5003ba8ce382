"""Turns a kernel's examples into examples of the dtypes beyond the basic ones."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from texelflow.extend import (
    DTYPES,
    NUMPY_DTYPES,
    Array,
    DType,
    HostKernel,
    Kernel,
    Spec,
    Trait,
    infer,
)
from texelflow.kernels.unary import Cast
from texelflow_conformance._accuracy import Statistical
from texelflow_conformance._dtype_values import edges, refined, spread_out
from texelflow_conformance._entry import ENTRIES, Example, Invalid

FURTHER_DTYPES = tuple(name for name, info in DTYPES.items() if name != info.narrowed)
#: A backend that does not declare these must refuse them.
DOUBLES: tuple[DType, ...] = ("float64", "complex128")

#: Their integers are lengths, levels or bounds, which stay as they are.
_KEEP_THEIR_INTEGERS = {"BroadcastArgs", "Draw", "FromPixels", "RaggedRange", "SparseReshape"}
#: A host kernel declares no outputs. The one at this position has the dtype of its integers.
_INTEGER_DATA = {
    **dict.fromkeys(("BroadcastArgs", "RaggedTensorToTensor", "Unique"), 0),
    **dict.fromkeys(("SparseSegmentMean", "SparseSegmentSum"), 0),
    "RaggedGather": -1,
    "RaggedRange": -1,
    "SparseFillEmptyRows": 1,
}
#: Attributes that hold an element of the result.
_ELEMENTS = ("value", "constant_value", "on_value")
_LARGEST_SOURCE, _LARGEST_INDEXED = 1000, 127


def dtype_in(id: str) -> str:
    """The further dtype that a case's id names, or nothing."""
    return next((part for part in id.split("-")[1:2] if part in FURTHER_DTYPES), "")


def _names(example: Example) -> list[str]:
    return [name.rstrip("[]?") for name in example.kernel.input_names(len(example.inputs))]


def _positions(example: Example, kinds: str, indices: bool = False) -> list[int]:
    """Of the indices, or of the other inputs, that are of these numpy kinds."""
    named = enumerate(zip(_names(example), example.inputs, strict=True))
    indexes = example.kernel.indexes
    return [i for i, (name, x) in named if x.dtype.kind in kinds and (name in indexes) == indices]


def result_dtypes(example: Example, outputs: Sequence[Array]) -> list[np.dtype[Any]]:
    """Those that a call must give, where its reference gives these outputs."""
    kernel, dtypes = example.kernel, [NUMPY_DTYPES[Spec.of(y).dtype] for y in outputs]
    if not example.kept:
        return dtypes
    if not isinstance(kernel, HostKernel):
        declared = infer(kernel, example.specs)
        return [NUMPY_DTYPES[y.dtype] for y in declared] if len(declared) == len(dtypes) else dtypes
    if floats := [example.inputs[i].dtype for i in _positions(example, "fc")]:
        real = np.finfo(np.result_type(*floats)).dtype
        inexact = {"f": real, "c": np.promote_types(real, np.complex64)}
        dtypes = [inexact.get(dtype.kind, dtype) for dtype in dtypes]
    elif integers := [example.inputs[i].dtype for i in _positions(example, "iu")]:
        if kernel.name in _INTEGER_DATA:
            dtypes[_INTEGER_DATA[kernel.name]] = integers[0]
        elif kernel.name == "SparseReshape" and integers[0] != np.int32:
            dtypes = [np.dtype(np.int64)] * len(dtypes)
    return dtypes


def _changed(example: Example, kernel: Kernel, changes: dict[int, Array]) -> Example:
    inputs = (changes.get(i, x) for i, x in enumerate(example.inputs))
    return Example(kernel, *inputs, accuracy=example.accuracy, computed=example.computed, kept=True)


def _is_accepted(example: Example) -> bool:
    with contextlib.suppress(TypeError, ValueError):
        outputs = infer(example.kernel, example.specs)
        accuracy = example.accuracy or ENTRIES[example.kernel.name].accuracy
        whole = bool(outputs) and all(y.kind == "integer" for y in outputs)
        judged = whole or not isinstance(accuracy, Statistical) or accuracy.knows_dtypes
        return judged and (not outputs or any(y.size for y in outputs))
    return False


class Retyper:
    """Which examples it takes depends on their shapes and attributes, and not on the seed."""

    def __init__(
        self, examples: Sequence[Example], random: np.random.Generator, full: bool
    ) -> None:
        valid = [x for x in examples if not isinstance(x, Invalid)]
        small = [x for x in valid if all(y.size <= _LARGEST_SOURCE for y in x.inputs)]
        # The larger ones first, since they show more.
        self._sources = sorted(small, key=lambda x: min(20, sum(y.size for y in x.inputs)))[::-1]
        self._random, self._count = random, 6 if full else 1
        self._gridded: set[DType] = set()

    def examples(self, dtype: DType) -> Iterator[Example]:
        if self._sources and isinstance(kernel := self._sources[0].kernel, Cast):
            yield from self._casts(kernel, dtype)
            return
        # By default, the indices are of the two dtypes that lie furthest apart.
        indexing = DTYPES[dtype].kind == "integer" and (
            self._count > 1 or dtype in ("int64", "uint8")
        )
        for retyped in (self._with_data, self._with_indices)[: 1 + indexing]:
            calls = (retyped(x, dtype) for x in self._from_a_start_of_its_own(dtype))
            accepted = (x for x in calls if x is not None and _is_accepted(x))
            yield from (x for _, x in zip(range(self._count), accepted, strict=False))

    def _from_a_start_of_its_own(self, dtype: DType) -> list[Example]:
        """The dtypes then meet other examples. Those of a dtype's own kind come first."""
        start = FURTHER_DTYPES.index(dtype) % max(1, len(self._sources) // 2)
        turned = [*self._sources[start:], *self._sources[:start]]
        kinds = {"integer": "i", "float": "f", "complex": "c"}[DTYPES[dtype].kind]
        return sorted(turned, key=lambda x: not _positions(x, kinds))

    def _casts(self, kernel: Cast, dtype: DType) -> Iterator[Example]:
        for other in (name for name, info in DTYPES.items() if info.kind != "string"):
            pairs = [(dtype, other), (other, dtype)][: 1 + (other not in FURTHER_DTYPES)]
            for source, target in pairs:
                values = edges(source, self._random, for_casts=True)
                yield Example(kernel.replace(dtype=target), values, kept=True)
                if other == "float32":  # As of pixels and weights, which go in whole vectors.
                    yield Example(kernel.replace(dtype=target), np.resize(values, 1031), kept=True)

    def _with_indices(self, example: Example, dtype: DType) -> Example | None:
        positions, info = _positions(example, "i", indices=True), DTYPES[dtype]
        if not positions or any(x.size > _LARGEST_INDEXED for x in example.inputs):
            return None
        if not info.signed and example.kernel.name == "RaggedTensorToTensor":
            return None  # Its shape holds -1.
        limits = max(info.min, -(2**31)), min(info.max, 2**31 - 1)
        changes = {i: example.inputs[i].clip(*limits).astype(dtype) for i in positions}
        return _changed(example, example.kernel, changes)

    def _with_data(self, example: Example, dtype: DType) -> Example | None:
        kernel, info = example.kernel, DTYPES[dtype]
        named = getattr(kernel, "dtype", None)
        if named is not None and (named != info.narrowed or kernel.name == "RandomUniform"):
            return None
        if info.kind == "integer":
            changes = self._integers(example, dtype)
        else:
            changes = self._floats(example, dtype)
        if not changes and named is None:
            return None
        attributes: dict[str, Any] = {"dtype": dtype} if named else {}
        element = info.max - 2 if info.kind == "integer" else 0.1
        attributes |= {name: element for name in _ELEMENTS if name in kernel.attributes}
        retyped = _changed(example, kernel.replace(**attributes) if attributes else kernel, changes)
        return self._on_a_grid(retyped, dtype) if self._takes_a_grid(example, dtype) else retyped

    def _integers(self, example: Example, dtype: DType) -> dict[int, Array]:
        kernel, names, positions = example.kernel, _names(example), _positions(example, "i")
        if kernel.name in _KEEP_THEIR_INTEGERS:
            # Only where the dtype holds all that their examples may have.
            fits = dtype in ("int64", "int16")[: 1 + (kernel.name != "SparseReshape")]
            fits |= dtype == "uint8" and kernel.name in ("Draw", "FromPixels")
            return {i: example.inputs[i].astype(dtype) for i in positions if fits}
        positions = positions or _positions(example, "f")
        # One that is cast to a float at once adds nothing to the cases of Cast.
        positions = [i for i in positions if kernel.widen.get(names[i]) != "float32"]
        if getattr(kernel, "interpolation", None) == "bilinear":
            return {}  # Truncated blends are judged only on values that were chosen for it.
        arrays = spread_out([example.inputs[i] for i in positions], dtype, self._random)
        return dict(zip(positions, arrays, strict=True))

    def _floats(self, example: Example, dtype: DType) -> dict[int, Array]:
        if bool(_positions(example, "c")) != (DTYPES[dtype].kind == "complex"):
            return {}
        return {i: refined(example.inputs[i], dtype) for i in _positions(example, "fc")}

    def _takes_a_grid(self, example: Example, dtype: DType) -> bool:
        """Once for each dtype, an elementwise kernel meets all its edges, or all pairs of them."""
        kernel, fixed = example.kernel, len(example.kernel.inputs) == len(example.inputs) <= 2
        if not fixed or Trait.ELEMENTWISE not in kernel.traits or DTYPES[dtype].kind == "complex":
            return False
        return dtype not in self._gridded and not kernel.inputs[0].endswith("[]")

    def _on_a_grid(self, example: Example, dtype: DType) -> Example:
        self._gridded.add(dtype)
        values = edges(dtype, self._random)
        grid = [values[:, None], values][-len(example.inputs) :]
        return _changed(example, example.kernel, dict(enumerate(grid)))
