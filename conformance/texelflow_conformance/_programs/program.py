"""A program as plain data, and as a function of tensors."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

import texelflow as tx
from texelflow.extend import Array, Kernel, Spec, apply_many, infer
from texelflow_conformance._shrink import values_of

#: The ways to run a program, each with the check that it counts as.
MODES = {
    "eager": "values",
    "jit": "jit",
    "gradient": "gradient",
    "jit of gradient": "gradient",
    "gradient of jit": "gradient",
}

_Function = Callable[..., Sequence[tx.Tensor]]


class Input(NamedTuple):
    array: Array
    #: Whether the function holds it, and does not take it as an argument.
    constant: bool = False
    #: Whether each backend works it out for itself, and so may round it in its own way.
    computed: bool = False


class Step(NamedTuple):
    kernel: Kernel
    #: The numbers of earlier values.
    reads: tuple[int, ...]
    #: Which of the kernel's outputs it is.
    pick: int = 0


Value = Input | Step


def spec_of(value: Value, earlier: Sequence[Spec]) -> Spec:
    """Raises if the kernel refuses its inputs."""
    if isinstance(value, Input):
        return Spec.of(value.array)
    return infer(value.kernel, [earlier[i] for i in value.reads])[value.pick]


@dataclass(frozen=True, eq=False)
class Program:
    values: Sequence[Value]
    outputs: Sequence[int]
    mode: str = "eager"
    id: str = ""
    #: The row of a report that it counts in.
    kernel: str = "programs"

    @property
    def check(self) -> str:
        return MODES[self.mode]

    @property
    def steps(self) -> list[Step]:
        return [value for value in self.values if isinstance(value, Step)]

    @functools.cached_property
    def specs(self) -> list[Spec]:
        specs: list[Spec] = []
        for value in self.values:
            specs.append(spec_of(value, specs))
        return specs

    @property
    def parameters(self) -> dict[int, Array]:
        numbered = enumerate(self.values)
        return {i: x.array for i, x in numbered if isinstance(x, Input) and not x.constant}

    @property
    def moving(self) -> list[int]:
        """The inputs whose gradients are the results."""
        floats = [i for i, x in self.parameters.items() if x.dtype.kind == "f" and x.size]
        return floats if self.check == "gradient" else []

    @property
    def cotangents(self) -> list[Array]:
        random = np.random.default_rng(0)
        specs = [self.specs[i] for i in self.outputs] if self.check == "gradient" else []
        return [np.array(random.choice([-2, -1, 1, 2, 3], y.shape), np.float32) for y in specs]

    @property
    def arguments(self) -> list[Array]:
        return [*self.parameters.values(), *self.cotangents]

    def function(self) -> _Function:
        """From `arguments` to the outputs, or to the gradients of those in `moving`."""
        values, outputs, parameters = self.values, self.outputs, list(self.parameters)
        moving, mode = self.moving, self.mode

        def forward(*arguments: tx.Tensor) -> Sequence[tx.Tensor]:
            made, given = list[tx.Tensor](), iter(arguments)
            for x in values:
                if isinstance(x, Step):
                    made.append(apply_many(x.kernel, *(made[i] for i in x.reads))[x.pick])
                else:
                    made.append(tx.tensor(x.array) if x.constant else next(given))
            return tuple(made[i] for i in outputs)

        inner = tx.jit(forward) if mode == "gradient of jit" else forward

        def backward(*arguments: tx.Tensor) -> Sequence[tx.Tensor]:
            given = dict(zip(parameters, arguments, strict=False))

            def by_moving(*primals: tx.Tensor) -> Sequence[tx.Tensor]:
                return inner(*(given | dict(zip(moving, primals, strict=True))).values())

            _, pullback = tx.vjp(by_moving, *(given[i] for i in moving))
            return pullback(arguments[len(parameters) :])

        whole = backward if self.check == "gradient" else forward
        return tx.jit(whole) if mode.startswith("jit") else whole

    def spelled_out(self) -> "Program":
        """A gradient as a plain program: the kernels that core's rules call for it."""
        values = [x._replace(constant=False) if isinstance(x, Input) else x for x in self.values]
        opened = replace(self, values=values, mode="gradient")
        gradients = opened.function()

        def traced(flag: tx.Tensor, *arguments: tx.Tensor) -> list[tx.Tensor]:
            """A graph leaves out the results that are constant, and this makes none so."""
            return [tx.where(flag, dx, dx) for dx in gradients(*arguments)]

        with tx.backend("cpu"):
            graph = tx.explain(traced, np.array(True), *opened.arguments).graph
        originals = [self.values[i] for i in opened.parameters]
        given = [Input(np.array(True)), *originals, *map(Input, self.cotangents)]
        slots: dict[int, Value] = dict(zip(graph.inputs, given, strict=True))
        for slot, (_, x) in graph.constants.items():
            array = np.asarray(x)
            slots[slot] = Input(
                array, True, array.dtype.kind == "f" and bool((array != array.round()).any())
            )
        numbers = {slot: i for i, slot in enumerate(slots)}
        for node in graph.nodes:
            for pick, slot in enumerate(node.outputs):
                slots[slot] = Step(node.call.kernel, tuple(numbers[s] for s in node.inputs), pick)
                numbers[slot] = len(numbers)
        selected = {node.outputs[0]: node.inputs[-1] for node in graph.nodes}
        results = dict(zip(opened.moving, graph.outputs, strict=True))
        outputs = [numbers[selected[results[i]]] for i in self.moving]
        mode = "eager" if self.mode == "gradient" else "jit"
        return replace(self, values=list(slots.values()), outputs=outputs, mode=mode).pruned()

    def pruned(self) -> "Program":
        """Without the values that no output needs."""
        needed = set(self.outputs)
        for i, value in reversed(list(enumerate(self.values))):
            if i in needed and isinstance(value, Step):
                needed.update(value.reads)
        numbers = {old: new for new, old in enumerate(sorted(needed))}
        values = [
            x._replace(reads=tuple(numbers[i] for i in x.reads)) if isinstance(x, Step) else x
            for x in map(self.values.__getitem__, numbers)
        ]
        return replace(self, values=values, outputs=[numbers[i] for i in self.outputs])

    def listing(self) -> list[str]:
        def text(x: Value) -> str:
            if isinstance(x, Input):
                return "constant " * x.constant + values_of(x.array)
            reads = ", ".join(f"v{i}" for i in x.reads)
            return f"{x.kernel} of {reads}" + f", output {x.pick}" * x.kernel.several_outputs

        lines = [f"v{i}: {self.specs[i]} = {text(x)}" for i, x in enumerate(self.values)]
        pairs = zip(self.outputs, self.cotangents, strict=False)
        returned = f"return {', '.join(f'v{i}' for i in self.outputs)}"
        return [*lines, returned, *(f"cotangent of v{i} = {values_of(dy)}" for i, dy in pairs)]

    def __str__(self) -> str:
        names = ", ".join(step.kernel.name for step in self.steps)
        return f"a program ({self.mode}) of {names or 'no kernel'}"
