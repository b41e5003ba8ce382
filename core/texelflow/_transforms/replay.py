"""A finished trace, compiled and ready to run on new arguments."""

from collections.abc import Sequence
from typing import Any

from texelflow._runtime.tensor import Tensor
from texelflow._transforms.trace import Trace


class Replay:
    """Gives `outputs` anew for each call. Those that are no stand-ins come back as they are."""

    def __init__(self, trace: Trace, outputs: Sequence[Any]) -> None:
        traced = {i: x for i, x in enumerate(outputs) if isinstance(x, Tensor) and x._traced}
        self._fixed = [None if i in traced else x for i, x in enumerate(outputs)]
        self._computed = [(i, x.spec) for i, x in traced.items()]
        self._backend = trace.backend
        self._run = trace.backend.compile(trace.graph(list(traced.values())))
        self._sources, self._checks = trace.sources, trace.checks

    def __call__(self, arguments: Sequence[Tensor]) -> list[Any]:
        """Takes a tensor for each `trace.argument`, in order."""
        backend = self._backend
        inputs = [*arguments, *(source() for source in self._sources)]
        for check, positions in self._checks:
            check([None if i is None else inputs[i] for i in positions])
        results = self._run([x._data_on(backend) for x in inputs])
        outputs: list[Any] = self._fixed.copy()
        for (i, spec), data in zip(self._computed, results, strict=True):
            outputs[i] = Tensor(spec, None, {backend: data})
        return outputs
