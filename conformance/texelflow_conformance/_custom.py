"""Conformance for a user's own elementwise kernel, with no entry to write."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from texelflow.kernels.custom import Elementwise
from texelflow_conformance._accuracy import EPSILON, Scaled
from texelflow_conformance._cases import cases
from texelflow_conformance._entry import Example, entry
from texelflow_conformance._maker import Maker
from texelflow_conformance._runner import run_case


def _result_or_one(k: Elementwise, *inputs: Any) -> Any:
    return np.maximum(np.abs(k.numpy(*inputs)), 1)


def check_elementwise(
    kernel: Elementwise, backends: Sequence[str], *, tolerance: float = 1e-5
) -> None:
    """Raise AssertionError unless each backend agrees with the kernel's numpy code in float64.

    It checks shapes, broadcasting, NaN and infinities, jit, fusion, and the gradient against finite
    differences. A result may be off by `tolerance` times its size, or times 1 if it is smaller.
    """
    if isinstance(backends, str) or not backends:
        raise ValueError(f"check_elementwise needs a list of backends' names, got {backends!r}")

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
    results = ((case, run_case(case, backend)) for backend in backends for case in chosen)
    failures = [f"{r.backend}, {r.check} of {case}: {r.message}" for case, r in results if not r.ok]
    if failures:
        raise AssertionError("\n".join([f"{len(failures)} cases failed:", *failures[:10]]))
