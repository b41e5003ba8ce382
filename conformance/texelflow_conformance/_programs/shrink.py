"""Makes a failing program shorter, smaller and plainer, for as long as it fails in the same way."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

import texelflow as tx
from texelflow.extend import NUMPY_DTYPES, Kernel, Spec
from texelflow.kernels.shape import Reshape
from texelflow_conformance._checks import REFUSALS
from texelflow_conformance._programs.bounds import all_bounds
from texelflow_conformance._programs.judge import attempt_program
from texelflow_conformance._programs.program import Input, Program, Step, Value, spec_of
from texelflow_conformance._runner import Result
from texelflow_conformance._shrink import cuts, plainer_values, renumbered, symptom_of

#: Each may cost several shader programs.
_MAX_ATTEMPTS = 250


def _steps(program: Program) -> dict[int, Step]:
    return {i: x for i, x in enumerate(program.values) if isinstance(x, Step)}


def _with(program: Program, i: int, value: Value) -> Program:
    return replace(program, values=[*program.values[:i], value, *program.values[i + 1 :]])


def _simpler_mode(program: Program) -> Iterator[Program]:
    if program.mode != "eager":
        yield replace(program, mode="eager")
    if program.check == "gradient":
        yield replace(program, mode="jit")
        with contextlib.suppress(Exception):  # That may be the very failure.
            yield program.spelled_out()
        if program.mode != "gradient":
            yield replace(program, mode="gradient")


def _shorter(program: Program) -> Iterator[Program]:
    steps = _steps(program)
    for i in steps:
        if [i] != list(program.outputs):
            yield replace(program, outputs=[i])
    bounds = all_bounds(program)
    for i in reversed(steps):  # A step becomes an input with its values.
        if i not in program.outputs:
            array = np.nan_to_num(bounds[i].middle).astype(NUMPY_DTYPES[bounds[i].spec.dtype])
            yield _with(program, i, Input(np.asarray(array)))
    for i, step in steps.items():  # Its readers read one of its inputs.
        for source in dict.fromkeys(step.reads):
            values = [
                x._replace(reads=tuple(source if j == i else j for j in x.reads))
                if isinstance(x, Step)
                else x
                for x in program.values
            ]
            if i not in program.outputs:
                yield replace(program, values=values)


def _variants(kernel: Kernel, old: int, new: int) -> Iterator[Kernel]:
    yield kernel
    yield renumbered(kernel, old, new)
    if isinstance(kernel, Reshape):
        rank = len(kernel.shape)
        yield from (Reshape((*(1,) * n, -1, *kernel.shape[n + 1 :])) for n in range(rank))


def _fitted(step: Step, specs: Sequence[Spec], old: int, new: int) -> Step:
    for kernel in _variants(step.kernel, old, new):
        with contextlib.suppress(*REFUSALS):
            spec_of(changed := step._replace(kernel=kernel), specs)
            return changed
    return step


def _refitted(values: Sequence[Value], old: int, new: int) -> Iterator[Value]:
    """Each step with attributes that suit its inputs, after a cut from one length to another."""
    specs: list[Spec] = []
    for value in values:
        fitted = _fitted(value, specs, old, new) if isinstance(value, Step) else value
        specs.append(spec_of(fitted, specs))
        yield fitted


def _smaller(program: Program) -> Iterator[Program]:
    inputs = {i: x for i, x in enumerate(program.values) if isinstance(x, Input)}
    for arrays, old, new in cuts([x.array for x in inputs.values()]):
        cut = {i: inputs[i]._replace(array=x) for i, x in zip(inputs, arrays, strict=True)}
        with contextlib.suppress(*REFUSALS):
            values = [cut.get(i, x) for i, x in enumerate(program.values)]
            yield replace(program, values=list(_refitted(values, old, new)))


def _shorter_attributes(program: Program) -> Iterator[Program]:
    """For lengths that no input has, such as those of a broadcast."""
    for i, step in _steps(program).items():
        for old in set(program.specs[i].shape) - {0, 1}:
            for new in (1, old // 2):
                with contextlib.suppress(*REFUSALS):
                    yield _with(program, i, step._replace(kernel=renumbered(step.kernel, old, new)))


def _plainer(program: Program) -> Iterator[Program]:
    for i, x in enumerate(program.values):
        if isinstance(x, Input):
            yield from [_with(program, i, x._replace(constant=False))] * x.constant
            yield from (_with(program, i, x._replace(array=a)) for a in plainer_values(x.array))


def _is_valid(program: Program) -> bool:
    with contextlib.suppress(*REFUSALS):
        specs, bounds = program.specs, all_bounds(program)
        for step in program.steps:
            # Even a computed index stays in range, since jit may work it out on the host.
            known = [bounds[i].low if bounds[i].is_exact else None for i in step.reads]
            typed = [
                None if x is None else x.astype(specs[i].dtype)
                for i, x in zip(step.reads, known, strict=True)
            ]
            step.kernel.check_values([specs[i] for i in step.reads], typed)
        floats = all(specs[i].dtype == "float32" for i in program.outputs)
        return program.check != "gradient" or (floats and bool(program.moving))
    return False


def _fingerprint(program: Program) -> tuple[object, ...]:
    values = (
        (x.array.shape, hash(x.array.tobytes()), x.constant) if isinstance(x, Input) else x
        for x in program.values
    )
    return program.mode, tuple(program.outputs), *values


def shrink_program(program: Program, result: Result) -> tuple[Program, Result]:
    """The bounds hold for any valid program, so whatever still fails is a fault."""
    symptom, seen = symptom_of(result), {_fingerprint(program)}
    attempts, ways = 0, (_simpler_mode, _shorter, _smaller, _shorter_attributes, _plainer)
    with tx.backend(result.backend):
        while True:
            for changed in (changed for way in ways for changed in way(program)):
                smaller = changed.pruned()
                if _fingerprint(smaller) in seen:
                    continue
                seen.add(_fingerprint(smaller))
                if not _is_valid(smaller):
                    continue
                if (attempts := attempts + 1) > _MAX_ATTEMPTS:
                    return program, result
                if symptom_of(found := attempt_program(smaller, result.backend)) == symptom:
                    program, result = smaller, found
                    break
            else:
                return program, result
