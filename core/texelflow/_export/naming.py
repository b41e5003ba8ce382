"""Gives a function's or a model's inputs and outputs the names that a user would know them by."""

import contextlib
import inspect
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from texelflow._graphs.model import BaseGraphModel
from texelflow._graphs.tensor_info import TensorInfo, match_inputs
from texelflow._runtime.tensor import Tensor, as_tensor
from texelflow._tools.compare.run import named_results
from texelflow._transforms.calls import Arguments
from texelflow.layers._network import Network


class Named(NamedTuple):
    #: Gives a list of tensors, and puts their names in `outputs`.
    function: Callable[..., list[Tensor]]
    arguments: Arguments
    #: One for each of the arguments' inputs.
    inputs: list[TensorInfo]
    outputs: list[str]


def _distinct(names: Iterable[str]) -> list[str]:
    taken: list[str] = []
    for name in names:
        numbered = (f"{name}_{i}" if i else name for i in itertools.count())
        taken.append(next(each for each in numbered if each not in taken))
    return taken


def _parameters(function: Callable[..., Any], count: int) -> list[str]:
    names = []
    with contextlib.suppress(ValueError):  # A built-in function may have no signature.
        parameters = inspect.signature(function).parameters.values()
        names = [p.name for p in parameters if p.kind < p.VAR_POSITIONAL]
    return [*names, *(f"input_{i}" for i in range(len(names), count))][:count]


def _input_names(function: Callable[..., Any], values: Sequence[Any]) -> Iterable[str]:
    for name, value in zip(_parameters(function, len(values)), values, strict=True):
        count = len(Arguments((value,), {}).inputs())
        keys = [f"{name}/{key}" for key, x in named_results(value) if not np.isscalar(x)]
        if isinstance(value, dict | list | tuple) and len(keys) == count:
            yield from keys
        else:
            yield from (f"{name}/{i}" for i in range(count)) if count > 1 else [name] * count


def named(function: Callable[..., Any], values: Sequence[Any]) -> Named:
    """A model takes one value for each input, or all of them in one list or dict."""
    outputs: list[str] = []
    if isinstance(model := function, BaseGraphModel | Network):
        tensors = match_inputs(model.inputs, values[0] if len(values) == 1 else list(values))
        infos, values = model.inputs, [x._alias() for x in tensors]
        declared = [info.name for info in model.outputs]

        def function(*inputs: Tensor) -> dict[str, Tensor]:
            if isinstance(model, Network):
                return dict(zip(declared, model._outputs(inputs, training=False), strict=True))
            result = model(dict(zip((info.name for info in infos), inputs, strict=True)))
            return result if isinstance(result, dict) else {declared[0]: result}
    else:
        infos = [TensorInfo(name, None, None) for name in _distinct(_input_names(function, values))]

    def listing(*given: Any) -> list[Tensor]:
        results = list(named_results(function(*given)))
        outputs[:] = _distinct(name for name, _ in results)
        return [as_tensor(y)._alias() for _, y in results]

    return Named(listing, Arguments(tuple(values), {}), infos, outputs)
