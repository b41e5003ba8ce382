"""Finds backends by name, starts them, and picks the default."""

import os
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from texelflow._base.carriers import is_long
from texelflow._base.dtypes import BASIC, DOUBLES, DTYPES
from texelflow._base.forks import ProcessLock
from texelflow._runtime import tuning
from texelflow._runtime.backend import Backend, BackendError, Tunable

Factory = Callable[[], Backend[Any]]

_factories: dict[str, Factory] = {}
_started: dict[str, Backend[Any]] = {}
#: The faults of those that nobody has yet asked for by name.
_unreported: dict[str, str] = {}
_starting = ProcessLock()


def _entry_points(automatic: bool = False) -> dict[str, Any]:
    """One that starts only on request gives way to any other of its name."""
    from importlib.metadata import entry_points  # Slow to import, and not always needed.

    groups = ["texelflow.backends_on_request"] * (not automatic) + ["texelflow.backends"]
    return {entry.name: entry for group in groups for entry in entry_points(group=group)}


def list_backends(*, automatic: bool = False) -> list[str]:
    """The names of all installed and registered backends, whether or not they can start.

    `automatic` leaves out those that are to start only when a user names them, as `browser` is.
    """
    return sorted(_entry_points(automatic).keys() | _factories.keys())


def register_backend(name: str, factory: Factory) -> None:
    """Make a backend selectable by name in this process. `factory` is called on first use."""
    with _starting.here():
        if name in list_backends(automatic=True) or name in _started:
            raise ValueError(f"a backend named {name!r} already exists")
        _factories[name] = factory


def starts_in_workers(name: str) -> bool:
    """Whether a spawned process can start a backend of this name for itself."""
    return name not in _factories and not load_quietly(name).exclusive


def load_backend(name: str) -> Backend[Any]:
    """The backend of this name, started on first use. It warns once if it failed its self-test."""
    backend = load_quietly(name)
    if _unreported and (fault := _unreported.pop(name, None)):
        message = f"backend {name!r} failed its self-test, so its results may be wrong: {fault}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return backend


def load_quietly(name: str) -> Backend[Any]:
    if name not in _started:
        with _starting.here():
            if name not in _started:
                backend = tuning.tuned(start_untuned(name))
                if fault := _fault_of(backend):
                    _unreported[name] = fault
                _started[name] = backend
    return _started[name]


def self_test_fault(backend: Backend[Any]) -> str | None:
    """A driver that is no default's is not made to pay for a self-test."""
    return backend.self_test() if isinstance(backend, Tunable) and backend.accelerated else None


def _fault_of(backend: Backend[Any]) -> str | None:
    return self_test_fault(backend) or tuning.recorded_fault(backend)


def default_backend() -> Backend[Any]:
    if name := os.environ.get("TEXELFLOW_BACKEND"):
        return load_backend(name)
    try:
        gpu = load_quietly("webgl")
        usual = "webgl" if gpu.accelerated else "cpu"
        name = tuning.fastest(gpu) or usual
        if name not in list_backends(automatic=True) or not tuning.holds_for(load_quietly(name)):
            name = usual
        chosen = load_quietly(name)
    except BackendError:
        if os.environ.get("TEXELFLOW_GPU"):  # Whoever chose a GPU must hear that it is missing.
            raise
        return host_backend()
    if fault := _fault_of(chosen):
        message = f"using the cpu backend, since {name!r} failed its self-test: {fault}"
        warnings.warn(message, RuntimeWarning, stacklevel=4)
        return host_backend()
    return chosen


def host_backend() -> Backend[Any]:
    """Core's one dependency on a backend: for strings, shape arithmetic and working out specs."""
    return load_backend("cpu")


def started_backends() -> dict[str, Backend[Any]]:
    return dict(_started)


def _fault_in_dtypes(declared: frozenset[str]) -> str | None:
    """Why core could not build the other dtypes from these."""
    if unknown := declared - DTYPES.keys():
        return f"must be names from texelflow.extend.DTYPES, not {min(map(repr, unknown))}"
    longs = set(filter(is_long, DTYPES))
    needs = [("", BASIC), *((name, longs) for name in sorted(longs & declared))]
    for name, needed in [*needs, *((name, DTYPES.keys()) for name in sorted(DOUBLES & declared))]:
        if missing := sorted(set(needed) - declared - {"string"}):
            return f"need {', '.join(missing)}" + f" to go with {name}" * bool(name)
    return None


def start_untuned(name: str) -> Backend[Any]:
    if name not in _factories and name not in _entry_points():
        installed = ", ".join(list_backends()) or "none (install texelflow with pip)"
        raise ValueError(f"unknown backend {name!r}; installed backends: {installed}")
    try:
        started = (_factories.get(name) or _entry_points()[name].load())()
    except Exception as error:  # One broken package must not hide the other backends.
        raise BackendError(f"backend {name!r} cannot start: {error}") from error
    if fault := _fault_in_dtypes(frozenset(started.dtypes)):
        raise BackendError(f"backend {name!r} cannot start: its `dtypes` {fault}")
    started.name = name
    # Once glibc has seen a block this large freed, it keeps smaller ones for reuse. Else it hands
    # each freed array back to the system, and the page faults cost more than most kernels.
    np.empty(30 * 2**20, np.uint8)
    return started
