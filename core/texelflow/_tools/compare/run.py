"""`compare`."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from texelflow._base.tree import map_leaves
from texelflow._ops._seeds import private_seeds
from texelflow._runtime.backend import BackendError
from texelflow._runtime.context import backend, intercept
from texelflow._runtime.operators import Operand
from texelflow._runtime.registry import list_backends, load_backend
from texelflow._runtime.tensor import Tensor, as_tensor
from texelflow._runtime.variable import always_undone
from texelflow._tools.compare.difference import difference
from texelflow._tools.compare.findings import BackendReport, Verdict
from texelflow._tools.compare.lockstep import Lockstep, shadow_of
from texelflow._tools.compare.report import Comparison
from texelflow._transforms.nests import Nest, built


def compare(
    function: Callable[..., Any],
    *args: Any,
    backends: Sequence[str] | None = None,
    tolerance: float = 1e-4,
    output_tolerance: float = 1e-3,
    save_to: str | os.PathLike[str] | None = None,
) -> Comparison:
    """Run `function(*args)`, or a model, on several backends, and find out where they differ.

    The first backend is the reference; by default it is cpu, and the others are all that start.
    A kernel is faulty where, from the reference's inputs, an element is off by more than
    `tolerance` of its size, beyond what rounding explains. An output differs where its largest
    error exceeds `output_tolerance` of its largest magnitude. With `save_to`, each backend's first
    faulty kernel is saved in that folder as a conformance case.

    The function is called once for each backend. Each call draws the same random numbers, and its
    assignments to variables are undone.
    """
    reference, *others = _chosen(backends)
    for bound in (tolerance, output_tolerance):
        if not 0 <= bound < np.inf:
            raise ValueError(f"a tolerance must be a finite number of at least 0, got {bound}")
    args = map_leaves(lambda x: as_tensor(x) if isinstance(x, np.ndarray) else x, args)
    lockstep = Lockstep(reference, others, tolerance, None if save_to is None else Path(save_to))
    with intercept(lockstep):
        results = _rehearsed(reference, function, args)
    if not results:
        raise ValueError("compare needs a function that returns tensors, arrays or numbers")
    expected = {name: y.numpy() for name, y in results.items()}
    for name, report in lockstep.reports.items():
        try:
            # By itself, since only then does `jit` fuse kernels as it does in real use.
            got = _rehearsed(name, function, args)
            report.outputs = {key: difference(got[key].numpy(), y) for key, y in expected.items()}
        except Exception as error:
            report.exception = f"{type(error).__name__}: {error}"
        stepwise = [
            difference(shadow_of(y, name).numpy(), expected[key]).error
            for key, y in results.items()
            if y._host is None
        ]
        if len(stepwise) < len(results):  # One that was read back may have come from any kernel.
            stepwise += [step.accumulated[name] for step in lockstep.steps]
        report.verdict = _verdict(report, max(stepwise, default=0), output_tolerance)
    specs = {name: y.spec for name, y in results.items()}
    return Comparison(reference, lockstep.reports, specs, lockstep.steps)


def _verdict(report: BackendReport, stepwise_error: float, tolerance: float) -> Verdict:
    if report.fault:
        return "fault"
    if report._incomplete and report.exception:
        return "lacks a dtype"
    if not report.exception and all(d.error <= tolerance for d in report.outputs.values()):
        return "agrees"
    # Well within tolerance, so that drift near the limit is not taken for a fault of fusion.
    return "fault under jit" if stepwise_error <= tolerance / 10 else "drift"


def backends_that_start() -> list[str]:
    names = []
    for name in list_backends(automatic=True):
        with contextlib.suppress(BackendError):
            names.append(load_backend(name).name)
    return names


def _chosen(names: Sequence[str] | None) -> list[str]:
    if names is None:
        names = ["cpu", *backends_that_start()]
    chosen = [
        load_backend(name).name
        for name in dict.fromkeys([names] if isinstance(names, str) else names)
    ]
    if len(chosen) < 2:
        raise ValueError(
            f"compare needs two backends, got {chosen}; `texelflow backends` lists them"
        )
    return chosen


def _rehearsed(name: str, function: Callable[..., Any], args: Sequence[Any]) -> dict[str, Tensor]:
    # Containers of its own for each call, since the function may change them.
    given = built((nest := Nest()).add(tuple(args)), iter(nest.leaves), [])
    with backend(name), private_seeds(0):
        return always_undone(
            lambda: {name: as_tensor(y) for name, y in named_results(function(*given))}
        )


def named_results(result: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The tensors, arrays and numbers in it, by their paths."""
    if isinstance(result, Mapping | tuple | list):
        for key, item in result.items() if isinstance(result, Mapping) else enumerate(result):
            yield from named_results(item, f"{path}/{key}" if path else str(key))
    elif dataclasses.is_dataclass(result):
        fields = {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
        yield from named_results(fields, path)
    elif isinstance(result, Operand | np.ndarray | np.generic | int | float | complex):
        yield path or "output", result
