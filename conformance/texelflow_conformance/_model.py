"""The cases that certify a backend for one model: the calls that the model gives it."""

import argparse
import functools
import hashlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

import texelflow as tx
from texelflow import extend
from texelflow.extend import Array, Kernel, Spec, load_backend, rehearse
from texelflow_conformance._cases import Case
from texelflow_conformance._checks import REFUSALS
from texelflow_conformance._entry import Example
from texelflow_conformance._runner import Result, attempt
from texelflow_conformance._selection import Selection
from texelflow_conformance._source import Source, Tally

#: `fused` is how a model runs most calls: under jit, with its weights as constants.
_USUAL_CHECKS = ("values", "fused")
_ALL_CHECKS = (*_USUAL_CHECKS, "device", "tiled", "view", "jit")
#: A case takes about as long as this many more elements would.
_CASE_COST = 50000


@dataclass(frozen=True)
class ModelCase(Case):
    #: The node or layer that makes the call.
    origin: str = ""


class _Call(NamedTuple):
    kernel: Kernel
    inputs: Sequence[Array]
    origin: str

    @property
    def variety(self) -> int:
        """An input of one value throughout, such as a recurrent layer's first state, hides much."""
        return sum(bool(x.size and (x != x.flat[0]).any()) for x in self.inputs)


def _distinct_calls(model: Any, inputs: Any, backend: str, each_node: bool) -> dict[str, _Call]:
    calls: dict[str, _Call] = {}

    def observe(kernel: Kernel, arrays: Sequence[Array], origin: str | None) -> None:
        call = _Call(kernel, arrays, origin or "")
        key = f"{kernel}{list(map(Spec.exactly, arrays))}{call.origin * each_node}"
        if key not in calls or call.variety > calls[key].variety:
            calls[key] = call

    rehearse(lambda: model.predict(inputs), backend, observe)
    return calls


def _without_denormals(x: Array) -> Array:
    """A GPU may read them as zeros, so no result is right for them."""
    if x.dtype.kind != "f":
        return x
    smallest = np.finfo(np.promote_types(x.dtype, np.float32)).tiny
    return np.where(np.abs(x) < smallest, np.copysign(x.dtype.type(0), x), x)


def _example(call: _Call) -> Example:
    try:
        call.kernel.check_values(list(map(Spec.exactly, call.inputs)), call.inputs)
        computed: tuple[int, ...] = ()
    except REFUSALS:  # The model computes indices that the host would refuse.
        computed = tuple(range(len(call.inputs)))
    return Example(call.kernel, *map(_without_denormals, call.inputs), computed=computed, kept=True)


def _cases(calls: dict[str, _Call], selection: Selection) -> Iterator[ModelCase]:
    kernels, chosen = selection.kernel_names(), selection.check_names()
    checks = _ALL_CHECKS if selection.full or selection.checks else _USUAL_CHECKS
    for key in list(calls):
        if (call := calls.pop(key)).kernel.name not in kernels:
            continue
        example, digest = _example(call), hashlib.sha256(key.encode()).hexdigest()[:8]
        for check in checks if call.inputs else ["values"]:
            id = f"{call.kernel.name}-{digest}-{check}".removesuffix("-values")
            if check in chosen and selection.has_id(id):
                yield ModelCase(id, example, check, call.origin)


def input_arguments(options: argparse.Namespace) -> list[str]:
    """The options for a model's inputs, as they were given."""
    extend.add_input_arguments(parser := argparse.ArgumentParser(), seed=False)
    words = []
    for name, default in vars(parser.parse_args([])).items():
        flag, value = f"--{name.replace('_', '-')}", vars(options)[name]
        if name == "input":
            words += [f"{flag}={file}" for file in value]
        elif value != default:
            words += [flag, *map(str, np.ravel(value))]
    return words


@dataclass(frozen=True)
class ModelCalls(Source):
    """Those of one backend, since its kernels decide what is decomposed."""

    file: str
    given: Sequence[str]
    made: Sequence[ModelCase]
    unit: ClassVar[str] = "cases"

    @property
    def scope(self) -> str:
        inputs = " ".join(self.given)
        random = "" if "--input=" in inputs else f"random inputs from seed {self.selection.seed}"
        return ", ".join(filter(None, [f"the calls of {self.file}", inputs, random]))

    @property
    def is_whole_suite(self) -> bool:
        return False

    def total(self) -> float:
        return len(self.made)

    def done(self, tally: Tally) -> float:
        return tally.cases

    def share_done(self, tally: Tally) -> float:
        """A network's first layers have the largest tensors, and would make it look slow."""
        return self._costs[min(tally.cases, len(self.made))] / self._costs[-1]

    @functools.cached_property
    def _costs(self) -> list[int]:
        sizes = (sum(x.size for x in case.example.inputs) for case in self.made)
        return list(itertools.accumulate((size + _CASE_COST for size in sizes), initial=0))

    def cases(self, start: int = 0, spent: float = 0.0) -> Iterator[ModelCase]:
        return itertools.islice(self.made, start, None)

    def run(self, case: ModelCase, backend: str) -> Result:
        """No declared failure is excused, since the model would still be wrong."""
        with tx.backend(backend):
            return attempt(case, backend)

    def arguments(self, case: ModelCase) -> list[str]:
        check = ["--check", case.check] * (case.check not in _USUAL_CHECKS)
        return [f"--model={self.file}", *self.given, *check, *super().arguments(case)]


def model_sources(
    options: argparse.Namespace, selection: Selection, backends: Sequence[str]
) -> list[Source]:
    given = input_arguments(options)
    with tx.backend("cpu"):
        model, inputs = extend.model_and_inputs(options)
    tables = {name: load_backend(name).kernels for name in backends}
    made = {
        table: list(_cases(_distinct_calls(model, inputs, name, selection.full), selection))
        for table, name in {table: name for name, table in tables.items()}.items()
    }
    if not any(made.values()):
        raise ValueError(f"{options.model} gives these backends no call that passes the filters")
    return [ModelCalls(selection, options.model, given, made[tables[name]]) for name in backends]
