"""Conformance for a user's own kernel, with no entry to write."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt

from texelflow.extend import Spec, infer
from texelflow.kernels.custom import Elementwise, ShaderKernel
from texelflow_conformance._accuracy import EPSILON, Scaled
from texelflow_conformance._cases import Case, cases
from texelflow_conformance._entry import ENTRIES, Entry, Example, entry
from texelflow_conformance._maker import Maker
from texelflow_conformance._runner import Result, run_case

_UNJUDGED = ("gradient", "skipped")


def _result_or_one(k: Elementwise, *inputs: Any) -> Any:
    return np.maximum(np.abs(k.numpy(*inputs)), 1)


def _twin(k: ShaderKernel, *inputs: Any) -> Any:
    """On copies, so that it cannot change the inputs that a backend gets."""
    [output] = infer(k, list(map(Spec.of, inputs)))
    y = np.asarray(k.numpy(*map(np.copy, inputs)))
    return y.astype(np.float64) if output.dtype == "float32" else y


def _result_or_mean(k: ShaderKernel, *inputs: Any) -> Any:
    sizes = np.abs(_twin(k, *inputs))
    return np.maximum(
        sizes, np.mean(sizes, where=np.isfinite(sizes)) if np.isfinite(sizes).any() else 0
    )


def check_elementwise(
    kernel: Elementwise, backends: Sequence[str], *, tolerance: float = 1e-5
) -> None:
    """Raise AssertionError unless each backend agrees with the kernel's numpy code in float64.

    It checks shapes, broadcasting, NaN and infinities, jit, fusion, and the gradient against finite
    differences. A result may be off by `tolerance` times its size, or times 1 if it is smaller.
    """
    _require_names(backends, "check_elementwise")

    @entry(
        type(kernel),
        reference=lambda k, *inputs: k.numpy(*np.broadcast_arrays(*inputs)),
        accuracy=Scaled(tolerance / EPSILON, _result_or_one),
    )
    def examples(make: Maker, kind: type[Elementwise]) -> Iterator[Example]:
        others = kernel.inputs[1:]
        for shape in make.shapes():
            yield Example(kernel, make.floats(*shape), *(make.floats(*shape[-1:]) for _ in others))
        yield Example(kernel, *(make.floats(500, low=-20, high=20) for _ in kernel.inputs))
        yield Example(kernel, *(make.spiked(7, 5) for _ in kernel.inputs))

    chosen = [
        c for c in cases([kernel.name], full=True) if c.check != "gradient" or kernel.has_gradient
    ]
    _require_passes([(case, run_case(case, name)) for name in backends for case in chosen])


def check_shader_kernel(
    kernel: ShaderKernel, backends: Sequence[str], *inputs: npt.ArrayLike, tolerance: float = 1e-5
) -> None:
    """Raise AssertionError unless each backend agrees with the kernel's numpy code in float64.

    It runs the kernel on these inputs: as they are, as other kernels may leave them, under jit and
    fused. It checks the gradient against finite differences. A float may be off by `tolerance`
    times its size, or times the mean size of the results if that is larger.
    """
    _require_names(backends, "check_shader_kernel")
    example = Example(kernel, *inputs)
    [output] = infer(kernel, example.specs)
    if not output.size:
        raise ValueError(f"these inputs give {output}, which has no element to check")
    # At any size, unlike the suite, which leaves the further checks to small examples.
    checks = ["values", *(("device", "tiled", "jit", "fused") if inputs else ())]
    sides = (example.specs, [output])
    floats = all(any(x.size and x.dtype == "float32" for x in side) for side in sides)
    checks += ["gradient"] * (kernel.has_gradient and floats)
    chosen = [Case(f"{kernel.name}-{check}", example, check) for check in checks]
    accuracy = Scaled(tolerance / EPSILON, _result_or_mean)
    ENTRIES[kernel.name] = Entry(type(kernel), lambda make, kind: (), _twin, accuracy)
    try:
        results = [(case, run_case(case, name)) for name in backends for case in chosen]
    finally:
        del ENTRIES[kernel.name]
    # With only one example, a gradient that could not be judged must not pass for right.
    _require_passes(
        [
            (case, replace(r, status="failed") if (r.check, r.status) == _UNJUDGED else r)
            for case, r in results
        ]
    )


def _require_names(backends: Sequence[str], caller: str) -> None:
    if isinstance(backends, str) or not (len(backends) and all(type(x) is str for x in backends)):
        raise ValueError(f"{caller} needs a list of backends' names, got {backends!r}")


def _require_passes(results: Sequence[tuple[Case, Result]]) -> None:
    failed = [(case, r) for case, r in results if not r.ok]
    told: dict[tuple[str, str], str] = {}  # A compile error, for one, is the same in each case.
    for case, r in failed:
        told.setdefault((r.backend, r.message), f"{r.backend}, {r.check} of {case}: {r.message}")
    if failed:
        raise AssertionError("\n".join([f"{len(failed)} cases failed:", *[*told.values()][:10]]))
