"""A short known-answer test, since a driver may accept a shader and then compute nonsense."""

import contextlib
import hashlib
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from texelflow import __version__
from texelflow.extend import Array, Backend, Call, Kernel, Spec, cache_folder, write_file
from texelflow.kernels.binary import FloorDiv, Sub
from texelflow.kernels.conv import Conv2D, DepthwiseConv2dNative
from texelflow.kernels.matmul import BatchMatMul
from texelflow.kernels.reduce import Sum
from texelflow_webgl._kernels.conv import conv, depthwise
from texelflow_webgl._kernels.matmul import matmul
from texelflow_webgl._kernels.reduce import reduce
from texelflow_webgl._kernels.unary import lanewise

_PASSED, _FAILED = "passed\n", "failed: "
# A failure may have been a passing trouble, so it is tried again after this long.
_FAILURE_SECONDS = 3600


class _Probe(NamedTuple):
    name: str
    kernel: Kernel
    function: Callable[..., Any]
    inputs: list[Array]
    answer: Array


def _probes() -> Iterator[_Probe]:
    """Whole numbers, so that answers are exact, in rows enough for the largest tile."""
    random = np.random.default_rng()  # No texture's stale contents may pass for an answer.

    def floats(*shape: int, most: int = 9) -> Array:
        return random.integers(-most, most, shape).astype(np.float32)

    def windows(image: Array, size: int, stride: int) -> Array:
        view: Any = np.lib.stride_tricks.sliding_window_view
        return np.asarray(view(image, (size, size), (1, 2))[:, ::stride, ::stride])

    a, b = floats(5, 7, most=2**23), floats(7, most=2**23)
    yield _Probe("a subtraction", Sub(), lanewise, [a, b], a - b)
    a, b = a.astype(np.int32) * 200, np.arange(1, 280, 40, dtype=np.int32)
    yield _Probe("an integer division", FloorDiv(), lanewise, [a, b], a // b)
    a, b = floats(32, 70), floats(70, 21)
    yield _Probe("a sum", Sum(axis=(1,)), reduce, [a], a.sum(1))
    yield _Probe("a matrix product", BatchMatMul(), matmul, [a, b], a @ b)
    a, b = floats(1, 7, 34, 6), floats(3, 3, 6, 5)
    answer = np.einsum("nhwcij,ijco->nhwo", windows(a, 3, 1), b)
    yield _Probe("a convolution", Conv2D(pad="valid"), conv, [a, b], answer)
    b, kernel = floats(5, 5, 6, 1), DepthwiseConv2dNative(strides=2, pad="valid")
    answer = np.einsum("nhwcij,ijc->nhwc", windows(a, 5, 2), b[..., 0])
    yield _Probe("a depthwise convolution", kernel, depthwise, [a, b], answer)


def _wrong_answer(backend: Backend[Any]) -> str | None:
    for name, kernel, function, inputs, answer in _probes():
        spec = Spec.of(answer)
        call = Call(kernel, tuple(map(Spec.of, inputs)), (spec,), "native", function)
        [result] = backend.run(call, list(map(backend.upload, inputs)))
        found = backend.download(result, spec)
        if (wrong := found != answer).any():
            return f"{name} gave {found[wrong][0]:.9g} in place of {answer[wrong][0]:.9g}"
    return None


def self_test(backend: Backend[Any], conditions: object) -> str | None:
    """The first fault, or None. A verdict is kept on disk for the same `conditions` and version."""
    key = hashlib.sha256(repr((__version__, conditions)).encode()).hexdigest()[:32]
    file = cache_folder() / "self-tests" / f"{key}.txt"
    with contextlib.suppress(OSError, ValueError):
        verdict = file.read_text("ascii")
        if verdict == _PASSED:
            return None
        if verdict.startswith(_FAILED) and time.time() - file.stat().st_mtime < _FAILURE_SECONDS:
            return verdict.removeprefix(_FAILED).strip() or "no cause is known"
    try:
        fault = _wrong_answer(backend)
    except (RuntimeError, MemoryError) as error:  # Not kept, since the next start may fare better.
        return str(error)
    with contextlib.suppress(OSError):  # Then the next start tests again.
        file.parent.mkdir(parents=True, exist_ok=True)
        write_file(file, (f"{_FAILED}{fault}\n" if fault else _PASSED).encode())
    return fault
