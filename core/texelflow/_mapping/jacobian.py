"""`jacobian`: one pass forward, and one mapped pass back for each result."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from texelflow._mapping.values import Leaves
from texelflow._mapping.vmap import vmap
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor, as_tensor
from texelflow._transforms.autodiff import _keeping_jit, _Parts, _positions, vjp


def jacobian(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """Turn a function into one that gives the derivative of each result by each argument.

    For a result y and an argument x, that has the shape (*y.shape, *x.shape). Nested results give
    their own nest, with the argument's within it. `argnums` and `has_aux` are as for `grad`, and
    `jacobian(grad(f))` is the Hessian.
    """
    return _keeping_jit(_jacobian, function, argnums, has_aux)


def _jacobian(
    function: Callable[..., Any], argnums: int | Sequence[int], has_aux: bool
) -> Callable[..., Any]:
    @functools.wraps(function, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        chosen, extras = _positions(argnums, len(args)), []

        def forward(*primals: Any) -> list[Tensor]:
            merged = list(args)
            for i, primal in zip(chosen, primals, strict=True):
                merged[i] = primal
            result = function(*merged, **kwargs)
            if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
                raise TypeError("with has_aux=True, the function returns (result, extra)")
            result, extra = result if has_aux else (result, None)
            if result is None:
                raise TypeError("the function returned None; jacobian needs it to return tensors")
            extras.append((leaves := Leaves(result), extra))
            return list(map(as_tensor, leaves.data))

        ys, pullback = vjp(forward, *(args[i] for i in chosen))
        [(result, extra)], zeros = extras, list(map(ops.zeros_like, ys))

        def rows_of(position: int, y: Tensor) -> Any:
            if y.dtype.kind != "f":
                raise TypeError(
                    f"jacobian needs real floats, got {y.spec}; return its real and imaginary "
                    "parts, or hand it on with has_aux=True"
                )

            def row(dy: Tensor) -> Any:
                dxs = pullback([dy if i == position else x for i, x in enumerate(zeros)])
                return dxs[0] if isinstance(argnums, int) else dxs

            numbers = ops.arange(y.size)
            rows = _Parts(
                vmap(row)(numbers.reshape(y.size, *(1,) * y.ndim) == numbers.reshape(y.shape))
            )
            return rows.around(x.reshape((*y.shape, *x.shape[1:])) for x in rows.release())

        derivatives = result.around(rows_of(*pair) for pair in enumerate(ys))
        return (derivatives, extra) if has_aux else derivatives

    return differentiated
