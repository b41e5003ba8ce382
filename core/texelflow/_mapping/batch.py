"""Runs a script for all examples at once."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from texelflow._base.kernel import Kernel, Trait
from texelflow._base.spec import Spec
from texelflow._mapping.rules import DECOMPOSABLE, RULES, elementwise
from texelflow._mapping.script import Runner, Script, require_alike
from texelflow._mapping.values import Value, empty
from texelflow._ops import every as ops
from texelflow._runtime.dispatch import (
    DECOMPOSITIONS,
    SIMPLIFICATIONS,
    apply,
    as_tuple,
    dispatch,
)
from texelflow._transforms.tape import GRADIENTS
from texelflow.kernels.random import RandomUniform


class Batch(Runner):
    size: int

    def __init__(self, size: int) -> None:
        self.size = size

    def map(self, function: Callable[..., Any], inputs: Sequence[Value]) -> list[Value]:
        """`vmap` for a function from tensors to one or several."""
        script = Script("vmap")
        tensors = [script.argument(x) if x.mapped else x.tensor for x in inputs]
        return script.finish(self, as_tuple(script.trace(lambda: function(*tensors))))

    def call(self, kernel: Kernel, inputs: Sequence[Value], specs: Sequence[Spec]) -> list[Value]:
        if isinstance(kernel, RandomUniform) and inputs[0].drawn:
            wider = kernel.replace(shape=(self.size, *kernel.shape))
            return self.of_each([apply(wider, inputs[0].tensor)])
        if not any(x.mapped for x in inputs):
            return super().call(kernel, inputs, specs)
        wholes = [y.with_shape((self.size, *y.shape)) for y in specs]
        if not any(y.size for y in wholes):
            return self.of_each(map(empty, wholes))
        rule = elementwise if Trait.ELEMENTWISE in kernel.traits else RULES.get(type(kernel))
        if rule is not None and (outputs := rule(kernel, self.size, *inputs)) is not None:
            pairs = zip(as_tuple(outputs), wholes, strict=True)
            return self.of_each(y.reshape(spec.shape) for y, spec in pairs)
        if parts := _parts(kernel, [x.spec for x in inputs]):
            return self.map(functools.partial(parts, kernel), inputs)
        return self._one_by_one(kernel, inputs, specs)

    def _one_by_one(
        self, kernel: Kernel, inputs: Sequence[Value], specs: Sequence[Spec]
    ) -> list[Value]:
        columns = [ops.unstack(x.tensor) if x.mapped else [x.tensor] * self.size for x in inputs]
        rows = [dispatch(kernel, example) for example in zip(*columns, strict=True)]
        for row in rows:
            require_alike(kernel, specs, row)
        return self.of_each(map(ops.stack, zip(*rows, strict=True)))


def _parts(kernel: Kernel, specs: Sequence[Spec]) -> Callable[..., Any] | None:
    """The kernel in others, where a tape would follow those too."""
    if simpler := SIMPLIFICATIONS.find(kernel, specs):
        return simpler
    keeps_gradient = type(kernel) in DECOMPOSABLE or GRADIENTS.find(kernel, specs) is None
    return DECOMPOSITIONS.find(kernel, specs) if keeps_gradient else None
