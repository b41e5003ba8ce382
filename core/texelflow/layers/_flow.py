"""Passes tensors or symbols through the uses of layers that make up a model."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from texelflow._base.order import in_order, last_uses
from texelflow._base.tree import flatten
from texelflow._runtime.context import changed_context
from texelflow._runtime.tensor import Tensor
from texelflow.layers._activation import ActivityRegularization
from texelflow.layers._layer import Layer
from texelflow.layers._parts.configs import is_built_in
from texelflow.layers._symbols import Application, Symbol, source_of, with_symbols_replaced


def called(layer: Layer, inputs: Any, options: Any) -> Any:
    return layer(inputs, **options)


def _is_fixed(layer: Layer) -> bool:
    """Whether it has nothing to train, and adds nothing to the loss."""
    return not layer.weights and all(
        is_built_in(type(x))
        and x.activity_regularizer is None
        and not isinstance(x, ActivityRegularization)
        for x in layer._walk()
    )


class Flow(NamedTuple):
    starts: list[Symbol]
    steps: list[Application]
    ends: list[Symbol]

    def evaluate(self, inputs: Sequence[Any], apply: Callable[[Layer, Any, Any], Any]) -> list[Any]:
        """Keeps each value only while it is needed."""
        values = dict(zip(self.starts, inputs, strict=True))
        steps = [(use, use.reads) for use in self.steps]
        finished = last_uses((reads for _, reads in steps), set(self.ends))
        for (use, reads), unneeded in zip(steps, finished, strict=True):
            if reads:
                given = with_symbols_replaced((use.inputs, use.options), map(values.get, reads))
                results = flatten(apply(use.layer, *given))[0]
                values.update(zip(flatten(use.outputs)[0], results, strict=True))
                for x in unneeded:
                    del values[x]
        return [values[y] for y in self.ends]

    def run(self, inputs: Sequence[Tensor], training: bool) -> list[Tensor]:
        with changed_context(training=training):
            return self.evaluate(inputs, called)

    def halves(self) -> tuple["Flow", "Flow"] | None:
        """A first part with all layers that read values, and a rest that `jit` can trace.

        None if there are no such layers, or if gradients would have to reach that part.
        """
        readers = [use for use in self.steps if any(x._reads_values for x in use.layer._walk())]
        first = set(in_order(readers, lambda use: map(source_of, use.reads)))
        if not first or not all(_is_fixed(use.layer) for use in first):
            return None
        first |= set(map(source_of, self.starts))
        rest = [use for use in self.steps if use not in first]
        needed = [*(x for use in rest for x in use.reads), *self.ends]
        cut = list(dict.fromkeys(x for x in needed if source_of(x) in first))
        if any(x.dtype == "string" for x in cut):
            return None
        steps = [use for use in self.steps if use in first]
        return Flow(self.starts, steps, cut), Flow(cut, rest, self.ends)
