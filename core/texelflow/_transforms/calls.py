"""One call of a jitted function: its arguments, its trace, and the replay of that."""

import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from texelflow._base.interrupts import all_at_once
from texelflow._runtime.backend import Backend
from texelflow._runtime.context import run_in_context
from texelflow._runtime.tensor import Tensor
from texelflow._runtime.variable import writes_to
from texelflow._transforms.nests import Copy, Nest, built, call_with_leaves, writes_for
from texelflow._transforms.replay import Replay
from texelflow._transforms.signature import as_arguments, is_hashable, signature
from texelflow._transforms.trace import Trace


class Arguments:
    """What a function was called with, taken apart."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], whole: bool = False) -> None:
        self._given = args, kwargs
        self.nest = Nest(whole=whole)
        self.structure = self.nest.add((args, tuple(kwargs.values())) if kwargs else (args, ()))
        self.keywords = tuple(kwargs)
        #: With tensors in place of arrays.
        self.leaves = as_arguments(self.nest.leaves)

    def objects(self) -> list[Any]:
        """The dataclasses that were opened, though they could have been part of the key."""
        return [x for x in self.nest.containers if is_hashable(x)]

    def with_objects_whole(self) -> "Arguments":
        return Arguments(*self._given, whole=True)

    def starts_with_leaf(self) -> bool:
        args, leaves = self._given[0], self.leaves
        return bool(args and leaves) and args[0] is leaves[0]

    def have_key(self) -> bool:
        return all(map(is_hashable, self.leaves))

    def key(self) -> Hashable:
        return self.structure, self.keywords, *map(signature, self.leaves)

    def inputs(self) -> list[Tensor]:
        """The tensors, and then the masks that they carry."""
        tensors = [x for x in self.leaves if isinstance(x, Tensor)]
        return tensors + [x._mask for x in tensors if x._mask is not None]

    def call(self, function: Callable[..., Any], values: Any) -> Any:
        """Call `function` on a copy of the nest."""
        return function(*values[0], **dict(zip(self.keywords, values[1], strict=True)))

    def run(self, function: Callable[..., Any]) -> Any:
        """Call `function` without tracing it."""
        if all(x is y for x, y in zip(self.leaves, self.nest.leaves, strict=True)):
            return function(*self._given[0], **self._given[1])
        call = functools.partial(self.call, function)
        return call_with_leaves(call, self.nest, self.structure, self.leaves)


class Traced:
    """What a function did with stand-ins for its inputs.

    Its `leaves` are the values that it assigned to variables, then those in the containers that it
    changed, those of its result, and last the masks of any of these.
    """

    def __init__(
        self, function: Callable[..., Any], arguments: Arguments, backend: Backend[Any]
    ) -> None:
        self.trace = trace = Trace(backend)
        given = [trace.argument(x.spec) if isinstance(x, Tensor) else x for x in arguments.leaves]
        for stand_in, x in zip(given, arguments.leaves, strict=True):
            if isinstance(x, Tensor) and x._mask is not None:
                stand_in._mask = trace.argument(x._mask.spec)
        copy = Copy(arguments.structure, given)
        call = functools.partial(arguments.call, function, copy.value)
        result = self._run(call, given)

        edits = copy.edits()
        # A function that changes its arguments hands back the caller's own containers.
        nest = Nest(copy.containers if edits else ())
        nest.leaves += trace.assigned.values()
        self.edits = nest.add(edits) if edits else None
        originals = dict(zip(map(id, copy.containers), arguments.nest.containers, strict=True))
        #: The ids of the caller's containers whose copies it changed.
        self.changed = {id(originals[id(container)]) for container, _, _ in edits}
        edited = range(len(trace.assigned), len(nest.leaves))
        self.result = nest.add(result)
        self.leaves = nest.leaves
        positions = {id(x): i for i, x in enumerate(given)}
        #: The leaves that the function only moved about, and their places among the arguments.
        self.moved = {i: positions[id(x)] for i in edited if id(x := self.leaves[i]) in positions}
        #: For each leaf that carries a mask, the place of that.
        self.masks: dict[int, int] = {}
        for i, x in enumerate(list(self.leaves)):
            if isinstance(x, Tensor) and x._mask is not None and i not in self.moved:
                self.masks[i] = len(self.leaves)
                self.leaves.append(x._mask)

    def _run(self, call: Callable[[], Any], given: Sequence[Any]) -> Any:
        return run_in_context(call, backend=self.trace.backend, recorder=self.trace)


class Compiled:
    """One trace of a function, ready to replay."""

    def __init__(self, traced: Traced) -> None:
        self._variables = list(traced.trace.assigned)
        self._edits, self._result = traced.edits, traced.result
        self._moved, self._masks = traced.moved, traced.masks
        outputs = [None if i in traced.moved else x for i, x in enumerate(traced.leaves)]
        self._replay = Replay(traced.trace, outputs)

    def __call__(self, arguments: Arguments) -> Any:
        return self._hand_back(self._leaves(arguments), arguments)

    def _leaves(self, arguments: Arguments) -> list[Any]:
        outputs = self._replay(arguments.inputs())
        leaves: list[Any] = [x.copy() if isinstance(x, np.ndarray) else x for x in outputs]
        for i, position in self._moved.items():
            leaves[i] = arguments.nest.leaves[position]
        for i, position in self._masks.items():
            leaves[i] = leaves[i]._alias(leaves[position])
        return leaves

    def _hand_back(self, leaves: Sequence[Any], arguments: Arguments) -> Any:
        """Build the result, and then change all variables and arguments in one step."""
        rest, containers = iter(leaves), []
        values = itertools.islice(rest, len(self._variables))
        writes = writes_to(zip(self._variables, values, strict=True)) if self._variables else []
        if self._edits is not None:
            containers = list(arguments.nest.containers)
            writes += writes_for(built(self._edits, rest, containers))
        result = built(self._result, rest, containers)
        if writes:
            all_at_once(writes)
        return result
