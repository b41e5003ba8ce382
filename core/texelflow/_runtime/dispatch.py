"""The path of a kernel call: hooks, validation, then a backend or a trace.

A replayed trace does not come by here, and a tape may run a decomposition in a kernel's place.
"""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from texelflow._base.carriers import Relabel
from texelflow._base.dtypes import (
    BASIC,
    DOUBLES,
    DTYPES,
    FLOATS,
    INTEGERS,
    KEPT_DTYPES,
    NUMPY_DTYPES,
    DType,
    at_least,
    exact_dtype,
    narrowing,
    promote,
)
from texelflow._base.kernel import KERNELS, HostKernel, Kernel, KernelTable, Trait
from texelflow._base.spec import Array, Spec
from texelflow._runtime.backend import Backend
from texelflow._runtime.context import CONTEXT, Context, Tensors, active_backend, run_in_context
from texelflow._runtime.graph import Call, Route
from texelflow._runtime.operators import OPS
from texelflow._runtime.registry import host_backend
from texelflow._runtime.tensor import (
    Tensor,
    TensorLike,
    TracingError,
    as_tensor,
    from_host,
    host_dtype,
    stored_spec,
)
from texelflow.kernels.custom import _Custom
from texelflow.kernels.unary import Cast

#: Kernels written in other kernels, for backends that lack them.
DECOMPOSITIONS = KernelTable()
#: Rewrites that apply on every backend, so that no backend has to handle these calls.
SIMPLIFICATIONS = KernelTable()
#: Kernels on dtypes that a backend lacks, written in kernels on those that it has.
EMULATIONS = KernelTable()

_spec_of = operator.attrgetter("spec")


class UnsupportedKernelError(RuntimeError):
    """The backend lacks a kernel, and core cannot build it from others."""


def apply(kernel: Kernel, *inputs: TensorLike) -> Tensor:
    """Run a kernel that has one output."""
    [output] = dispatch(kernel, _as_tensors(kernel, inputs))
    return output


def apply_many(kernel: Kernel, *inputs: TensorLike) -> Tensors:
    """Run a kernel and return all of its outputs."""
    return dispatch(kernel, _as_tensors(kernel, inputs))


def _as_tensors(kernel: Kernel, inputs: Sequence[TensorLike]) -> Tensors:
    """A host value that is to meet a float16 or a float64 does not go by way of float32."""
    tensors = tuple(map(as_tensor, inputs))
    if kernel.widen and len(tensors) > 1:
        for x in tensors:
            if x.spec.dtype not in BASIC and x.spec.dtype in FLOATS:
                return _beside(x.spec.dtype, kernel, inputs)
    return tensors


def _beside(dtype: DType, kernel: Kernel, inputs: Sequence[TensorLike]) -> Tensors:
    floors = (kernel.widen.get(name.rstrip("[]?")) for name in kernel.input_names(len(inputs)))
    return tuple(
        as_tensor(x, host_dtype(x, dtype) if floor in FLOATS else None)
        for x, floor in zip(inputs, floors, strict=True)
    )


def run_kernel(
    name: str,
    inputs: Mapping[str, TensorLike | Sequence[TensorLike] | None],
    attrs: Mapping[str, Any] | None = None,
) -> Any:
    """Run a kernel by its TensorFlow.js name, with inputs and attributes in snake_case.

    Returns a tensor, or a tuple of them from a kernel that can have several outputs.
    """
    if name not in KERNELS:
        raise ValueError(f"unknown kernel {name!r}; tx.kernel_names() lists them")
    kernel = KERNELS[name](**(attrs or {}))
    given: dict[str, Any] = {key: value for key, value in inputs.items() if value is not None}
    outputs = apply_many(kernel, *kernel.bind(given))
    return outputs if kernel.several_outputs else outputs[0]


def kernel_names() -> list[str]:
    """The names that `run_kernel` takes."""
    return sorted(KERNELS)


def dispatch(kernel: Kernel, inputs: Tensors) -> Tensors:
    if kernel.widen or kernel.indexes:
        inputs = _widened(kernel, inputs)
    context = CONTEXT.get()
    if context.hooks:
        return _through_hooks(kernel, inputs, context, len(context.hooks))
    return _execute(kernel, inputs, context)


def _widened_specs(kernel: Kernel, specs: Sequence[Spec]) -> tuple[Spec, ...]:
    if _need_no_widening(kernel, specs):
        return tuple(specs)
    names = [name.rstrip("[]?") for name in kernel.input_names(len(specs))]
    dtypes = [
        at_least(x.dtype, kernel.widen.get(n, "bool")) for n, x in zip(names, specs, strict=True)
    ]
    floats = [
        i for i, n in enumerate(names) if kernel.widen.get(n) in FLOATS and dtypes[i] in FLOATS
    ]
    # An integer takes the dtype of the floats beside it.
    common = promote(*(specs[i].dtype for i in floats if specs[i].dtype in FLOATS), "bool")
    for i, name in enumerate(names):
        if i in floats and common in FLOATS:
            dtypes[i] = common
        elif name in kernel.indexes and dtypes[i] in INTEGERS:
            dtypes[i] = "int32"
    return tuple(map(Spec.with_dtype, specs, dtypes))


def _need_no_widening(kernel: Kernel, specs: Sequence[Spec]) -> bool:
    usual = ("float32",) if kernel.widen else BASIC
    return all(x.dtype in usual for x in specs)


def _widened(kernel: Kernel, inputs: Tensors) -> Tensors:
    if _need_no_widening(kernel, given := [x.spec for x in inputs]):
        return inputs
    specs = _widened_specs(kernel, given)
    return tuple(
        as_int32(x)
        if x.spec.kind == spec.kind == "integer" and x.spec != spec
        else x.astype(KEPT_DTYPES[spec.dtype])
        for x, spec in zip(inputs, specs, strict=True)
    )


def as_int32(indices: Tensor) -> Tensor:
    """Integers that saturate, so that an index which is far out of range stays so."""
    own, int32 = DTYPES[indices.spec.dtype], DTYPES["int32"]
    limits = max(own.min, int32.min), min(own.max, int32.max)
    if indices._host is not None:
        return from_host(indices._host.clip(*limits))
    fitting: Tensor = indices if own.max <= int32.max else OPS["clip"](indices, *limits)
    short = fitting.astype("int32")
    if short._traced and (recorder := CONTEXT.get().recorder):
        recorder.check_as(short, indices)
    return short


def _through_hooks(kernel: Kernel, inputs: Tensors, context: Context, count: int) -> Tensors:
    if not count:
        return _execute(kernel, inputs, context)
    proceed = functools.partial(_through_hooks, kernel, inputs, context, count - 1)
    return context.hooks[count - 1](kernel, inputs, proceed)


def _execute(kernel: Kernel, inputs: Tensors, context: Context) -> Tensors:
    backend = context.backend or active_backend()
    call = resolve(backend, kernel, tuple(map(_spec_of, inputs)))
    if type(kernel).check_values is not Kernel.check_values:
        check_values(call, inputs)
        if context.recorder is not None:
            context.recorder.check_at_replay(functools.partial(check_values, call), inputs)
    if context.recorder is not None and _is_recorded(call, inputs):
        if call.route == "host":
            _require_replayable(kernel, backend)
        return context.recorder.record(call, inputs)
    if call.route == "decomposed":
        decompose = functools.partial(call.function, kernel, *inputs)
        with narrowing():
            parts = run_in_context(decompose, hooks=()) if context.hooks else decompose()
        # Aliases, since a decomposition may hand back an input, which a tape already knows.
        return tuple(y._alias() for y in as_tuple(parts))
    if call.route == "empty":
        return tuple(
            from_host(np.empty(s.shape, NUMPY_DTYPES[s.dtype]), s.dtype) for s in call.outputs
        )
    if context.stopwatch is not None:
        return context.stopwatch(kernel, inputs, functools.partial(_run, call, inputs, backend))
    return _run(call, inputs, backend)


def _run(call: Call, inputs: Tensors, backend: Backend[Any]) -> Tensors:
    if call.route == "host":
        arrays = _naming_errors(
            call.kernel, call.inputs, call.function, *(x._read() for x in inputs)
        )
        # Beside the basic dtypes, a kernel need not narrow what numpy gives it.
        exact = any(x.dtype not in BASIC for x in call.inputs)
        return tuple(
            from_host(y, exact_dtype(y.dtype) if exact else None) for y in as_tuple(arrays)
        )
    data = [x._data_on(backend) for x in inputs]
    results = data if type(call.kernel) is Relabel else backend.run(call, data)
    return tuple(
        [Tensor(s, None, {backend: d}) for s, d in zip(call.outputs, results, strict=True)]
    )


def _require_replayable(kernel: Kernel, backend: Backend[Any]) -> None:
    """A backend's own `compile` is promised native calls. Core's plan can also run a numpy twin."""
    if not isinstance(kernel, _Custom):
        raise TracingError(f"{kernel.name} runs on the host here, so call it outside jit")
    if type(backend).compile is not Backend.compile:
        raise UnsupportedKernelError(
            f"backend {backend.name!r} has no GLSL, and cannot compile the numpy code of "
            f"{kernel.name}; register the kernel, or call it outside jit"
        )


def _is_recorded(call: Call, inputs: Tensors) -> bool:
    """A trace takes a call as it is, unless that is simplified, emulated or constant."""
    if call.route == "empty" or not any(x._traced for x in inputs):
        return False
    return call.route != "decomposed" or not (
        Trait.IGNORES_VALUES in call.kernel.traits
        or SIMPLIFICATIONS.find(call.kernel, call.inputs)
        or EMULATIONS.find(call.kernel, call.inputs) is call.function
    )


def check_values(call: Call, inputs: Sequence[Tensor | None]) -> None:
    values = [None if x is None else x._host for x in inputs]
    _naming_errors(call.kernel, call.inputs, call.kernel.check_values, call.inputs, values)


def infer(kernel: Kernel, specs: Sequence[Spec]) -> tuple[Spec, ...]:
    """Validate a call and describe its outputs."""
    kernel.input_names(len(specs))  # It checks their number.
    specs = _widened_specs(kernel, specs)
    outputs: Spec | tuple[Spec, ...] = _naming_errors(kernel, specs, kernel.infer, *specs)
    return (outputs,) if isinstance(outputs, Spec) else outputs


def route_of(backend: Backend[Any], kernel: Kernel, specs: Sequence[Spec]) -> Route:
    """How a backend would run this call. Raises UnsupportedKernelError if it could not."""
    return resolve(backend, kernel, _widened_specs(kernel, specs)).route


@functools.lru_cache(maxsize=4096)
def resolve(backend: Backend[Any], kernel: Kernel, specs: tuple[Spec, ...]) -> Call:
    """Validate a call, and choose how it runs on this backend."""
    outputs = infer(kernel, specs)
    by = functools.partial(Call, kernel, specs, outputs)
    if isinstance(kernel, HostKernel):
        return by("host", kernel.compute)
    if not any(spec.size for spec in outputs):
        return by("empty", kernel.infer)
    if type(kernel) is Relabel:
        return by("native", kernel.infer)
    if (
        isinstance(kernel, Cast)
        and specs[0].dtype in DOUBLES - {*backend.dtypes}
        and kernel.dtype not in DOUBLES
    ):
        return by("host", functools.partial(_on_host, kernel))
    lacking = [spec for spec in specs + outputs if stored_spec(spec, backend) is not spec]
    if function := SIMPLIFICATIONS.find(kernel, specs):
        return by("decomposed", function)
    if lacking and (function := EMULATIONS.find(kernel, specs)):
        return by("decomposed", function)
    # The numpy kernels work on object arrays too, so they serve for strings on every backend.
    on_strings = any(spec.dtype == "string" for spec in specs + outputs)
    if function := (host_backend() if on_strings else backend).kernels.find(kernel, specs):
        return (
            by("host", functools.partial(function, kernel))
            if on_strings
            else by("native", function)
        )
    if function := DECOMPOSITIONS.find(kernel, specs):
        return by("decomposed", function)
    if isinstance(kernel, _Custom) and kernel.glsl:  # The backend has no GLSL, so the twin runs.
        twin = resolve(host_backend(), kernel, specs)
        return by("host", lambda *arrays: host_backend().run(twin, arrays))
    raise UnsupportedKernelError(
        f"backend {backend.name!r} cannot run {kernel.name} on {list(specs)}; "
        "register the kernel, or use another backend"
    )


def _on_host(kernel: Kernel, x: Array) -> Array:
    run = functools.partial(apply, kernel, from_host(x, exact_dtype(x.dtype)))
    return run_in_context(
        run, backend=host_backend(), hooks=(), recorder=None, stopwatch=None
    ).numpy()


KernelTable._on_revision.append(resolve.cache_clear)


def as_tuple(result: Any) -> tuple[Any, ...]:
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def _naming_errors(
    kernel: Kernel, specs: Sequence[Spec], function: Callable[..., Any], *args: Any
) -> Any:
    try:
        return function(*args)
    except (ValueError, TypeError, IndexError) as error:
        kind = next(k for k in (IndexError, TypeError, ValueError) if isinstance(error, k))
        listed = ", ".join(map(str, specs[:8])) + (", ..." if len(specs) > 8 else "")
        named = kind(f"{kernel.name}({listed}): {error}")
        raise named.with_traceback(error.__traceback__) from None
