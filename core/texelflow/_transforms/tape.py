"""The record of a forward pass, and the walk back over it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

from texelflow._base.dtypes import INEXACT, narrowing
from texelflow._base.kernel import Kernel, KernelTable
from texelflow._base.spec import Spec
from texelflow._runtime.context import CONTEXT, Tensors
from texelflow._runtime.dispatch import (
    DECOMPOSITIONS,
    SIMPLIFICATIONS,
    apply,
    as_tuple,
    check_values,
    infer,
)
from texelflow._runtime.graph import Call
from texelflow._runtime.tensor import Tensor
from texelflow.kernels.create import Fill

#: From the cotangent of the output (a tuple of them, for several) to that of one input.
Pullback = Callable[[Any], Tensor]
#: One per input, or a lone one for the first input. None, or no entry, stands for zero.
Pullbacks = Pullback | Sequence[Pullback | None] | None

#: `rule(kernel, output, *inputs)` returns Pullbacks. The tape keeps only those of inputs that it
#: follows, and with them only the tensors that they close over. A rule itself runs no ops. A kernel
#: without a rule is differentiated through its decomposition.
GRADIENTS = KernelTable()


class MissingGradientError(RuntimeError):
    """A gradient was asked to flow through a kernel that has none."""


class CustomCall(NamedTuple):
    """The function got `aliases` of the inputs, and `outputs` are aliases of what it computed."""

    inputs: Sequence[Tensor]
    aliases: Sequence[Tensor]
    computed: Sequence[Tensor]
    outputs: Sequence[Tensor]
    backward: Callable[[Tensors], Sequence[Tensor | None]]


class _Step(NamedTuple):
    inputs: list[int]
    outputs: list[tuple[int, Spec]]
    #: From one cotangent per output to one per followed input.
    backward: Callable[[Any], Sequence[Tensor | None]]
    #: Whether an output without a cotangent gets zeros, or None.
    fills_gaps: bool


def is_differentiable(spec: Spec) -> bool:
    return spec.dtype in INEXACT


def zero_cotangent(spec: Spec) -> Tensor:
    return apply(Fill(spec.shape, 0, spec.dtype if is_differentiable(spec) else "float32"))


class Tape:
    """A hook that records each kernel whose inputs depend on the watched tensors."""

    def __init__(self, watched: Sequence[Tensor]) -> None:
        self._followed = {x._serial for x in watched}
        self._steps: list[_Step] = []

    def follow(self, x: Tensor) -> None:
        self._followed.add(x._serial)

    def follows(self, x: Tensor) -> bool:
        return x._serial in self._followed

    def __call__(self, kernel: Kernel, inputs: Tensors, proceed: Callable[[], Tensors]) -> Tensors:
        if not any(map(self.follows, inputs)):
            return proceed()
        specs = [x.spec for x in inputs]
        rule = GRADIENTS.find(kernel, specs)
        rewrite = SIMPLIFICATIONS.find(kernel, specs)
        if rule is None and rewrite is None:
            rewrite = DECOMPOSITIONS.find(kernel, specs)
        if rewrite is not None:
            call = Call(kernel, tuple(specs), infer(kernel, specs), "decomposed", rewrite)
            check_values(call, inputs)
            with narrowing():
                return as_tuple(rewrite(kernel, *inputs))
        outputs = proceed()
        if not any(is_differentiable(y.spec) for y in outputs):
            return outputs
        several = kernel.several_outputs
        if rule is None:
            pullbacks: tuple[Any, ...] = (_missing(kernel),) * len(inputs)
        else:
            pullbacks = as_tuple(rule(kernel, outputs if several else outputs[0], *inputs))
        kept = [(x, p) for x, p in zip(inputs, pullbacks, strict=False) if p and self.follows(x)]
        chosen = [pullback for _, pullback in kept]

        def backward(dys: Tensors) -> list[Tensor]:
            with narrowing():
                return [pullback(dys if several else dys[0]) for pullback in chosen]

        self.record([x for x, _ in kept], outputs, backward)
        return outputs

    def record(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        backward: Callable[[Tensors], Sequence[Tensor | None]],
        fills_gaps: bool = True,
    ) -> None:
        if any(map(self.follows, inputs)):
            self._followed.update(y._serial for y in outputs if is_differentiable(y.spec))
            described = [(y._serial, y.spec) for y in outputs]
            self._steps.append(_Step([x._serial for x in inputs], described, backward, fills_gaps))

    def link(self, x: Tensor, alias: Tensor) -> None:
        """Let the gradient of `alias` pass on to x."""
        self.record([x], [alias], lambda dys: dys)

    def claim(self, alias: Tensor) -> Tensor:
        """What to use for an alias that a function with a custom gradient takes or gives."""
        return alias

    def override(self, call: CustomCall, since: int) -> None:
        """Let a function's own pullback take the place of the steps that it has made."""
        if self.origins(call.computed, since) - {x._serial for x in call.aliases}:
            self.record(call.computed, call.outputs, _refuse_closure)
        else:
            self.record(call.inputs, call.outputs, call.backward)

    def __len__(self) -> int:
        return len(self._steps)

    def _paths_to(self, serials: Iterable[int], since: int) -> tuple[list[_Step], set[int]]:
        """The steps that lead to these tensors, and the followed tensors that they start from."""
        needed, steps = set(serials), []
        for step in reversed(self._steps[since:]):
            if made := needed.intersection(serial for serial, _ in step.outputs):
                needed -= made
                needed.update(step.inputs)
                steps.append(step)
        return steps[::-1], needed & self._followed

    def origins(self, tensors: Sequence[Tensor], since: int) -> set[int]:
        """The serial numbers of what these depend on, among the tensors from before a step."""
        return self._paths_to((x._serial for x in tensors), since)[1]

    def keep_only_paths_to(self, serials: Iterable[int]) -> None:
        self._steps = self._paths_to(serials, 0)[0]

    def backpropagate(self, seeds: Sequence[tuple[int, Tensor]]) -> dict[int, Tensor]:
        """From cotangents of outputs to those of the watched tensors, both by serial number."""
        cotangents: dict[int, Tensor] = {}

        def accumulate(serial: int, value: Tensor | None) -> None:
            if value is not None and serial in self._followed:
                cotangents[serial] = cotangents[serial] + value if serial in cotangents else value

        for serial, value in seeds:
            accumulate(serial, value)
        for step in reversed(self._steps):
            if any(serial in cotangents for serial, _ in step.outputs):
                dys = tuple(
                    cotangents.pop(serial, None)
                    if serial in cotangents or not step.fills_gaps
                    else zero_cotangent(spec)
                    for serial, spec in step.outputs
                )
                for serial, dx in zip(step.inputs, step.backward(dys), strict=True):
                    accumulate(serial, dx)
        return cotangents


def active_tapes() -> list[Tape]:
    return [hook for hook in CONTEXT.get().hooks if isinstance(hook, Tape)]


def needs_gradient(x: Tensor) -> bool:
    return any(tape.follows(x) for tape in active_tapes())


def _missing(kernel: Kernel) -> Pullback:
    def refuse(dy: Any) -> Tensor:
        raise MissingGradientError(
            f"{kernel.name} has no gradient; wrap its inputs in tx.stop_gradient, "
            "or give it one with tx.custom_gradient"
        )

    return refuse


def _refuse_closure(dys: Tensors) -> NoReturn:
    raise MissingGradientError(
        "a function under custom_gradient closes over a tensor whose gradient is needed; "
        "pass that as a positional argument, or wrap it in tx.stop_gradient"
    )
