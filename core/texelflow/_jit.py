"""`jit`: trace a function once per input signature, then replay it on the backend."""

import functools
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from texelflow._backend import Backend
from texelflow._context import CONTEXT, active_backend, run_in_context
from texelflow._signature import as_argument, signature
from texelflow._tensor import Tensor, TracingError
from texelflow._trace import Trace
from texelflow._tree import flatten, unflatten

MAX_TRACES = 32

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class _Compiled:
    """One trace of a function, ready to replay."""

    def __init__(self, trace: Trace, result: Any) -> None:
        self._backend = trace.backend
        self._sources = trace.sources
        self._sinks = list(trace.sinks)
        leaves, self._structure = flatten(result)
        leaves = [*trace.sinks.values(), *leaves]
        traced = {i: x for i, x in enumerate(leaves) if isinstance(x, Tensor) and x._traced}
        self._fixed = [None if i in traced else leaf for i, leaf in enumerate(leaves)]
        self._computed = [(i, x.spec) for i, x in traced.items()]
        graph = trace.graph(list(traced.values()))
        self._replay = trace.backend.compile(graph)
        self._checks = trace.checks

    def __call__(self, arguments: Sequence[Tensor]) -> Any:
        backend = self._backend
        inputs = [*arguments, *(source() for source in self._sources)]
        for check, positions in self._checks:
            check([None if i is None else inputs[i] for i in positions])
        results = self._replay([x._data_on(backend) for x in inputs])
        leaves: list[Any] = [x.copy() if isinstance(x, np.ndarray) else x for x in self._fixed]
        for (i, spec), data in zip(self._computed, results, strict=True):
            leaves[i] = Tensor(spec, None, {backend: data})
        for sink, value in zip(self._sinks, leaves, strict=False):
            sink(value)
        return unflatten(self._structure, leaves[len(self._sinks) :])


def _compile(function: Callable[..., Any], backend: Backend[Any], arguments: Any) -> _Compiled:
    # A function may make its variables on its first call. One that makes them anew every time
    # would have them keep their values between replays, unlike outside jit.
    for _ in range(2):
        trace = Trace(backend)
        leaves, structure = flatten(arguments)
        stand_ins = [trace.argument(x.spec) if isinstance(x, Tensor) else x for x in leaves]
        args, kwargs = unflatten(structure, stand_ins)
        call = functools.partial(function, *args, **kwargs)
        result = run_in_context(call, backend=backend, recorder=trace)
        if not any(variable.assign in trace.sinks for variable in trace.new_variables):
            return _Compiled(trace, result)
    raise TracingError(
        "a function under jit creates and assigns a variable on every call; create it outside, "
        "or use a plain tensor"
    )


class _Traces:
    """The latest traces of a function. A pickled copy starts with none."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._compiled: OrderedDict[Hashable, _Compiled] = OrderedDict()
        # By process, since one that is held at a fork stays held in the child.
        self._locks: dict[int, threading.RLock] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Traces, (self._function,)

    def run(self, arguments: Any) -> Any:
        leaves, structure = flatten(arguments)
        leaves = [as_argument(leaf) for leaf in leaves]
        context = CONTEXT.get()
        if context.hooks or context.recorder:  # A tape or an outer trace must see each kernel.
            args, kwargs = unflatten(structure, leaves)
            return self._function(*args, **kwargs)
        backend, traces = active_backend(), self._compiled
        key = (backend, structure, *map(signature, leaves))
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            if key not in traces:
                traces[key] = _compile(self._function, backend, unflatten(structure, leaves))
                if len(traces) > MAX_TRACES:
                    traces.popitem(last=False)
            traces.move_to_end(key)
            compiled = traces[key]
        return compiled([leaf for leaf in leaves if isinstance(leaf, Tensor)])


def jit(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Trace `function` once for each backend and input signature, and replay it after that.

    Tensors and arrays, also within tuples, lists and dicts, are the inputs. Any other argument is
    part of the signature, so a new value traces again, as does an object with a new attribute. The
    Python code runs only while tracing: tensors that it closes over are constants, variables are
    read on every call, and reading a value that depends on the inputs raises TracingError. The
    latest 32 traces are kept.
    """
    traces = _Traces(function)

    @functools.wraps(function)
    def replaying(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Any:
        return traces.run((args, kwargs))

    return replaying
