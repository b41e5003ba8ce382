"""A function's steps, written down once on stand-ins, to be run again through dispatch.

Unlike a trace for `jit`, a script lies within whatever is going on. It may close over the stand-ins
of an outer one, and over tensors that a tape follows. So it keeps what gradients need to know:
which aliases stop them, and which steps have a pullback of their own. Work that depends on no
stand-in is not written down, but done at once outside.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from texelflow._base.kernel import HostKernel, Kernel, Trait
from texelflow._base.order import last_uses
from texelflow._base.spec import Spec
from texelflow._mapping.values import Value
from texelflow._ops._seeds import private_seeds
from texelflow._runtime.context import CONTEXT, ORIGIN, Check, Tensors, run_in_context
from texelflow._runtime.dispatch import (
    DECOMPOSITIONS,
    as_tuple,
    check_values,
    dispatch,
    infer,
)
from texelflow._runtime.graph import Call
from texelflow._runtime.tensor import Tensor, TracingError
from texelflow._runtime.variable import Reading, Variable
from texelflow._transforms.autodiff import custom_gradient
from texelflow._transforms.tape import CustomCall, Tape, active_tapes
from texelflow._transforms.trace import check_as_traced, fresh
from texelflow.kernels.random import Multinomial

_Result = TypeVar("_Result")
#: By slot. A slot is the serial number of the tensor that stood for its value.
Values = dict[int, Value]
#: A slot or, as ~slot, its value without a gradient.
Reference = int


class Runner:
    """Runs steps on one example, as they were written down."""

    #: How many examples it runs at once, if it maps.
    size: int | None = None

    def call(self, kernel: Kernel, inputs: Sequence[Value], specs: Sequence[Spec]) -> list[Value]:
        """`specs` are those of one example's outputs."""
        outputs = dispatch(kernel, tuple(x.tensor for x in inputs))
        require_alike(kernel, specs, outputs)
        return list(map(Value, outputs))

    def each(self, x: Value) -> Tensor:
        """The value of each example."""
        return x.tensor if self.size is None else x.whole(self.size)

    def of_each(self, tensors: Iterable[Tensor]) -> list[Value]:
        """Undoes `each`."""
        return [Value(x, self.size is not None) for x in tensors]


#: From the runner, the values so far and those of the step's inputs, to those of its outputs.
Action = Callable[[Runner, Values, Sequence[Value]], Sequence[Value]]


class _Step(NamedTuple):
    action: Action
    inputs: Sequence[Reference]
    outputs: Sequence[int]
    origin: str | None


class _Slots(set[int]):
    """Those of a script's stand-ins."""

    def __init__(self) -> None:
        #: How each integer scalar was made, which shows the length of `x[i : i + 3]`.
        self.writers: dict[int, tuple[Kernel, list[Tensor]]] = {}
        self.writer_of = self.writers.get


class Script(Tape):
    """It is a tape so that it hears of linked aliases and custom gradients, but follows nothing."""

    def __init__(self, name: str, first: int = 0, after: "Script | None" = None) -> None:
        """`first` is the example that runs first. A script `after` one shares its stand-ins."""
        super().__init__([])
        self.name, self._first, self.outer = name, first, CONTEXT.get()
        #: The arguments, the variables that were read, and what the function closes over.
        self.given: Values = {}
        self.state = _State(self)
        #: How many kernels one run calls, about.
        self.cost = 0
        #: Whether any step draws random numbers.
        self.draws = False
        self._script: list[_Step] = []
        self._slots: _Slots = _Slots() if after is None else after._slots
        self._under_gradient = any(not isinstance(tape, Script) for tape in active_tapes())
        #: Those are Python, and may close over any value, so none is freed.
        self.has_pullbacks = False

    def trace(self, function: Callable[[], _Result]) -> _Result:
        outer = self.outer
        notes = None if outer.notes is None else type(outer.notes)()
        try:
            result = run_in_context(
                function,
                hooks=(*outer.hooks, self),
                recorder=self.state,
                watched=dict.fromkeys(outer.watched, (_Linking(),)),
                notes=notes,
            )
        except TracingError as error:
            if not str(error).startswith(("vmap", "scan")):
                error.args = (f"{self.name} traces its function, as jit does: {error}",)
            raise
        if notes is not None and notes.penalties:
            raise TracingError(
                f"{self.name} cannot hand on a layer's add_loss or activity regularizer; return "
                "the penalty from the function, and call add_loss outside"
            )
        return result

    def outside(self, function: Callable[[], _Result]) -> _Result:
        outer = self.outer
        return run_in_context(
            function, hooks=outer.hooks, recorder=outer.recorder, watched=outer.watched
        )

    def argument(self, x: Value) -> Tensor:
        stand_in = self._stand_in(x.spec)
        self.given[stand_in._serial] = x
        return stand_in

    def _stand_in(self, spec: Spec) -> Tensor:
        x = Tensor(spec)
        x._traced = self._slots, x._serial
        self._slots.add(x._serial)
        return x

    def slot_behind(self, x: Tensor) -> int | None:
        """None for a tensor from outside."""
        return x._traced[1] if x._traced is not None and x._traced[0] is self._slots else None

    def reference(self, x: Tensor) -> Reference:
        if (slot := self.slot_behind(x)) is None:
            self.given[x._serial] = Value(x)
        return x._serial if slot is None or x._serial in self._slots else ~slot

    def add(
        self, action: Action, inputs: Sequence[Tensor], outputs: Iterable[Spec], cost: int = 1
    ) -> Tensors:
        stand_ins = tuple(map(self._stand_in, outputs))
        self._write(action, inputs, stand_ins)
        self.cost += cost
        return stand_ins

    def _write(self, action: Action, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        references, slots = list(map(self.reference, inputs)), [y._serial for y in outputs]
        self._script.append(_Step(action, references, slots, ORIGIN.get()))

    def __len__(self) -> int:
        return len(self._script)

    def __call__(self, kernel: Kernel, inputs: Tensors, proceed: Callable[[], Tensors]) -> Tensors:
        specs = tuple(x.spec for x in inputs)
        draws = isinstance(kernel, Multinomial) and kernel.seed is None
        if not draws and all(self.slot_behind(x) is None for x in inputs):
            return self.outside(functools.partial(dispatch, kernel, inputs))
        if CONTEXT.get().backend is not self.outer.backend:
            raise TracingError(f"{self.name} runs its function on one backend; switch outside it")
        outputs = infer(kernel, specs)
        if type(kernel).check_values is not Kernel.check_values:
            call = Call(kernel, specs, outputs, "native", kernel.infer)
            self.state.check_at_replay(functools.partial(check_values, call), inputs)
        needs_no_step = draws or Trait.IGNORES_VALUES in kernel.traits
        if needs_no_step and (parts := DECOMPOSITIONS.find(kernel, specs)):
            return as_tuple(parts(kernel, *inputs))
        if isinstance(kernel, HostKernel) and not outputs:
            outputs = self._found_by_trying(kernel, inputs)
        made = self.add(lambda runner, _, xs: runner.call(kernel, xs, outputs), inputs, outputs)
        if not made[0].shape and made[0].spec.kind == "integer":
            self._slots.writers[made[0]._serial] = kernel, list(inputs)
        return made

    def _found_by_trying(self, kernel: Kernel, inputs: Tensors) -> tuple[Spec, ...]:
        with private_seeds(0):
            outputs = run_in_context(
                lambda: dispatch(kernel, self._first_values(kernel, inputs)),
                hooks=(),
                recorder=None,
            )
        return tuple(y.spec for y in outputs)

    def _first_values(self, kernel: Kernel, tensors: Sequence[Tensor]) -> Tensors:
        """What these are for the first example."""
        ends = list(map(self.reference, tensors))
        given: Sequence[Tensor] = [x.tensor for x in self.given.values()]
        if isinstance(self.outer.recorder, _State):
            given = self.outer.recorder.script._first_values(kernel, given)
        if any(x._traced for x in given):
            raise TracingError(f"{kernel.name} runs on the host here, so call it outside jit")
        if any(x.mapped and not len(x.tensor) for x in self.given.values()):
            raise ValueError(f"{self.name}: the shape of {kernel.name}'s result needs an example")
        pairs = zip(self.given.items(), given, strict=True)
        values = {slot: Value(y[self._first] if x.mapped else y) for (slot, x), y in pairs}
        return tuple(y.tensor for y in self.run(Runner(), values, ends))

    def link(self, x: Tensor, alias: Tensor) -> None:
        if self.slot_behind(alias) is not None:
            self._write(lambda runner, values, inputs: inputs, [x], [alias])
            self._slots.add(alias._serial)

    def claim(self, alias: Tensor) -> Tensor:
        """A stand-in, so that none of the function's work is done outside."""
        if not self._takes_custom_calls():
            return alias
        stand_in = self._stand_in(alias.spec)
        stand_in._mask = alias._mask
        return stand_in

    def _takes_custom_calls(self) -> bool:
        return self._under_gradient and CONTEXT.get().recorder is self.state

    def override(self, call: CustomCall, since: int) -> None:
        """Fold the function's steps into one, which calls `custom_gradient` again when it runs."""
        if not self._takes_custom_calls():
            return
        steps, self._script[since:] = self._script[since:], []
        slots, ends = [x._serial for x in call.aliases], list(map(self.reference, call.computed))
        self.has_pullbacks = True

        def action(runner: Runner, values: Values, inputs: Sequence[Value]) -> Sequence[Value]:
            def function(*aliases: Tensor) -> tuple[list[Tensor], Callable[..., Any]]:
                for slot, x, alias in zip(slots, inputs, aliases, strict=True):
                    values[slot] = x._replace(tensor=alias)
                return list(map(runner.each, _run(steps, runner, values, ends, True))), pullback

            def pullback(dys: Sequence[Tensor]) -> list[Tensor | None]:
                back = Script(self.name, self._first, after=self)
                back.given.update(values)
                stand_ins = tuple(map(back.argument, runner.of_each(dys)))
                dxs = back.trace(lambda: call.backward(stand_ins))
                found = iter(back.finish(runner, [dx for dx in dxs if dx is not None]))
                each = [None if dx is None else runner.each(next(found)) for dx in dxs]
                # What the examples share gets the sum of their gradients.
                pairs = zip(each, inputs, strict=True)
                return [
                    d.sum(0) if d is not None and d.ndim > x.tensor.ndim else d for d, x in pairs
                ]

            return runner.of_each(custom_gradient(function)(*(x.tensor for x in inputs)))

        self._write(action, call.aliases, call.outputs)

    def run(self, runner: Runner, values: Values, ends: Sequence[Reference]) -> list[Value]:
        """From a value for each slot in `given` to those of `ends`."""
        # In a context of its own, since each step sets the origin.
        return run_in_context(lambda: _run(self._script, runner, values, ends, self.has_pullbacks))

    def finish(self, runner: Runner, results: Sequence[Tensor]) -> list[Value]:
        """Run once on what was given, make the assignments, and give the values of `results`."""
        assigned = self.state.assigned
        ends = list(map(self.reference, [*results, *assigned.values()]))
        found = self.run(runner, dict(self.given), ends)
        writes = list(zip(assigned, found[len(results) :], strict=True))
        if names := [variable.name for variable, x in writes if x.mapped]:
            which = f"the variable {names[0]!r}" if names[0] else "a variable"
            raise TracingError(
                f"vmap cannot assign to {which}, since each example has its own "
                "value for it; return the values, and assign outside"
            )
        for variable, x in writes:
            variable.assign(x.tensor)
        return found[: len(results)]


def _run(
    steps: Sequence[_Step], runner: Runner, values: Values, ends: Sequence[Reference], keep: bool
) -> list[Value]:
    def read(reference: Reference) -> Value:
        if reference >= 0:
            return values[reference]
        return values[~reference]._replace(tensor=values[~reference].tensor._alias())

    touched = ([max(r, ~r) for r in (*step.inputs, *step.outputs)] for step in steps)
    for step, finished in zip(steps, last_uses(touched, {max(r, ~r) for r in ends}), strict=True):
        ORIGIN.set(step.origin)
        outputs = step.action(runner, values, list(map(read, step.inputs)))
        values.update(zip(step.outputs, outputs, strict=True))
        for slot in () if keep else finished:
            del values[slot]
    return list(map(read, ends))


def require_alike(kernel: Kernel, first: Sequence[Spec], outputs: Tensors) -> None:
    if list(first) != (other := [y.spec for y in outputs]):
        raise ValueError(
            f"{kernel.name} gives {list(first)} for one example or step, and {other} for "
            "another; vmap and scan need one shape, so use a Python loop"
        )


class _Linking:
    """Watches for an outer gradient, which flows through assignments to its variables."""

    def seen(self, held: Tensor) -> Tensor:
        return held

    def assigned(self, value: Tensor, held: Tensor) -> None:
        for tape in active_tapes():
            tape.link(value, held)


class _State:
    """A script's recorder, for all but kernels: variables, seeds and checks of indices."""

    def __init__(self, script: Script) -> None:
        self.script = script
        self.assigned: dict[Variable, Tensor] = {}
        self.state: dict[object, Tensor] = {}
        self.new_variables: list[Variable] = []
        #: The stand-in for what each variable held at the start.
        self.first: dict[Variable, Tensor] = {}
        #: For int32 indices, the slot of those that they were cast from.
        self._cast_from: dict[int | None, int | None] = {}

    def record(self, call: Call, inputs: Sequence[Tensor]) -> NoReturn:
        raise TracingError(f"{call.kernel.name} was run where {self.script.name} cannot see it")

    def feed(self, source: Callable[[], Tensor], spec: Spec) -> Tensor:
        script = self.script
        if isinstance(source, Reading):
            value = script.outside(source.variable._current)
            return self.first.setdefault(source.variable, script.argument(Value(value)))
        script.draws = True
        return script.add(lambda *_: [Value(fresh(source, spec), drawn=True)], [], [spec])[0]

    def check_as(self, indices: Tensor, source: Tensor) -> None:
        if (slot := self.script.slot_behind(indices)) is not None:
            self._cast_from[slot] = self.script.slot_behind(source)

    def check_at_replay(self, check: Check, inputs: Sequence[Tensor]) -> None:
        """The arguments are at hand, so this checks them now, and tells an outer trace."""
        script = self.script
        slots = (self._cast_from.get(slot, slot) for slot in map(script.slot_behind, inputs))
        values = [
            Value(x) if slot is None else script.given.get(slot, Value(Tensor(x.spec)))
            for x, slot in zip(inputs, slots, strict=True)
        ]
        check = functools.partial(check_as_traced, check, [x.spec for x in inputs])
        each = functools.partial(_check_each, check, [x.mapped for x in values])
        each(tensors := [x.tensor for x in values])
        if script.outer.recorder is not None:
            script.outer.recorder.check_at_replay(each, tensors)


def _check_each(check: Check, mapped: Sequence[bool], inputs: Sequence[Tensor | None]) -> None:
    """Most checks can pass all examples at once. Only one example can show a fault."""
    pairs = enumerate(zip(inputs, mapped, strict=True))
    arrays = {i: x._host for i, (x, y) in pairs if y and x is not None and x._host is not None}
    try:
        check(inputs)
        return
    except (ValueError, TypeError, IndexError):
        if not arrays:
            raise
    for rows in zip(*arrays.values(), strict=True):
        example = list(inputs)
        for i, row in zip(arrays, map(np.asarray, rows), strict=True):
            example[i] = Tensor(Spec.of(row), row)
        check(example)
