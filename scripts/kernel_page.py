"""The text of docs/kernels.md, from the registry."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import texelflow as tx
from texelflow.extend import (
    DECOMPOSITIONS,
    GRADIENTS,
    KERNELS,
    HostKernel,
    Spec,
    infer,
    load_backend,
    route_of,
)
from texelflow_conformance import cases
from texelflow_conformance._entry import Example

BACKENDS = ("cpu", "webgl", "webgl-unpacked", "gl-compute")
BUILT_IN = sorted(n for n, kind in KERNELS.items() if kind.__module__.startswith("texelflow."))

INTRODUCTION = """\
# Kernels

`python scripts/update_lists.py` writes this page from the registry. Call a kernel through its
op ([ops.md](ops.md)), or by name with `tx.run_kernel`. A backend runs it in one of three ways:

- **native**: by its own code, which on the GPU backends is shaders.
- **decomposed**: as other kernels on the same backend, with no trip to the host.
- **host**: in numpy or Python, after reading its inputs back. These cannot run on traced values
  under `jit`. Any kernel that is given strings also runs there, which the table leaves out.

A kernel counts as native if any of its conformance examples runs so. Other calls may be decomposed:
on every backend, as those on complex numbers or with channels first are, or on some, as a `Softmax`
along long rows is on a GPU. `texelflow.extend.route_of` gives the route of one call. An op may also
do without the kernel that it is listed with, as `qr` of real matrices does.

A gradient is the kernel's own **rule**, or **derived** from the kernels that it decomposes into.
A dash means that no gradient passes, mostly because the inputs or the outputs are not floats.

"""


def _objects_named(function: Callable[..., Any]) -> Iterator[object]:
    """What a function's code names, directly or in a module, and what its private helpers do."""
    names = function.__code__.co_names
    for name in names:
        found = function.__globals__.get(name)
        yield found
        if inspect.ismodule(found):
            yield from (vars(found).get(attribute) for attribute in names)
        elif name.startswith("_") and inspect.isfunction(found) and found is not function:
            yield from _objects_named(found)


def ops_of(kernel: str) -> list[str]:
    """The public ops whose own code names this kernel."""
    return sorted(
        name
        for name, op in vars(tx).items()
        if inspect.isfunction(op)
        and not name.startswith("_")
        and any(found is KERNELS[kernel] for found in _objects_named(op))
    )


@functools.cache
def _examples(kernel: str) -> list[Example]:
    """The valid ones, without those on strings unless it has no others."""

    def on_numbers(x: Example) -> bool:
        return all(spec.dtype != "string" for spec in (*x.specs, *infer(x.kernel, x.specs)))

    valid = [case.example for case in cases([kernel], quick=True) if case.check == "values"]
    return list(filter(on_numbers, valid)) or valid


def route(kernel: str, backend: str) -> str:
    """Host if any example runs there, else native if any is."""
    taken = {route_of(load_backend(backend), x.kernel, x.specs) for x in _examples(kernel)}
    return next(way for way in ("host", "native", "decomposed") if way in taken)


def _gradient(kernel: str) -> str:
    def has_floats(specs: Sequence[Spec]) -> bool:
        return any(spec.dtype in ("float32", "complex64") for spec in specs)

    kind = KERNELS[kernel]
    if issubclass(kind, HostKernel):
        return "rule" if kind in GRADIENTS else "-"
    if not any(
        has_floats(x.specs) and has_floats(infer(x.kernel, x.specs)) for x in _examples(kernel)
    ):
        return "-"
    if kind in GRADIENTS:
        return "rule"
    return "derived" if kind in DECOMPOSITIONS or route(kernel, "cpu") == "decomposed" else "-"


def _row(kernel: str) -> list[str]:
    return [
        f"`{kernel}`",
        KERNELS[kernel].__module__.rpartition(".")[2],
        ", ".join(f"`{op}`" for op in ops_of(kernel)),
        _gradient(kernel),
        *(route(kernel, backend) for backend in BACKENDS),
    ]


def page() -> str:
    header = ["Kernel", "Family", "Op", "Gradient", *BACKENDS]
    rows = [header, ["---"] * len(header), *map(_row, BUILT_IN)]
    return INTRODUCTION + "".join(f"| {' | '.join(row)} |\n" for row in rows)
