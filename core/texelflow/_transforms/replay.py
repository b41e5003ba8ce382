"""A finished trace, compiled and ready to run on new arguments."""

from collections.abc import Sequence
from typing import Any

from texelflow._runtime.context import CONTEXT
from texelflow._runtime.plan import plan_of
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.trace import Trace


class Replay:
    """Gives `outputs` anew for each call. Those that are no stand-ins come back as they are."""

    def __init__(self, trace: Trace, outputs: Sequence[Any]) -> None:
        traced = {i: x for i, x in enumerate(outputs) if isinstance(x, Tensor) and x._traced}
        self._fixed = [None if i in traced else x for i, x in enumerate(outputs)]
        self._computed = [(i, x.spec) for i, x in traced.items()]
        self._backend = trace.backend
        graph = trace.graph(list(traced.values()))
        self._plan = plan_of(trace.backend.compile(graph), graph)
        self._sources, self._checks = trace.sources, trace.checks

    def __call__(self, arguments: Sequence[Tensor]) -> list[Any]:
        """Takes a tensor for each `trace.argument`, in order."""
        backend = self._backend
        inputs = [*arguments, *(source() for source in self._sources)]
        for check, positions in self._checks:
            check([None if i is None else inputs[i] for i in positions])
        data, stopwatch = [x._data_on(backend) for x in inputs], CONTEXT.get().stopwatch
        results = stopwatch.time_plan(backend, self._plan, data) if stopwatch else self._plan(data)
        outputs: list[Any] = self._fixed.copy()
        for (i, spec), result in zip(self._computed, results, strict=True):
            outputs[i] = Tensor(spec, None, {backend: result})
        return outputs
