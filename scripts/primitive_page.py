"""The text of docs/primitives.md, from the declarations and the suite's entries."""

import contextlib
import inspect
import itertools
from collections.abc import Iterator
from typing import Any, get_args

from kernel_page import BUILT_IN
from texelflow.extend import (
    DECOMPOSITIONS,
    KERNELS,
    HostKernel,
    Kernel,
    Spec,
    infer,
    load_backend,
    route_of,
)
from texelflow_conformance import cases
from texelflow_conformance._accuracy import Absolute, Accuracy, Scaled, Ulps
from texelflow_conformance._entry import ENTRIES, family_of

DTYPES = ("float32", "int32", "bool", "complex64")

INTRODUCTION = """\
# Primitives

These are the kernels that [a backend](writing-a-backend.md) must have. Core builds all others from
them. `python scripts/update_lists.py` writes this page from the classes in `texelflow.kernels`.

Unless a kernel says otherwise:

- The inputs of an elementwise kernel broadcast against each other, as in NumPy.
- Floats follow IEEE 754, so NaN and the infinities pass through. Denormals may count as zeros.
- Integers and bools are exact, and int32 arithmetic wraps round.
- A negative axis counts from the end. Any rank may occur, and inputs may be empty.

Each kernel has some of these lines:

- **Inputs**, in the order that a backend's function gets them. `name[]` is any number of tensors.
- **Attributes**, with their defaults. They are fields of the kernel object `k`, and the lines that
  start with `k.` are helpers that normalise them.
- **Dtypes**: all that reach a backend by default. One that declares
  [more dtypes](writing-a-backend.md#more-dtypes) also gets those wherever a basic dtype of their
  kind is listed, but indices are always int32, and float16 comes only to `Cast`, `Fill` and the
  kernels that move elements.
- **Floats**: the accuracy that float32 results must have. One ULP of a number is 2^-23 times its
  magnitude. [conformance.md](conformance.md#dtypes) has the accuracy in other dtypes.

"""


def _dtypes(kind: type[Kernel]) -> list[str]:
    """Each signature that reaches a backend, found by trying them all on one example."""
    valid = (c.example for c in cases([kind.name], quick=True) if c.check == "values")
    example, found = next(x for x in valid if all(s.size > 1 for s in x.specs)), {}
    names = example.kernel.input_names(len(example.inputs))
    has_dtype = "dtype" in example.kernel.attributes
    annotation = inspect.get_annotations(kind).get("dtype")
    results = [d for d in DTYPES if d in get_args(annotation)] if has_dtype else [None]
    for *dtypes, result in itertools.product(*[DTYPES] * len(kind.inputs), results):
        given = dict(zip(kind.inputs, dtypes, strict=True))
        if any(
            DTYPES.index(dtype) in range(DTYPES.index(floor) + 1, 3)  # Core casts it first.
            for name, dtype in given.items()
            if (floor := kind.widen.get(name))
        ):
            continue
        specs = [Spec(x.shape, given[name]) for name, x in zip(names, example.specs, strict=True)]
        kernel = example.kernel.replace(dtype=result) if result else example.kernel
        with contextlib.suppress(TypeError, ValueError):
            if route_of(load_backend("cpu"), kernel, specs) == "native":
                outputs = ", ".join(y.dtype for y in infer(kernel, specs))
                found[f"`({', '.join(dtypes)}) -> {outputs}`"] = None
    return list(found)


def _accuracy(accuracy: Accuracy) -> str:
    match accuracy:
        case Ulps(count):
            return f"within {count} ULP of the result"
        case Absolute(bound):
            return f"within {bound:g}"
        case Scaled(count):
            return f"within {count} ULP of the summed magnitudes of the terms"
    return "exact" + ", and a zero keeps its sign" * accuracy.signed_zeros


def _own_bases(kind: type[Kernel]) -> list[type]:
    return list(kind.__mro__[: kind.__mro__.index(Kernel)])


def _helpers(kind: type[Kernel]) -> Iterator[str]:
    """The documented methods and properties that normalise its attributes."""
    for base in _own_bases(kind):
        for name, member in vars(base).items():
            is_method = inspect.isfunction(member)
            if (is_method or isinstance(member, property)) and member.__doc__ and name[0] != "_":
                names = list(inspect.signature(member).parameters)[1:] if is_method else []
                call = f"({', '.join(names)})" * is_method
                yield f"- `k.{name}{call}`: {inspect.getdoc(member)}"


def _attributes(kind: type[Kernel]) -> list[str]:
    example: Any = next(iter(cases([kind.name], quick=True))).example
    return [
        f"`{name}={getattr(kind, name)!r}`" if hasattr(kind, name) else f"`{name}`"
        for name in example.kernel.attributes
    ]


def _section(kind: type[Kernel], dtypes: list[str]) -> str:
    texts = [inspect.cleandoc(base.__doc__) for base in _own_bases(kind) if base.__doc__]
    facts = {
        "Inputs": ", ".join(f"`{name}`" for name in kind.inputs),
        "Attributes": ", ".join(_attributes(kind)),
        "Dtypes": ", ".join(dtypes),
        "Floats": _accuracy(ENTRIES[kind.name].accuracy)
        * any(name in d.partition("->")[2] for d in dtypes for name in ("float32", "complex64")),
    }
    lines = [*(f"- {title}: {fact}" for title, fact in facts.items() if fact), *_helpers(kind)]
    return "\n\n".join([f"### {kind.name}", *texts, "\n".join(lines)]) + "\n"


def contracts() -> str:
    families: dict[str, dict[str, str]] = {}
    for name in sorted(BUILT_IN, key=family_of):
        kind = KERNELS[name]
        cores_own = kind in DECOMPOSITIONS or issubclass(kind, HostKernel)
        if not cores_own and (dtypes := _dtypes(kind)):
            families.setdefault(family_of(name), {})[name] = _section(kind, dtypes)
    table = "| Module | Kernels |\n|---|---|\n" + "".join(
        f"| `{family}` | {', '.join(f'[{name}](#{name.lower()})' for name in sections)} |\n"
        for family, sections in families.items()
    )
    parts = (
        "\n".join([f"## {family}\n", *sections.values()]) for family, sections in families.items()
    )
    return INTRODUCTION + "\n".join([table, *parts])
