"""`scan`: a loop whose body is written down once."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from texelflow._mapping.batch import Batch
from texelflow._mapping.script import Runner, Script, Values
from texelflow._mapping.values import Leaves, Value, empty
from texelflow._ops import every as ops
from texelflow._runtime.context import CONTEXT, run_in_context
from texelflow._runtime.tensor import Tensor, TracingError, as_tensor
from texelflow._transforms.jit import _jitted
from texelflow._transforms.nests import leaves_like
from texelflow._transforms.signature import as_argument, value_key
from texelflow._transforms.tape import needs_gradient

#: Steps are compiled together up to this many, and this many kernels.
_STEPS_AT_ONCE, _KERNELS_AT_ONCE = 16, 128
#: A larger body, such as one with a long scan within it, is not compiled.
_MOST_KERNELS = 4096

_Tensors = Sequence[Tensor]


def scan(
    function: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Run `carry, y = function(carry, x)` for each x along the first axis of xs.

    Gives the last carry, and the ys stacked. All of these may be tuples, lists, dicts, dataclasses
    or None. The carry keeps the shapes and dtypes of `init`. Without xs, give the `length`. With
    `reverse` the steps run from the last x to the first, and each y stays at the place of its x.

    The Python code runs once, and as under `jit` it cannot read the values of its arguments or of
    variables. Each step draws its own random numbers, and sees what earlier ones assigned.
    """
    start, inputs = Leaves(init), Leaves(xs)
    sequences, results = list(map(as_tensor, inputs.data)), []

    def step(carry: _Tensors, x: _Tensors) -> tuple[_Tensors, _Tensors]:
        returned = function(start.around(carry), inputs.around(x))
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise TypeError("scan: the function returns (carry, y); y may be None")
        results.append(Leaves(returned[1]))
        return _next_carry(start, carry, returned[0]), list(map(as_tensor, results[0].data))

    carry = list(map(as_tensor, start.data))
    last, ys = _scan(step, carry, sequences, _length(sequences, length), reverse)
    return start.around(last), results[0].around(ys)


def _length(sequences: _Tensors, length: int | None) -> int:
    if scalars := [x.spec for x in sequences if not x.ndim]:
        raise ValueError(f"scan: xs holds a {scalars[0]}, which has no axis to run along")
    lengths = [*map(len, sequences), *([] if length is None else [operator.index(length)])]
    if len(set(lengths)) != 1 or lengths[0] < 0:
        raise ValueError(f"scan needs one length, from xs or `length`, got {lengths or 'none'}")
    return lengths[0]


def _next_carry(start: Leaves, carry: _Tensors, returned: Any) -> list[Tensor]:
    try:
        leaves = leaves_like(start.structure, returned)
    except ValueError as error:
        raise TypeError(f"scan: the carry must keep the structure of init: {error}") from None
    data, stand_ins = [], iter(carry)
    for new, old, is_data in zip(leaves, start.every, start.is_data, strict=True):
        if is_data and new is not None:
            data.append(new := as_tensor(new))
            old = next(stand_ins).spec
            if new.spec == old:
                continue
        elif value_key(as_argument(new)) == value_key(old):
            continue
        raise TypeError(
            f"scan: the carry holds {getattr(old, 'spec', old)!r} before a step, and "
            f"{getattr(new, 'spec', new)!r} after it; start from a tensor of the shape and dtype "
            "that the steps give"
        )
    return data


def _scan(
    step: Callable[[_Tensors, _Tensors], tuple[_Tensors, _Tensors]],
    carry: _Tensors,
    xs: _Tensors,
    length: int,
    reverse: bool = False,
) -> tuple[_Tensors, _Tensors]:
    script = Script("scan", first=-1 if reverse else 0)
    stand_ins = [script.argument(Value(x)) for x in carry]
    rows = [script.argument(Value(x, mapped=True)) for x in xs]
    following, ys = script.trace(lambda: step(stand_ins, rows))

    # Variables that the steps assign to are carried like the rest.
    state, variables = script.state, list(script.state.assigned)
    if any(variable in state.assigned for variable in state.new_variables):
        raise TracingError("scan: the function creates and assigns a variable; use the carry")
    values = [variable.value for variable in variables]
    held = [
        state.first[variable] if variable in state.first else script.argument(Value(x))
        for variable, x in zip(variables, values, strict=True)
    ]
    loop = _Loop(script, stand_ins + held, rows, [*following, *state.assigned.values()], ys, length)
    flipped = functools.partial(map, lambda x: ops.flip(x, 0) if reverse else x)
    last, stacked = loop([*carry, *values], list(flipped(xs)), loop.closed_over)
    for variable, value in zip(variables, last[len(carry) :], strict=True):
        variable.assign(value)
    return last[: len(carry)], list(flipped(stacked))


class _Loop:
    """A script's steps as a pure function of the carry, the xs, and what it closes over."""

    def __init__(
        self,
        script: Script,
        carry: _Tensors,
        rows: _Tensors,
        following: _Tensors,
        ys: _Tensors,
        length: int,
    ) -> None:
        self._script, self._length, self._carried = script, length, len(carry)
        self._ends = list(map(script.reference, [*following, *ys]))
        self._stacked = [y.spec.with_shape((length, *y.shape)) for y in ys]
        own = [x._serial for x in (*carry, *rows)]
        # The others are constants to all who could look on.
        outer = {
            slot: x.tensor
            for slot, x in script.given.items()
            if slot not in own and (x.tensor._traced or needs_gradient(x.tensor))
        }
        self._slots, self.closed_over = [*own, *outer], list(outer.values())
        self._cost = length * max(script.cost, 1)
        self._at_once = min(_STEPS_AT_ONCE, max(_KERNELS_AT_ONCE // max(script.cost, 1), 1))
        worth_compiling = length >= 4 * self._at_once and script.cost <= _MOST_KERNELS
        self._compiled = _jitted(self._steps, optional=True) if worth_compiling else self._steps

    def __call__(
        self, carry: _Tensors, xs: _Tensors, shared: _Tensors
    ) -> tuple[_Tensors, _Tensors]:
        hooks = CONTEXT.get().hooks
        if not self._length:
            return carry, list(map(empty, self._stacked))
        # A pullback could close over the outer script's stand-ins, which only that can resolve.
        stays_whole = self._cost > _KERNELS_AT_ONCE and not self._script.has_pullbacks
        if stays_whole and hooks and isinstance(outer := hooks[-1], Script):
            outer.draws |= self._script.draws
            specs = [*(x.spec for x in carry), *self._stacked]
            outputs = outer.add(self._as_one_step, [*carry, *xs, *shared], specs, self._cost)
            return outputs[: len(carry)], outputs[len(carry) :]
        return run_in_context(lambda: self._in_parts(carry, xs, shared), notes=None)

    def _in_parts(
        self, carry: _Tensors, xs: _Tensors, shared: _Tensors
    ) -> tuple[_Tensors, _Tensors]:
        starts, parts = range(0, self._length, self._at_once), []
        pieces = [ops.split(x, starts[1:]) for x in xs]
        for i, start in enumerate(starts):
            count = min(self._at_once, self._length - start)
            steps = self._compiled if count == self._at_once else self._steps
            carry, ys = steps(tuple(carry), tuple(x[i] for x in pieces), tuple(shared), count)
            parts.append(ys)
        return carry, [ops.concatenate(ys) for ys in zip(*parts, strict=True)]

    def _steps(
        self, carry: _Tensors, xs: _Tensors, shared: _Tensors, count: int
    ) -> tuple[_Tensors, _Tensors]:
        rows, ys = list(map(ops.unstack, xs)), []
        for i in range(count):
            outputs = self._step(*carry, *(x[i] for x in rows), *shared)
            carry = outputs[: self._carried]
            ys.append(outputs[self._carried :])
        return carry, [ops.stack(y) for y in zip(*ys, strict=True)]

    def _step(self, *inputs: Tensor) -> list[Tensor]:
        values = self._script.given | dict(zip(self._slots, map(Value, inputs), strict=True))
        return [y.tensor for y in self._script.run(Runner(), values, self._ends)]

    def _as_one_step(self, runner: Runner, _: Values, inputs: Sequence[Value]) -> list[Value]:
        """Within another script, which so stays short. Mapped, it is a scan of a mapped body."""
        count, cut = self._carried, len(inputs) - len(self.closed_over)
        carry, xs, shared = inputs[:count], inputs[count:cut], inputs[cut:]
        if not isinstance(runner, Batch) or not (
            self._script.draws or any(x.mapped for x in inputs)
        ):
            last, ys = self(*([x.tensor for x in part] for part in (carry, xs, shared)))
            return list(map(Value, [*last, *ys]))

        def step(carry: _Tensors, rows: _Tensors) -> tuple[_Tensors, _Tensors]:
            row = [x._replace(tensor=y) for x, y in zip(xs, rows, strict=True)]
            mapped = runner.map(self._step, [*runner.of_each(carry), *row, *shared])
            outputs = list(map(runner.each, mapped))
            return outputs[:count], outputs[count:]

        by_step = [ops.moveaxis(x.tensor, int(x.mapped), 0) for x in xs]
        last, ys = _scan(step, list(map(runner.each, carry)), by_step, self._length)
        return runner.of_each([*last, *(ops.moveaxis(y, 0, 1) for y in ys)])
