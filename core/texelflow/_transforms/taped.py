"""A jitted call under a gradient: one fused step forward, and one fused step back.

The way forward saves the sums that the way back needs, such as products and convolutions. All else
is cheap, and is computed again there. What does not fit this scheme raises TracingError.
"""

import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from texelflow._base.kernel import Trait
from texelflow._runtime.backend import Backend
from texelflow._runtime.context import CONTEXT, run_in_context
from texelflow._runtime.dispatch import dispatch
from texelflow._runtime.tensor import Tensor, TracingError
from texelflow._transforms.calls import Arguments, Compiled, Traced
from texelflow._transforms.replay import Replay
from texelflow._transforms.signature import Identity
from texelflow._transforms.tape import MissingGradientError, Tape, active_tapes
from texelflow._transforms.trace import Trace


def taped_key(arguments: Arguments) -> Hashable:
    """What the caller's tape follows."""
    return _followed(arguments), *map(Identity, CONTEXT.get().watched)


def _followed(arguments: Arguments) -> tuple[int, ...]:
    [tape] = active_tapes()
    leaves = enumerate(arguments.leaves)
    return tuple(i for i, x in leaves if isinstance(x, Tensor) and tape.follows(x))


class _InnerTape(Tape):
    """Follows stand-ins, and notices any other way in which the caller's gradient gets in."""

    outer: Tape | None = None

    def follows(self, x: Tensor) -> bool:
        if self.outer is not None and self.outer.follows(x):
            raise TracingError("the function closes over a tensor whose gradient is needed")
        return super().follows(x)


class _Read:
    """Watches a variable within the trace."""

    def __init__(self, trace: Trace, tape: Tape) -> None:
        self._trace, self._tape = trace, tape
        self.alias: Tensor | None = None

    def seen(self, held: Tensor) -> Tensor:
        if held._traced is None or held._traced[0] is not self._trace:
            return held  # A layer is being built.
        if self.alias is None:
            self.alias = held._alias()
            self._tape.follow(self.alias)
        return self.alias

    def assigned(self, value: Tensor, held: Tensor) -> None:
        raise TracingError("the function assigns to a variable whose gradient is needed")


class _WayBack:
    """From the saved values and the cotangents of some results, to those of the primals."""

    def __init__(self, traced: "TapedTrace", saved: Sequence[int], ends: Sequence[Tensor]) -> None:
        self._trace = trace = traced.trace.continued(saved)
        seeds = [(y._serial, trace.argument(y.spec)) for y in ends]
        back = functools.partial(traced.tape.backpropagate, seeds)
        try:
            found = run_in_context(
                back, backend=trace.backend, hooks=(), watched={}, recorder=trace
            )
        except MissingGradientError as error:  # It may lie behind a result that is never used.
            raise TracingError(str(error)) from error
        if trace.sources or trace.assigned:
            raise TracingError("a pullback uses variables or draws random numbers")
        self._reached = [x._serial in found for x in traced.primals]
        self._outputs = [found[x._serial] for x in traced.primals if x._serial in found]
        self.graph = trace.snapshot(self._outputs)
        self._replay: Replay | None = None

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor | None]:
        context = CONTEXT.get()
        if context.hooks or context.recorder:
            results = iter(self._kernel_by_kernel(inputs))
        else:
            self._replay = self._replay or Replay(self._trace, self._outputs)
            results = iter(self._replay(inputs))
        return [next(results) if reached else None for reached in self._reached]

    def _kernel_by_kernel(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        graph = self.graph
        slots = {slot: x for slot, (_, x) in graph.constants.items()}
        slots.update(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            outputs = dispatch(node.call.kernel, tuple(slots[slot] for slot in node.inputs))
            slots.update(zip(node.outputs, outputs, strict=True))
        return [slots[slot] for slot in graph.outputs]


class TapedTrace(Traced):
    """Its leaves end with what is saved for the way back."""

    def __init__(
        self, function: Callable[..., Any], arguments: Arguments, backend: Backend[Any]
    ) -> None:
        self.tape = _InnerTape([])
        [self.tape.outer] = active_tapes()
        #: The places of the followed arguments. The primals are those, and then the variables.
        self.followed = _followed(arguments)
        super().__init__(function, arguments, backend)
        tensors = {i: y for i, y in enumerate(self.leaves) if isinstance(y, Tensor)}
        #: The leaves that have a gradient, by their places.
        self.ends = {
            i: y for i, y in tensors.items() if self.tape.follows(y) and i not in self.moved
        }
        self.tape.outer = None

        sums = [
            slot
            for node in self.trace.live_nodes(list(tensors.values()))
            if node.call.kernel.traits & (Trait.SUMS | Trait.ELEMENTWISE) == Trait.SUMS
            for slot in node.outputs
        ]
        at_hand = [*self.trace.inputs, *sums]
        whole = _WayBack(self, at_hand, list(self.ends.values())).graph
        needed = set(whole.outputs).union(*(node.inputs for node in whole.nodes))
        self.saved = [slot for slot in at_hand if slot in needed]
        self.leaves += map(self.trace.tensor_in, self.saved)

    def _run(self, call: Callable[[], Any], given: Sequence[Any]) -> Any:
        self.primals: list[Tensor] = [given[i] for i in self.followed]
        for x in self.primals:
            self.tape.follow(x)
        reads = {variable: _Read(self.trace, self.tape) for variable in CONTEXT.get().watched}
        result = run_in_context(
            call,
            backend=self.trace.backend,
            recorder=self.trace,
            hooks=(self.tape,),
            watched={variable: (read,) for variable, read in reads.items()},
        )
        aliases = {v: read.alias for v, read in reads.items() if read.alias is not None}
        self.variables: list[Any] = list(aliases)
        self.primals += aliases.values()
        return result


class TapedCall(Compiled):
    """Replays the way forward, and tells the caller's tape the way back."""

    def __init__(self, traced: TapedTrace) -> None:
        super().__init__(traced)
        self._traced = traced
        ends = list(traced.ends.values())

        # A result without a cotangent is left out: zeros in its place could meet an infinity.
        @functools.lru_cache(maxsize=8)
        def way_back(*given: bool) -> _WayBack:
            return _WayBack(traced, traced.saved, list(itertools.compress(ends, given)))

        self._way_back = way_back

    def __call__(self, arguments: Arguments) -> Any:
        traced, [tape] = self._traced, active_tapes()
        primals = [arguments.leaves[i] for i in traced.followed]
        primals += [variable.value for variable in traced.variables]
        leaves = self._leaves(arguments)
        saved = leaves[len(leaves) - len(traced.saved) :]

        def backward(dys: Sequence[Tensor | None]) -> list[Tensor | None]:
            way_back = self._way_back(*(dy is not None for dy in dys))
            return way_back([*saved, *(dy for dy in dys if dy is not None)])

        tape.record(primals, [leaves[i] for i in traced.ends], backward, fills_gaps=False)
        return self._hand_back(leaves, arguments)
