"""What a backend is, and how one is found by name."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic

import numpy as np

from texelflow._base.forks import ProcessLock
from texelflow._base.kernel import KernelTable
from texelflow._base.spec import Array, Spec
from texelflow._runtime.graph import Call, Data, Graph
from texelflow._runtime.plan import PassInfo, Plan

Replay = Callable[[Sequence[Data]], Sequence[Data]]


class BackendError(RuntimeError):
    """A backend cannot start. The message says what to install or change."""


class Backend(ABC, Generic[Data]):
    """Stores tensors as `Data` and runs the kernels in its table. Any thread may call it.

    Core validates every call first. A backend never sees strings, a call whose outputs are all
    empty, channels-first layouts, or complex numbers outside the complex and spectral families.
    """

    #: Set by core to the name that the backend was found under.
    name = ""
    kernels: KernelTable
    #: Whether it runs on hardware that makes it a better default than `cpu`.
    accelerated = False
    #: Conformance cases known to fail: a reason for each glob pattern of case ids.
    expected_failures: Mapping[str, str] = {}

    @abstractmethod
    def upload(self, array: Array) -> Data:
        """Store a read-only, C-ordered array of bool, int32, float32 or complex64."""

    @abstractmethod
    def download(self, data: Data, spec: Spec) -> Array:
        """Return the values as a new array, which the caller may change."""

    def run(self, call: Call, inputs: Sequence[Data]) -> Sequence[Data]:
        """Run one kernel. Inputs are never changed."""
        result = call.function(call.kernel, *inputs)
        return result if type(result) in (tuple, list) else (result,)

    def compile(self, graph: Graph[Data]) -> Replay[Data]:
        """Return a function from the graph's inputs to outputs that later calls leave alone."""
        return _NodeByNode(self, graph)

    def describe(self) -> Mapping[str, str | int]:
        """The device, driver and limits, as `texelflow backends` shows them."""
        return {}

    def counters(self) -> Mapping[str, int]:
        """Running totals of the work done, such as passes, compiles, uploads and downloads."""
        return {}

    def memory(self) -> Mapping[str, int]:
        """What the backend holds at present, in use and in caches."""
        return {}

    def synchronize(self) -> None:
        """Wait for all the work handed over so far."""

    def clear_caches(self) -> None:
        """Free what is kept only for speed."""


class _NodeByNode(Plan[Data]):
    def __init__(self, backend: Backend[Data], graph: Graph[Data]) -> None:
        self._backend, self._graph = backend, graph
        self._constants = {slot: data for slot, (_, data) in graph.constants.items()}
        self._steps = list(zip(graph.nodes, graph.last_uses(), strict=True))

    def passes(self, inputs: Sequence[Data]) -> Sequence[PassInfo]:
        return [PassInfo((node,), node.call.outputs) for node in self._graph.nodes]

    def __call__(
        self, inputs: Sequence[Data], after_each: Callable[[], None] | None = None
    ) -> Sequence[Data]:
        slots = self._constants | dict(zip(self._graph.inputs, inputs, strict=True))
        for node, finished in self._steps:
            outputs = self._backend.run(node.call, [slots[slot] for slot in node.inputs])
            slots.update(zip(node.outputs, outputs, strict=True))
            for slot in finished:
                del slots[slot]
            if after_each is not None:
                after_each()
        return [slots[slot] for slot in self._graph.outputs]


Factory = Callable[[], Backend[Any]]

_factories: dict[str, Factory] = {}
_started: dict[str, Backend[Any]] = {}
_starting = ProcessLock()


def _entry_points() -> dict[str, Any]:
    from importlib.metadata import entry_points  # Slow to import, and not always needed.

    return {entry.name: entry for entry in entry_points(group="texelflow.backends")}


def list_backends() -> list[str]:
    """The names of all installed and registered backends, whether or not they can start."""
    return sorted(_entry_points().keys() | _factories.keys())


def register_backend(name: str, factory: Factory) -> None:
    """Make a backend selectable by name in this process. `factory` is called on first use."""
    with _starting.here():
        if name in list_backends():
            raise ValueError(f"a backend named {name!r} already exists")
        _factories[name] = factory


def load_backend(name: str) -> Backend[Any]:
    """The backend of this name, started on first use."""
    if name not in _started:
        with _starting.here():
            if name not in _started:
                _started[name] = _start(name)
    return _started[name]


def host_backend() -> Backend[Any]:
    """Core's one dependency on a backend: for strings, shape arithmetic and working out specs."""
    return load_backend("cpu")


def started_backends() -> dict[str, Backend[Any]]:
    return dict(_started)


def _start(name: str) -> Backend[Any]:
    if name not in _factories and name not in _entry_points():
        installed = ", ".join(list_backends()) or "none (install texelflow with pip)"
        raise ValueError(f"unknown backend {name!r}; installed backends: {installed}")
    try:
        started = (_factories.get(name) or _entry_points()[name].load())()
    except Exception as error:  # One broken package must not hide the other backends.
        raise BackendError(f"backend {name!r} cannot start: {error}") from error
    started.name = name
    # Once glibc has seen a block this large freed, it keeps smaller ones for reuse. Else it hands
    # each freed array back to the system, and the page faults cost more than most kernels.
    np.empty(30 * 2**20, np.uint8)
    return started
