"""The ways to call a kernel. Each returns what is then held against the expected values."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

import texelflow as tx
from texelflow.extend import (
    DECOMPOSITIONS,
    NUMPY_DTYPES,
    Array,
    Kernel,
    apply_many,
    infer,
    intercept,
    load_backend,
    route_of,
    small_weight,
)
from texelflow.kernels.shape import Reshape
from texelflow_conformance import _staging
from texelflow_conformance._accuracy import deviation
from texelflow_conformance._entry import as_given
from texelflow_conformance._trial import Trial

REFUSALS = (ValueError, TypeError, IndexError)
Tensors = Sequence[tx.Tensor]


class Fault(Exception):
    """The backend did something wrong. The message says what."""


class Skip(Exception):
    """The check cannot be made, through no fault of the kernel under test."""


@contextlib.contextmanager
def _needing_other_kernels() -> Iterator[None]:
    try:
        yield
    except tx.UnsupportedKernelError as error:
        raise Skip(f"it needs another kernel: {error}") from None


def _tensors(trial: Trial, inputs: Sequence[Array]) -> list[tx.Tensor]:
    tensors = list(map(as_given, inputs))
    return [tx.where(True, x, x) if i in trial.computed else x for i, x in enumerate(tensors)]


def _read(outputs: Tensors) -> list[Array]:
    return [y.numpy() for y in outputs]


def _call_on_other_values(call: Callable[..., Tensors], trial: Trial) -> None:
    """This must not change an earlier result, nor leave anything behind for a later one."""
    others = [np.ones_like(x) if x.dtype.kind in "fcb" else x for x in trial.inputs]
    with contextlib.suppress(*REFUSALS):
        call(*_tensors(trial, others))


def plain(trial: Trial) -> list[Array]:
    return _read(apply_many(trial.kernel, *_tensors(trial, trial.inputs)))


def _require_intact(tensors: Tensors, arrays: Sequence[Array], problem: str) -> None:
    for position, (tensor, x) in enumerate(zip(tensors, arrays, strict=True)):
        got = tensor.numpy()
        if got.shape != x.shape or deviation(got, x, 0.0).share > 1:
            raise Fault(f"input {position} {problem}")
        got[...] = _staging.poison_like(got)  # What was downloaded is the caller's to change.


def _staged(stage: _staging.Stager, makers: str, trial: Trial) -> list[Array]:
    call = functools.partial(apply_many, trial.kernel)
    with _needing_other_kernels():
        for x in trial.inputs:
            _staging.litter(x)
        tensors = list(map(stage, trial.inputs))
        for spec in infer(trial.kernel, trial.specs):
            _staging.litter(np.zeros(spec.shape, NUMPY_DTYPES[spec.dtype]))
        # A download makes a lazy backend store its result, but may also make a view contiguous.
        seen = list(map(stage, trial.inputs)) if stage is _staging.transposed else tensors
    _require_intact(seen, trial.inputs, f"came wrong out of {makers}, which made it")
    outputs = call(*tensors)
    _require_intact(
        tensors, trial.inputs, "was changed by the call, or shares memory with its copy"
    )
    del tensors, seen  # An output that is a view must keep its storage alive.
    _call_on_other_values(call, trial)
    return _read(outputs)


def _replayed(function: Callable[..., Tensors], trial: Trial) -> list[Array]:
    replay = tx.jit(function)
    _call_on_other_values(replay, trial)
    outputs = replay(*_tensors(trial, trial.inputs))
    _call_on_other_values(replay, trial)
    return _read(outputs)


def jitted(trial: Trial) -> list[Array]:
    outputs = _replayed(functools.partial(apply_many, trial.kernel), trial)
    # Fusion may change rounding, so each may be as far from the truth as the kernel is allowed.
    for got, eager, allowed in zip(outputs, plain(trial), trial.allowed, strict=False):
        share, at = deviation(got, eager, 2 * allowed)
        if share > 1:
            raise Fault(f"at {list(at)} jit gives {got[at]!s}, and an eager call {eager[at]!s}")
    return outputs


def fused(trial: Trial) -> list[Array]:
    """Under jit with elementwise work on both sides, and all inputs but the first as constants."""
    first, *constants = _tensors(trial, trial.inputs)

    def through_selection(x: tx.Tensor) -> tx.Tensor:
        with _needing_other_kernels():
            return _staging.selected(_staging.everywhere(x.shape), x)

    def between(x: tx.Tensor) -> Tensors:
        outputs = apply_many(trial.kernel, through_selection(x), *constants)
        return list(map(through_selection, outputs))

    return _read(tx.jit(between)(first))


def on_small_weights(trial: Trial) -> list[Array]:
    """Each input is stored as a small weight if that changes no value, and must come back whole."""
    given = _tensors(trial, trial.inputs)
    pairs = zip(map(small_weight, given), given, strict=True)
    tensors = [small if np.array_equal(small, x) else x for small, x in pairs]
    outputs = apply_many(trial.kernel, *tensors)
    # A reshape's result comes from the backend, and may be its very storage.
    views = [apply_many(Reshape((1, *x.shape)), x)[0] for x in tensors]
    _require_intact(views, [x[None] for x in trial.inputs], "came back wrong from few bits")
    return _read(outputs)


def decomposed(trial: Trial) -> list[Array]:
    """As if the backend lacked this one kernel."""
    backend = load_backend(tx.get_backend())

    def lacking(
        kernel: Kernel, inputs: Tensors, proceed: Callable[[], tuple[tx.Tensor, ...]]
    ) -> tuple[tx.Tensor, ...]:
        specs = [x.spec for x in inputs]
        rewrite = DECOMPOSITIONS.find(kernel, specs) if kernel is trial.kernel else None
        if rewrite is None or route_of(backend, kernel, specs) != "native":
            return proceed()
        with _needing_other_kernels():
            outputs = rewrite(kernel, *inputs)
        return tuple(outputs) if isinstance(outputs, tuple | list) else (outputs,)

    with intercept(lacking):
        return plain(trial)


def pulled_back(trial: Trial) -> list[Array]:
    tensors = _tensors(trial, trial.inputs)

    def forward(*primals: tx.Tensor) -> Tensors:
        given = dict(zip(trial.moving, primals, strict=True))
        return apply_many(trial.kernel, *(given.get(i, x) for i, x in enumerate(tensors)))

    _, pullback = tx.vjp(forward, *(tensors[i] for i in trial.moving))
    return _read(pullback(tuple(map(as_given, trial.dy))))


CALLS: dict[str, Callable[[Trial], list[Array]]] = {
    "values": plain,
    "device": functools.partial(_staged, _staging.with_dirty_lanes, "Select"),
    "tiled": functools.partial(_staged, _staging.tiled, "Select or BatchMatMul"),
    "view": functools.partial(_staged, _staging.transposed, "Select or Transpose"),
    "jit": jitted,
    "decomposition": decomposed,
    "gradient": pulled_back,
    "fused": fused,
    "small": on_small_weights,
}
