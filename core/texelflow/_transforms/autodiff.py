"""Reverse-mode differentiation of functions."""

import functools
import itertools
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

from texelflow._base.dtypes import KEPT_DTYPES
from texelflow._base.spec import Spec
from texelflow._runtime.context import CONTEXT, Tensors, run_in_context
from texelflow._runtime.operators import Operand
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow._runtime.variable import Variable
from texelflow._transforms.jit import jitted_like
from texelflow._transforms.nests import Nest, built, call_with_leaves, in_attributes, leaves_like
from texelflow._transforms.signature import as_argument
from texelflow._transforms.tape import (
    MissingGradientError,
    Tape,
    active_tapes,
    is_differentiable,
    zero_cotangent,
)


class _Parts:
    """A nest's leaves that can have a gradient. Other fields of a dataclass are its settings."""

    def __init__(self, value: Any) -> None:
        self.nest = Nest(shared=False)
        self.structure = self.nest.add(value)
        pairs = list(zip(self.nest.leaves, in_attributes(self.structure), strict=True))
        self._chosen = [not is_field or _is_inexact(leaf) for leaf, is_field in pairs]
        self._settings = [x for x, y in zip(self.nest.leaves, self._chosen, strict=True) if not y]

    def release(self) -> list[Any]:
        """Give the leaves, and keep them alive no longer."""
        leaves, self.nest = self.nest.leaves, Nest()
        return list(itertools.compress(leaves, self._chosen))

    def like(self, other: Any) -> list[Any]:
        """The same parts of another nest."""
        return list(itertools.compress(leaves_like(self.structure, other), self._chosen))

    def among_settings(self, values: Iterable[Any]) -> list[Any]:
        given, settings = iter(values), iter(self._settings)
        return [next(given if chosen else settings) for chosen in self._chosen]

    def around(self, values: Iterable[Any]) -> Any:
        """A like nest with other values."""
        return built(self.structure, iter(self.among_settings(values)), [])


def _is_inexact(leaf: Any) -> bool:
    if isinstance(leaf := as_argument(leaf), Operand):
        return is_differentiable(leaf.spec)
    return isinstance(leaf, float | complex)


class _Watch:
    """Gives a tape the alias to follow wherever a variable is read."""

    def __init__(self, variable: Variable) -> None:
        self._name, self._held = variable.name, variable._held()
        self._recorder = CONTEXT.get().recorder
        self.first = self._alias = _as_primal(variable)
        self.tape: Tape | None = None

    def seen(self, held: Tensor) -> Tensor:
        return self._alias if held is self._held else held

    def assigned(self, value: Tensor, held: Tensor) -> None:
        if CONTEXT.get().recorder is not self._recorder:
            return  # Shapes are being worked out, and the variable stays as it is.
        self._held = held
        self._alias = _linked_alias(value)
        self._alias._mask = None
        if self.tape is not None and not self.tape.follows(value):
            self.tape.record([self.first], [self._alias], functools.partial(_cut, self._name))


def _cut(name: str, dys: Tensors) -> list[None]:
    warnings.warn(
        f"the variable {name!r} was read after it was assigned a constant, so no gradient reaches "
        "it from there. Assign before taking the gradient",
        RuntimeWarning,
        stacklevel=2,
    )
    return [None]


def _as_primal(leaf: Any) -> Tensor:
    if leaf is None:
        raise TypeError("cannot differentiate with respect to None; leave it out of the arguments")
    # A new identity, so that the same tensor is not followed through another argument or a closure.
    primal = _linked_alias(as_tensor(leaf))
    if not is_differentiable(primal.spec):
        raise TypeError(f"cannot differentiate with respect to {primal.spec}; use float32")
    return primal


def _linked_alias(x: Tensor) -> Tensor:
    alias = x._alias(x._mask)
    for tape in active_tapes():
        tape.record([x], [alias], lambda dys: dys)
    return alias


def _as_cotangent(value: TensorLike, spec: Spec, what: str) -> Tensor:
    cotangent = as_tensor(value)
    if cotangent.shape != spec.shape:
        raise ValueError(
            f"the cotangent of {what} {spec} must have its shape, got {cotangent.spec}"
        )
    return cotangent.astype(KEPT_DTYPES[spec.dtype]) if is_differentiable(spec) else cotangent


def vjp(
    function: Callable[..., Any], *primals: Any
) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """Call `function(*primals)`, and return its result and a pullback.

    The pullback takes a cotangent shaped like the result, returns one for each primal, and may be
    called many times. Primals and results may be nested tuples, lists, dicts and dataclasses. A
    Variable among the primals is passed as it is, and is followed wherever the function reads it.
    """
    given, outer = _Parts(primals), CONTEXT.get()
    nest, leaves = given.nest, given.release()
    if nest.leaves and not leaves:
        raise TypeError("there is nothing to differentiate by: no field holds floats")
    watches = {x: _Watch(x) for x in leaves if isinstance(x, Variable)}
    watched = [watches[x].first if isinstance(x, Variable) else _as_primal(x) for x in leaves]
    passed = [x if isinstance(x, Variable) else y for x, y in zip(leaves, watched, strict=True)]
    tape = Tape(watched)
    for watch in watches.values():
        watch.tape = tape

    def forward() -> tuple[Any, _Parts, list[tuple[int, Spec]]]:
        result = call_with_leaves(
            lambda args: function(*args), nest, given.structure, given.among_settings(passed)
        )
        parts = _Parts(result)
        return result, parts, [(y._serial, y.spec) for y in map(as_tensor, parts.release())]

    nested = {x: (*outer.watched.get(x, ()), watch) for x, watch in watches.items()}
    result, made, ends = run_in_context(
        forward, hooks=(*outer.hooks, tape), watched={**outer.watched, **nested}
    )
    tape.keep_only_paths_to([serial for serial, _ in ends])
    starts = [(x._serial, x.spec) for x in watched]

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        pairs = zip(ends, made.like(cotangent), strict=True)
        found = tape.backpropagate(
            [(n, _as_cotangent(dy, s, "the result")) for (n, s), dy in pairs]
        )
        return tuple(
            given.around(found[n] if n in found else zero_cotangent(spec) for n, spec in starts)
        )

    return result, pullback


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """Turn a function with a scalar result into one that returns the result and its gradient.

    `argnums` picks the positional argument to differentiate by; a sequence gives a tuple of
    gradients. With `has_aux` the function returns `(scalar, extra)`, and the pair is the value.
    """
    return _keeping_jit(_value_and_grad, function, argnums, has_aux)


def _value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int], has_aux: bool
) -> Callable[..., tuple[Any, Any]]:
    @functools.wraps(function)
    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        chosen = [argnums] if isinstance(argnums, int) else list(argnums)
        in_range = all(-len(args) <= i < len(args) for i in chosen)
        if not in_range or len({i % len(args) for i in chosen}) < len(chosen):
            raise ValueError(f"argnums {argnums} must pick distinct ones of {len(args)} arguments")
        results = []

        def scalar(*primals: Any) -> Tensor:
            merged = list(args)
            for i, primal in zip(chosen, primals, strict=True):
                merged[i] = primal
            results.append(result := function(*merged, **kwargs))
            if result is None:
                raise TypeError("the function returned None; grad needs it to return a scalar")
            if has_aux != isinstance(result, tuple | list) or (has_aux and len(result) != 2):
                raise TypeError(
                    "return one scalar, or pass has_aux=True and return (scalar, extra)"
                )
            value = as_tensor(result[0] if has_aux else result)
            if value.shape or value.spec.kind != "float":
                raise ValueError(
                    f"grad needs a float32 scalar, got {value.spec}; sum it or use vjp"
                )
            return value

        gradients = vjp(scalar, *(args[i] for i in chosen))[1](1.0)
        return results[0], gradients[0] if isinstance(argnums, int) else gradients

    return differentiated


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `value_and_grad`, but give only the gradient; with `has_aux`, `(gradient, extra)`."""
    return _keeping_jit(_grad, function, argnums, has_aux)


def _grad(
    function: Callable[..., Any], argnums: int | Sequence[int], has_aux: bool
) -> Callable[..., Any]:
    both = _value_and_grad(function, argnums, has_aux)

    @functools.wraps(function)
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        value, gradient = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return differentiated


def _keeping_jit(
    transform: Callable[..., Callable[..., Any]],
    function: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
) -> Callable[..., Any]:
    """The gradient of a jitted function is jitted as a whole, which spares the way forward."""
    chosen = argnums if isinstance(argnums, int) else tuple(argnums)
    stepwise = transform(function, chosen, has_aux)
    whole = jitted_like(
        function, (transform, chosen, has_aux), lambda f: transform(f, chosen, has_aux)
    )
    if whole is None:
        return stepwise

    @functools.wraps(function)
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        positions = (chosen,) if isinstance(chosen, int) else chosen
        primals = _Parts([args[i] for i in positions if -len(args) <= i < len(args)]).release()
        # jit would trace again for each new value of a Python number.
        has_numbers = any(isinstance(x, int | float | complex) for x in primals)
        return (stepwise if has_numbers else whole)(*args, **kwargs)

    return differentiated


def stop_gradient(x: TensorLike) -> Tensor:
    """The same values, treated as a constant by every gradient."""
    x = as_tensor(x)
    return x._alias(x._mask)


def custom_gradient(function: Callable[..., tuple[Any, Callable[..., Any]]]) -> Callable[..., Any]:
    """Decorate a function that returns `(result, pullback)`, so that it returns the result.

    Its positional arguments are tensors; keywords are passed through. `pullback(cotangent)` gives
    a gradient, or None, for each positional argument, and stands in for the function's own.
    Asking for the gradient of a tensor that it only closes over raises MissingGradientError.
    """

    @functools.wraps(function)
    def customized(*args: TensorLike, **kwargs: Any) -> Any:
        inputs = [as_tensor(arg) for arg in args]
        specs = [x.spec for x in inputs]
        aliases = [_linked_alias(x) for x in inputs]
        marks = [(tape, len(tape)) for tape in active_tapes()]
        returned = function(*aliases, **kwargs)
        if not isinstance(returned, tuple) or len(returned) != 2 or not callable(returned[1]):
            raise TypeError("a function under custom_gradient returns (result, pullback)")
        pullback, parts, training = returned[1], _Parts(returned[0]), CONTEXT.get().training
        computed = [as_tensor(leaf) for leaf in parts.release()]
        outputs = [stop_gradient(y) for y in computed]

        def backward(dys: Tensors) -> list[Tensor | None]:
            # It may call layers again, in the mode of the forward pass but adding to no loss.
            dxs = run_in_context(lambda: pullback(parts.around(dys)), training=training, notes=None)
            dxs = dxs if isinstance(dxs, tuple | list) else [dxs]
            if len(dxs) != len(specs):
                raise ValueError(
                    f"the pullback gave {len(dxs)} gradients for {len(specs)} arguments"
                )
            pairs = zip(dxs, specs, strict=True)
            return [None if dx is None else _as_cotangent(dx, s, "an argument") for dx, s in pairs]

        for tape, mark in marks:
            if tape.origins(computed, since=mark) - {x._serial for x in aliases}:
                tape.record(computed, outputs, _refuse_closure)
            else:
                tape.record(inputs, outputs, backward)
        return parts.around(outputs)

    return customized


def _refuse_closure(dys: Tensors) -> NoReturn:
    raise MissingGradientError(
        "a function under custom_gradient closes over a tensor whose gradient is needed; "
        "pass that as a positional argument, or wrap it in tx.stop_gradient"
    )
