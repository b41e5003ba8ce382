"""`vmap`: a function of one example as a function of many."""

import functools
import itertools
import numbers
from collections.abc import Callable
from typing import Any

from texelflow._mapping.batch import Batch
from texelflow._mapping.script import Script
from texelflow._mapping.values import Leaves, Value
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor, TracingError, as_tensor
from texelflow._transforms.jit import jitted_like
from texelflow._transforms.nests import Copy, Nest, leaves_like


def vmap(function: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """Turn a function of one example into one of many, which runs each kernel once for all.

    `in_axes` is the axis along which the examples lie in the positional arguments, or None for what
    they share. It is one for all arguments or a tuple with one for each, and so on down within
    tuples, lists, dicts and dataclasses. Arrays that are passed by keyword are mapped along axis 0.
    `out_axes` places the examples in the results likewise; None is for one that they share.

    The Python code runs once for each call, and as under `jit` it cannot read the values of mapped
    arguments or of variables. Each example draws its own random numbers.
    """
    (nest := Nest(shared=False)).add((in_axes, out_axes))
    for axis in nest.leaves:
        if isinstance(axis, bool) or not isinstance(axis, numbers.Integral | None):
            raise TypeError(f"vmap: in_axes and out_axes hold integers and None, got {axis!r}")
    transform = functools.partial(_mapped, in_axes=in_axes, out_axes=out_axes)
    key = vmap, Nest(shared=False).add((in_axes, out_axes)), *nest.leaves
    return jitted_like(function, key, transform) or transform(function)


def _mapped(function: Callable[..., Any], in_axes: Any, out_axes: Any) -> Callable[..., Any]:
    @functools.wraps(function, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        given, named = Leaves(args), Leaves(kwargs, as_fields=True)
        axes = _axes("in_axes", in_axes, given) + [0] * len(named.data)
        leaves = given.data + named.data
        moved = {
            i: _moved("in_axes", as_tensor(x), axis, to_front=True)
            for i, (x, axis) in enumerate(zip(leaves, axes, strict=True))
            if axis is not None
        }
        if len(sizes := sorted(set(map(len, moved.values())))) != 1:
            raise ValueError(
                f"vmap: the mapped axes must have one length, got {sizes}"
                if sizes
                else "vmap needs an argument to map, but in_axes leaves none"
            )
        script, batch = Script("vmap"), Batch(sizes[0])
        for i, x in moved.items():
            leaves[i] = script.argument(Value(x, mapped=True))
        data = iter(leaves)
        positional, keywords = (Copy(x.structure, x.among_settings(data)) for x in (given, named))

        def run() -> tuple[Leaves, list[Tensor]]:
            result = Leaves(function(*positional.value, **keywords.value))
            return result, list(map(as_tensor, result.data))

        result, tensors = script.trace(run)
        changed = [container for container, _, _ in positional.edits() + keywords.edits()]
        if not set(map(id, changed)) <= set(map(id, result.containers)):
            raise TracingError(
                "vmap gives its function copies of arguments; return what it changes"
            )
        places = _axes("out_axes", out_axes, result)
        outputs = zip(script.finish(batch, tensors), places, strict=True)
        return result.around(_placed(y, axis, batch) for y, axis in outputs)

    return mapped


def _axes(name: str, axes: Any, leaves: Leaves) -> list[int | None]:
    """One for each of the data."""

    def spread(axes: Any, structure: Any) -> list[Any]:
        is_one = isinstance(axes, numbers.Integral | None)
        if structure is None:
            if not is_one:
                raise ValueError(f"expected one axis, got {axes!r}")
            return [axes]
        form, children = structure
        each = (
            [axes] * len(children) if is_one else leaves_like((form, (None,) * len(children)), axes)
        )
        return [axis for pair in zip(each, children, strict=True) for axis in spread(*pair)]

    try:
        return list(itertools.compress(spread(axes, leaves.structure), leaves.is_data))
    except ValueError as error:
        what = "arguments" if name == "in_axes" else "result"
        raise ValueError(f"vmap: {name} {axes!r} does not fit the {what}: {error}") from None


def _moved(name: str, x: Tensor, axis: int, to_front: bool) -> Tensor:
    if not -x.ndim <= axis < x.ndim:
        advice = "; give None for an argument that the examples share" if to_front else ""
        raise ValueError(f"vmap: {name} names axis {axis} of a {x.spec}, which has none{advice}")
    return ops.moveaxis(x, axis, 0) if to_front else ops.moveaxis(x, 0, axis)


def _placed(y: Value, axis: int | None, batch: Batch) -> Tensor:
    if axis is not None:
        return _moved("out_axes", batch.each(y), axis, to_front=False)
    if y.mapped:
        raise ValueError(f"vmap: out_axes is None for a {y.spec} that each example has its own of")
    return y.tensor
