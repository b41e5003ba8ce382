"""What a model keeps from call to call. `jit` notices when its layers change."""

import functools
import weakref
from collections.abc import Callable
from typing import Any, Self

from texelflow._runtime.tensor import Tensor, TracingError
from texelflow._transforms.jit import jit
from texelflow._transforms.reach import changes
from texelflow.layers._flow import Flow
from texelflow.layers._network import Network

#: The layers that run on the host before each step, such as those on text, and the rest.
Halves = tuple[Flow, Flow] | None


class Traces:
    """A model's inputs and outputs, and the jitted functions that were made for those."""

    def __init__(self, network: Network) -> None:
        #: Held weakly, to avoid a cycle.
        self.network: Any = weakref.proxy(network)
        self._seen = -1
        self._layout: object = None

    def refresh(self) -> Self:
        """Walk the layers again, which is slow, only if something may have changed."""
        if self._seen != (count := changes()):
            network = self.network
            self.inputs, self.outputs = network.inputs, network.outputs
            self.halves: Halves = network._flow.halves()
            if self._layout != (layout := (self.outputs, network._trains_under_jit, self.halves)):
                self.predict = _predictor(network, self.halves)
                self.steps: Any = None
                self._layout = layout
            self._seen = count
        return self


def _predict(network: Network, rest: Flow | None, inputs: list[Tensor]) -> list[Tensor]:
    return (rest.run if rest else network._outputs)(inputs, False)


def _predictor(network: Network, halves: Halves) -> Callable[[list[Tensor]], Any]:
    traced = TracedIfPossible(functools.partial(_predict, network, halves and halves[1]))
    return traced if halves is None else lambda inputs: traced(halves[0].run(inputs, False))


class TracedIfPossible:
    """`jit`, until a layer turns out to read values. Not for training: no gradient passes there."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._traced: Callable[..., Any] | None = jit(function)

    def __call__(self, *arguments: Any) -> Any:
        if (traced := self._traced) is not None:
            try:
                return traced(*arguments)
            except TracingError:
                self._traced = None
        return self._function(*arguments)
