"""Turns entries into cases with stable ids: each example, and the further checks made with it."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from texelflow.extend import DECOMPOSITIONS, GRADIENTS, DType, HostKernel, Spec, infer
from texelflow.kernels.unary import RoundToHalf
from texelflow_conformance._accuracy import Statistical
from texelflow_conformance._entry import ENTRIES, Entry, Example, Invalid
from texelflow_conformance._large import large_examples
from texelflow_conformance._maker import Maker, PooledMaker
from texelflow_conformance._retyping import DOUBLES, FURTHER_DTYPES, Retyper
from texelflow_conformance._small import small_examples
from texelflow_conformance._space import SPACES
from texelflow_conformance._staging import survives_product


@dataclass(frozen=True)
class Case:
    """One check of one call. `example.kernel` and `example.inputs` are the call."""

    #: The kernel's name, any dtype beyond the basic ones, a digest of its attributes and input
    #: specs, and any further check. No seed changes it.
    id: str
    example: Example
    #: One of CHECKS.
    check: str = "values"

    def __str__(self) -> str:
        return f"{self.example.kernel} on {self.example.specs}"


def _has_decomposition(example: Example, outputs: Sequence[Spec]) -> bool:
    return DECOMPOSITIONS.find(example.kernel, example.specs) is not None


def _has_gradient(example: Example, outputs: Sequence[Spec]) -> bool:
    kind, sides = type(example.kernel), (example.specs, outputs)
    floats = all(any(x.size and x.kind in ("float", "complex") for x in s) for s in sides)
    # The reference runs a hundred times over, and may be quadratic in a length.
    small = all(
        x.size <= _MAX_DEFAULT_ELEMENTS and max((0, *x.shape)) <= 300 for x in example.specs
    )
    # Differences of the reference say nothing of a result that may be another than its own.
    fixed = not isinstance(example.accuracy, Statistical)
    fixed &= kind is not RoundToHalf  # Nor of a staircase that is finer than their step.
    return fixed and floats and small and (kind in GRADIENTS or kind in DECOMPOSITIONS)


def _has_rows(example: Example, outputs: Sequence[Spec]) -> bool:
    return any(x.ndim > 1 and x.shape[-2] > 1 for x in example.specs)


def _has_large_matrix(example: Example, outputs: Sequence[Spec]) -> bool:
    return any(x.ndim > 1 and min(x.shape[-2:]) > 1 and x.size >= 1024 for x in example.specs)


def _has_inputs(example: Example, outputs: Sequence[Spec]) -> bool:
    return bool(example.inputs)


class _Further(NamedTuple):
    suits: Callable[[Example, Sequence[Spec]], bool]
    #: How many of a kernel's examples get the check, by default and in the full suite.
    default: int
    full: int
    #: Every how many points of its space get it, by default and in the full suite; 0 for none.
    every: tuple[int, int] = (0, 97)


# A shader backend spends its time compiling. The first three checks mostly reuse the programs of
# plain calls, so they are cheap. The next three add some, and each fused case has its own.
_FURTHER = {
    "device": _Further(_has_inputs, 8, 1000, (131, 5)),
    "tiled": _Further(_has_rows, 4, 1000, (197, 7)),
    "view": _Further(_has_large_matrix, 0, 12, (19, 13)),
    "jit": _Further(_has_inputs, 1, 12),
    "decomposition": _Further(_has_decomposition, 2, 1000, (0, 11)),
    "gradient": _Further(_has_gradient, 2, 12),
    "fused": _Further(_has_inputs, 1, 2),
}
# One for each way in which a backend is likely to fuse: at the end of a sum, into a reduction's
# reads, through an index map, and along a chain.
_FUSED_BY_DEFAULT = {
    *("BatchMatMul", "Conv2D", "DepthwiseConv2dNative", "MaxPool", "ResizeBilinear", "Sum", "Max"),
    *("Concat", "PadV2", "Reshape", "StridedSlice", "Transpose", "GatherV2"),
    *("Add", "Less", "Select", "Exp", "Cast"),
}
# Each way of holding a dtype, through each sort of pass.
_IN_ANOTHER_DTYPE_BY_DEFAULT = {
    ("Multiply", "int64"): ("jit", "device"),
    ("Less", "uint32"): ("fused",),
    ("Add", "int8"): ("fused",),
    ("Sum", "uint64"): ("jit",),
    ("GatherV2", "int64"): ("jit",),
    ("Concat", "uint8"): ("jit", "tiled"),
    ("BatchMatMul", "float16"): ("fused", "gradient"),
    ("Softmax", "float16"): ("gradient", "device"),
    ("Tile", "float16"): ("gradient",),
    ("Cast", "float16"): ("gradient",),
    ("Multiply", "float64"): ("jit", "fused"),
    ("Conv2D", "float64"): ("jit",),
}
CHECKS = ("values", "error", *_FURTHER, "small")
_MAX_DEFAULT_ELEMENTS, _MAX_FULL_ELEMENTS = 4000, 20000


def _outputs_on_device(example: Example, limit: int) -> Sequence[Spec]:
    """The outputs, if the example is small and gives a backend work to do."""
    if isinstance(example, Invalid) or isinstance(example.kernel, HostKernel):
        return ()
    try:
        outputs = infer(example.kernel, example.specs)
    except (ValueError, TypeError, IndexError):  # The plain case reports it.
        return ()
    specs = [*example.specs, *outputs]
    fits = all(x.dtype != "string" and x.size <= limit for x in specs)
    return outputs if fits and any(y.size for y in outputs) else ()


def _spread(examples: Sequence[Example], count: int) -> Sequence[Example]:
    """Evenly spaced ones, leaving out the tiny ones if enough remain."""
    roomy = [example for example in examples if any(x.size > 4 for x in example.inputs)]
    among = roomy if len(roomy) >= count else examples
    if len(among) <= count:
        return among
    return [among[(2 * i + 1) * len(among) // (2 * count)] for i in range(count)]


def _ordinary(example: Example) -> Example:
    """Without the floats that no matrix product can hand on, such as NaN.

    All inputs change by one rule that keeps order, since some must be sorted or hold the maxima of
    another.
    """
    floats = [x for x in example.inputs if x.dtype.kind == "f"]
    if all(survives_product(x).all() for x in floats):
        return example
    inputs = [
        np.where(np.abs(x) <= np.float32(1e-30), 0, np.fmin(x, 8).clip(-8))
        if x.dtype.kind == "f"
        else x
        for x in example.inputs
    ]
    return example.on(example.kernel, inputs)


def suitable_cases(id: str, example: Example, limit: int) -> list[Case]:
    """A valid example under each check that suits it. Past `limit` elements, only `values` does."""
    outputs = _outputs_on_device(example, limit)
    checks = [check for check, each in _FURTHER.items() if outputs and each.suits(example, outputs)]
    return [Case(id, example), *(_further_case(id, example, check) for check in checks)]


def _further_case(id: str, example: Example, check: str) -> Case:
    return Case(f"{id}-{check}", _ordinary(example) if check == "tiled" else example, check)


#: Examples, each with its further checks.
_Checked = Iterator[tuple[Example, list[str]]]


def _hand_picked(entry: Entry, make: Maker, limit: int) -> _Checked:
    outputs = {x: _outputs_on_device(x, limit) for x in entry.examples(make, entry.kind)}
    chosen = {
        check: _spread(
            [x for x, ys in outputs.items() if ys and further.suits(x, ys)],
            further.full if make.full else further.default,
        )
        for check, further in _FURTHER.items()
    }
    if not make.full and entry.kind.name not in _FUSED_BY_DEFAULT:
        del chosen["fused"]
    return ((x, [check for check in chosen if x in chosen[check]]) for x in outputs)


def _from_space(entry: Entry, make: Maker, limit: int) -> _Checked:
    space = SPACES.get(entry.kind.name)
    for turn, x in enumerate(space.examples(make, entry.kind) if space else (), 1):
        every = {check: further.every[make.full] for check, further in _FURTHER.items()}
        due = [check for check, count in every.items() if count and turn % count == 0]
        outputs = _outputs_on_device(x, limit) if due else ()
        yield x, [check for check in due if outputs and _FURTHER[check].suits(x, outputs)]


def _in_another_dtype(retyper: Retyper, dtype: DType, full: bool) -> _Checked:
    for turn, x in enumerate(retyper.examples(dtype)):
        if full:
            due = list(_FURTHER) if turn < 2 else ["decomposition", "device"]
        else:
            due = ["decomposition", "gradient"] if dtype in DOUBLES else []
            due += _IN_ANOTHER_DTYPE_BY_DEFAULT.get((x.kernel.name, dtype), ())
        outputs = _outputs_on_device(x, _MAX_DEFAULT_ELEMENTS) if full or not turn else ()
        yield x, [check for check in due if outputs and _FURTHER[check].suits(x, outputs)]


def _cases_of(entry: Entry, seed: int, full: bool, quick: bool) -> Iterator[Case]:
    name, repeats = entry.kind.name, Counter[str]()
    key = zlib.crc32(name.encode())
    make = Maker(np.random.default_rng([seed, key]), full)
    limit = _MAX_FULL_ELEMENTS if full else _MAX_DEFAULT_ELEMENTS
    picked = list(_hand_picked(entry, make, limit))
    groups: list[tuple[str, Iterable[tuple[Example, list[str]]]]] = [(name, picked)]
    if not quick:
        groups.append(
            (name, _from_space(entry, PooledMaker(make.random, full), _MAX_FULL_ELEMENTS))
        )
        # With values of their own, so that no other case depends on them.
        retyper = Retyper([x for x, _ in picked], np.random.default_rng([seed, key, 1]), full)
        groups += [(f"{name}-{d}", _in_another_dtype(retyper, d, full)) for d in FURTHER_DTYPES]
    weights = small_examples(Maker(np.random.default_rng([seed, key, 2]), full), entry.kind)
    groups.append((name, ((x, ["small"]) for x in weights)))
    if not quick:
        large = large_examples(Maker(np.random.default_rng([seed, key, 3]), full), entry.kind)
        groups.append((name, ((x, ["fused"]) for x in large)))
    for start, example, checks in ((start, *each) for start, group in groups for each in group):
        call = f"{example.kernel}{example.specs}"
        repeats[call] += 1
        id = f"{start}-{hashlib.sha256(f'{call}{repeats[call]}'.encode()).hexdigest()[:8]}"
        yield Case(id, example, "error" if isinstance(example, Invalid) else "values")
        yield from (_further_case(id, example, check) for check in checks)


def cases(
    kernels: Iterable[str] | None = None, *, seed: int = 0, full: bool = False, quick: bool = False
) -> Iterator[Case]:
    """The cases of the named kernels, or of all. `quick` keeps only the hand-picked examples."""
    if isinstance(kernels, str):
        kernels = [kernels]
    for name in sorted(ENTRIES) if kernels is None else kernels:
        if name not in ENTRIES:
            raise ValueError(f"the suite has no entry for a kernel named {name!r}")
        yield from _cases_of(ENTRIES[name], seed, full, quick)
