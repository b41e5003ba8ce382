"""`jit`: trace a function once per input signature, then replay it on the backend."""

import functools
import os
import threading
import warnings
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from texelflow._base.tree import flatten, unflatten
from texelflow._runtime.backend import Backend
from texelflow._runtime.context import CONTEXT, active_backend, run_in_context
from texelflow._runtime.tensor import Tensor, TracingError
from texelflow._transforms.signature import as_argument, signature
from texelflow._transforms.trace import Trace

MAX_TRACES = 32
_SUSPICIOUS_MISSES = 10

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


def _traced(
    function: Callable[..., Any], backend: Backend[Any], structure: Any, leaves: list[Any]
) -> tuple[Trace, Any]:
    trace = Trace(backend)
    stand_ins = [trace.argument(x.spec) if isinstance(x, Tensor) else x for x in leaves]
    args, kwargs = unflatten(structure, stand_ins)
    call = functools.partial(function, *args, **kwargs)
    return trace, run_in_context(call, backend=backend, recorder=trace)


class _Traces:
    """The latest traces of a function. A pickled copy starts with none."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._compiled: OrderedDict[Hashable, _Compiled] = OrderedDict()
        self._made_variables_for: Hashable = None
        # How many calls in a row have traced, all with these inputs' specs.
        self._misses = 0
        self._missed: object = None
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
        backend = active_backend()
        key = (backend, structure, *map(signature, leaves))
        inputs = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            if (compiled := self._compiled.get(key)) is not None:
                self._compiled.move_to_end(key)
                self._misses = 0
            else:
                self._count_miss([backend, *(x.spec for x in inputs)])
                compiled = self._keep(key, *_traced(self._function, backend, structure, leaves))
        return compiled(inputs)

    def _keep(self, key: Hashable, trace: Trace, result: Any) -> _Compiled:
        """A call that makes variables is unlike the later ones, so its trace serves only once."""
        compiled = _Compiled(trace, result)
        again, self._made_variables_for = self._made_variables_for == key, None
        if trace.new_variables and not again:
            self._made_variables_for = key
        elif any(variable.assign in trace.sinks for variable in trace.new_variables):
            # Replays would keep their values from call to call, unlike outside jit.
            raise TracingError(
                "a function under jit creates and assigns a variable on every call; create it "
                "outside, or use a plain tensor"
            )
        else:
            self._compiled[key] = compiled
            if len(self._compiled) > MAX_TRACES:
                self._compiled.popitem(last=False)
        return compiled

    def _count_miss(self, inputs: object) -> None:
        self._misses = self._misses + 1 if inputs == self._missed else 1
        self._missed = inputs
        if self._misses == _SUSPICIOUS_MISSES:
            warnings.warn(
                f"jit has traced {getattr(self._function, '__name__', 'a function')} on each of "
                f"{_SUSPICIOUS_MISSES} calls with the same shapes, since another argument or one "
                "of its attributes keeps changing. Pass a number as a tensor, and keep an object's "
                "state in a Variable, or under a name that starts with an underscore",
                RuntimeWarning,
                stacklevel=4,
            )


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
