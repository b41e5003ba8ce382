"""Where a tensor's values are. A device is a backend's name."""

from typing import Any

from texelflow._runtime.backend import Backend
from texelflow._runtime.context import get_backend
from texelflow._runtime.registry import load_backend
from texelflow._runtime.tensor import Tensor, TensorLike, TracingError, as_tensor
from texelflow._transforms.tape import active_tapes


class _Sent(dict[Backend[Any], Any]):
    """The copies of a tensor that belongs to the first, though it may keep a host array too."""


def _home(x: Tensor) -> str | None:
    if x._traced is not None or (x._host is not None and type(x._copies) is not _Sent):
        return None
    return next(iter(x._copies.copy())).name


def device_of(x: TensorLike) -> str:
    return _home(as_tensor(x)) or get_backend()


def to_device(x: TensorLike, device: str) -> Tensor:
    x, backend = as_tensor(x), load_backend(device)
    if x._traced is not None and device != get_backend():
        raise TracingError(
            f"under jit all work stays on {get_backend()!r}; send the result to {device!r} instead"
        )
    if x._traced is not None or _home(x) == device:
        return x
    # Through a stand-in, so that x is not left holding the new copy too.
    data = Tensor(x.spec, x._host, x._copies.copy())._data_on(backend)
    y = Tensor(x.spec, x._host, _Sent({backend: data}))
    y._mask = x._mask
    for tape in active_tapes():
        tape.record([x], [y], lambda dys: dys)
    return y
