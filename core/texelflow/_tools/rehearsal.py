"""Finds out which calls a backend would be given, without running that backend."""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from texelflow._base.dtypes import DType
from texelflow._base.kernel import Kernel, KernelTable
from texelflow._base.spec import Array, Spec
from texelflow._ops._seeds import private_seeds
from texelflow._runtime.backend import Backend, Replay
from texelflow._runtime.context import ORIGIN, run_in_context
from texelflow._runtime.dispatch import DECOMPOSITIONS, UnsupportedKernelError, dispatch
from texelflow._runtime.graph import Graph, Node
from texelflow._runtime.registry import host_backend, load_backend
from texelflow._runtime.tensor import Tensor
from texelflow._runtime.variable import always_undone

Observer = Callable[[Kernel, Sequence[Array], str | None], object]


def _unobserved(kernel: Kernel, inputs: Sequence[Array], origin: str | None) -> None:
    pass


class _Borrowed(KernelTable):
    """Has one function for all the calls that another table has any for."""

    def __init__(self, lender: KernelTable, function: Callable[..., Any], lenient: bool) -> None:
        super().__init__()
        self._lender, self._function, self._lenient = lender, function, lenient

    def find(self, kernel: Kernel, specs: Sequence[Spec]) -> Callable[..., Any] | None:
        stands_in = self._lenient and DECOMPOSITIONS.find(kernel, specs) is None
        return self._function if stands_in or self._lender.find(kernel, specs) else None


class Understudy(Backend[Array]):
    """Is given what a backend with these kernels would be, and has the host compute it."""

    def __init__(
        self,
        name: str,
        kernels: KernelTable,
        dtypes: Collection[DType] = Backend.dtypes,
        lenient: bool = False,
    ) -> None:
        """A `lenient` one also takes the calls that such a backend cannot run at all."""
        self.name, self.kernels = name, _Borrowed(kernels, self.compute, lenient)
        self.dtypes = dtypes
        self.observe: Observer = _unobserved

    def upload(self, array: Array) -> Array:
        return array

    def download(self, data: Array, spec: Spec) -> Array:
        return data.copy()

    def compile(self, graph: Graph[Array]) -> Replay[Array]:
        def knowing_its_origin(node: Node) -> Node:
            function = functools.partial(self.compute, origin=node.origin)
            return replace(node, call=replace(node.call, function=function))

        return super().compile(replace(graph, nodes=tuple(map(knowing_its_origin, graph.nodes))))

    def compute(self, kernel: Kernel, *inputs: Array, origin: str | None = None) -> list[Array]:
        self.observe(kernel, inputs, origin or ORIGIN.get())
        host = host_backend()
        # As the host's own results, so that an index out of range is not refused.
        tensors = tuple(Tensor(Spec.exactly(x), None, {host: host.upload(x)}) for x in inputs)
        run = functools.partial(dispatch, kernel, tensors)
        return [y._read() for y in run_in_context(run, backend=host, hooks=(), recorder=None)]


def rehearse(function: Callable[[], object], backend: str, observe: Observer) -> None:
    """Call `observe(kernel, inputs, origin)` for each call that `function()` gives this backend.

    Those are the calls after decomposition and, under `jit` or in a model, after the rewrites.
    `origin` names their node or layer, or is None. The backend itself runs nothing: cpu computes
    the values. If it cannot run some kernel, the function is called again, and that call is
    observed like the others. Random numbers are the same each time, and assignments are undone.
    """

    def attempt(lenient: bool) -> None:
        actor = load_backend(backend)
        understudy = Understudy(backend, actor.kernels, actor.dtypes, lenient)
        understudy.observe = observe
        try:
            with private_seeds(0):
                run_in_context(lambda: always_undone(function), backend=understudy, hooks=())
        finally:  # Caches keep the understudy, and must not keep what was observed.
            understudy.observe = _unobserved

    try:
        attempt(lenient=False)  # Leniency would let in rewrites that the backend does not get.
    except UnsupportedKernelError:
        attempt(lenient=True)
