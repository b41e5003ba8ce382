"""The few operations that workloads are written in, for each library. Images are channels-last."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

import texelflow as tx
from texelflow._base.spec import Array


class Numpy:
    xp: Any = np

    def put(self, x: Array) -> Any:
        return x

    def get(self, x: Any) -> Array:
        return np.asarray(x)

    def compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function

    def relu(self, x: Any) -> Any:
        return np.maximum(x, 0)

    def softmax(self, x: Any) -> Any:
        e = np.exp(x - x.max(-1, keepdims=True))
        return e / e.sum(-1, keepdims=True)

    def _windows(self, x: Array, size: int, stride: int) -> Array:
        return np.lib.stride_tricks.sliding_window_view(x, (size, size), (1, 2))[  # type: ignore[call-overload, no-any-return, unused-ignore]
            :, ::stride, ::stride
        ]

    def conv(self, x: Any, w: Any, stride: int = 1) -> Any:
        return np.tensordot(self._windows(x, len(w), stride), w, ((4, 5, 3), (0, 1, 2)))

    def depthwise(self, x: Any, w: Any, stride: int = 1) -> Any:
        return np.einsum("nhwcij,ijc->nhwc", self._windows(x, len(w), stride), w[..., 0])

    def pool(self, x: Any) -> Any:
        windows = self._windows(x, 3, 2)
        return functools.reduce(np.maximum, (windows[..., i, j] for i, j in np.ndindex(3, 3)))

    def gradients(self, x: Any, y: Any, a: Any, b: Any) -> Any:
        """Those of `loss` for a and b."""
        hidden = np.tanh(x @ a)
        error = 2 * (hidden @ b - y) / y.size
        return x.T @ (error @ b.T * (1 - hidden * hidden)), hidden.T @ error

    def loss(self, x: Any, y: Any, a: Any, b: Any) -> Any:
        error = self.xp.tanh(x @ a) @ b - y
        return (error * error).mean()


class Texelflow(Numpy):
    """On the active backend."""

    xp = tx

    def put(self, x: Array) -> Any:
        return tx.tensor(x)

    def compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return tx.jit(function)

    def relu(self, x: Any) -> Any:
        return tx.relu(x)

    def softmax(self, x: Any) -> Any:
        return tx.softmax(x)

    def conv(self, x: Any, w: Any, stride: int = 1) -> Any:
        return tx.conv2d(x, w, stride)

    def depthwise(self, x: Any, w: Any, stride: int = 1) -> Any:
        return tx.depthwise_conv2d(x, w, stride)

    def pool(self, x: Any) -> Any:
        return tx.max_pool(x, 3, 2)

    def gradients(self, x: Any, y: Any, a: Any, b: Any) -> Any:
        return tx.grad(self.loss, (2, 3))(x, y, a, b)


class Torch(Numpy):
    """Eager, and in full float32 like the others."""

    def __init__(self, device: str) -> None:
        self.xp, self._device = importlib.import_module("torch"), device
        self.xp.backends.cudnn.allow_tf32 = False
        self._nn = self.xp.nn.functional

    def put(self, x: Array) -> Any:
        return self.xp.from_numpy(x).to(self._device)

    def get(self, x: Any) -> Array:
        return np.asarray(x.cpu())

    def relu(self, x: Any) -> Any:
        return x.relu()

    def softmax(self, x: Any) -> Any:
        return x.softmax(-1)

    def conv(self, x: Any, w: Any, stride: int = 1, groups: int = 1) -> Any:
        x, w = x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1)
        return self._nn.conv2d(x, w, stride=stride, groups=groups).permute(0, 2, 3, 1)

    def depthwise(self, x: Any, w: Any, stride: int = 1) -> Any:
        return self.conv(x, w.transpose(2, 3), stride, groups=x.shape[-1])

    def pool(self, x: Any) -> Any:
        return self._nn.max_pool2d(x.permute(0, 3, 1, 2), 3, 2).permute(0, 2, 3, 1)

    def gradients(self, x: Any, y: Any, a: Any, b: Any) -> Any:
        weights = [w.detach().requires_grad_() for w in (a, b)]
        return self.xp.autograd.grad(self.loss(x, y, *weights), weights)


def peers() -> dict[str, Numpy]:
    """The other libraries that are installed."""
    try:
        found = {"numpy": Numpy(), "torch": Torch("cpu")}
    except ImportError:
        return {"numpy": Numpy()}
    return found | ({"torch-cuda": Torch("cuda")} if found["torch"].xp.cuda.is_available() else {})
