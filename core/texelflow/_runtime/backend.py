"""What a backend is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Generic, Self

from texelflow._base.arrays import frozen_copy
from texelflow._base.dtypes import BASIC, DType
from texelflow._base.kernel import KernelTable
from texelflow._base.quantized import Quantization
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
    #: Those that it stores and runs itself. Core builds the other integers and float16 from the
    #: basic four. int64 and uint64 go together, and float64 and complex128 need all the others.
    #: Of float16 it gets only casts, fills and the kernels that move elements.
    dtypes: Collection[DType] = BASIC - {"string"}
    #: Whether it runs on hardware that makes it a better default than `cpu`.
    accelerated = False
    #: Whether only one process can have it, as when a person must connect it.
    exclusive = False
    #: Whether `download` gives back the very bits that `upload` got, for as long as the process
    #: lives. An ONNX model then keeps no copy of its weights on the host.
    holds_weights = False
    #: Conformance cases known to fail: a reason for each glob pattern of case ids.
    expected_failures: Mapping[str, str] = {}

    @abstractmethod
    def upload(self, array: Array) -> Data:
        """Store a read-only, C-ordered array of one of its `dtypes`."""

    @abstractmethod
    def download(self, data: Data, spec: Spec) -> Array:
        """Return the values as a new array, which the caller may change."""

    def upload_small(self, array: Array) -> Data:
        """`upload` for a weight, which is worth storing in fewer bits where that loses nothing."""
        return self.upload(array)

    def upload_quantized(self, array: Array, quantization: Quantization) -> Data:
        """`upload_small` for a float32 weight whose very bits follow from codes and scales."""
        return self.upload_small(array)

    def download_all(self, data: Sequence[Data], specs: Sequence[Spec]) -> list[Array]:
        """`download` for several, which lets a device that is slow to answer be asked once."""
        return list(map(self.download, data, specs))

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

    def show_progress(self, text: str, share: float) -> None:
        """Hear how far a long run has got, from 0 to 1. It is for a device with a screen."""


class Tunable(Backend[Data]):
    """A backend on a driver that may be faulty, with settings that `texelflow tune` can time.

    A profile holds only while the "device" and "driver" of `describe` stay the same.
    """

    @abstractmethod
    def self_test(self) -> str | None:
        """Why its results cannot be trusted, or None. If it is accelerated, each start asks."""

    @abstractmethod
    def choices(self) -> Mapping[str, Sequence[int]]:
        """The values that each setting may take, its present one first."""

    @abstractmethod
    def variant(self, settings: Mapping[str, int]) -> Self:
        """A backend on the same device, with these of its settings changed."""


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
            run = self._on_host if node.call.route == "host" else self._backend.run
            outputs = run(node.call, [slots[slot] for slot in node.inputs])
            slots.update(zip(node.outputs, outputs, strict=True))
            for slot in finished:
                del slots[slot]
            if after_each is not None:
                after_each()
        return [slots[slot] for slot in self._graph.outputs]

    def _on_host(self, call: Call, inputs: Sequence[Data]) -> Sequence[Data]:
        arrays = call.function(*self._backend.download_all(inputs, call.inputs))
        return [self._backend.upload(frozen_copy(y)) for y in arrays]
