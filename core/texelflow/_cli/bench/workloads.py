"""What is timed. The work of each grows in step with the first axis of its inputs."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from texelflow._base.spec import Array, Shape
from texelflow._cli.bench.libraries import Numpy


class Workload(NamedTuple):
    #: Takes the library, the inputs, then the weights.
    function: Callable[..., Any]
    inputs: list[Shape]
    weights: list[Shape]

    def arrays(self, scale: int = 1) -> tuple[list[Array], list[Array]]:
        normal = np.random.default_rng(0).standard_normal
        inputs = [normal((n * scale, *rest), np.float32) for n, *rest in self.inputs]
        return inputs, [normal(s, np.float32) / math.sqrt(math.prod(s[:-1])) for s in self.weights]


def _chain(m: Numpy, x: Any, bias: Any) -> Any:
    y = x + bias
    return 0.5 * y * (1 + m.xp.tanh(0.8 * (y + 0.045 * y * y * y))) + x


def _mobile(m: Numpy, x: Any, stem: Any, *weights: Any) -> Any:
    x = m.relu(m.conv(x, stem, 2))
    for i, stride in enumerate((1, 2, 2)):
        depthwise, pointwise, bias = weights[3 * i : 3 * i + 3]
        x = m.relu(m.conv(m.relu(m.depthwise(x, depthwise, stride)), pointwise) + bias)
    return m.softmax(x.mean((1, 2)) @ weights[-1])


def _training_step(m: Numpy, x: Any, y: Any, *weights: Any) -> Any:
    # A large rate, so that a wrong gradient shows in the check.
    return [w - 10 * g for w, g in zip(weights, m.gradients(x, y, *weights), strict=True)]


_BLOCKS: list[Shape] = [s for c in (16, 32, 64) for s in ((3, 3, c, 1), (1, 1, c, 2 * c), (2 * c,))]

WORKLOADS = {
    "matmul": Workload(lambda m, x, w: x @ w, [(384, 384)], [(384, 384)]),
    "matmul-odd": Workload(lambda m, x, w: x @ w, [(301, 415)], [(415, 253)]),
    "matrix-vector": Workload(lambda m, x, w: x @ w, [(1024, 1024)], [(1024,)]),
    "conv": Workload(lambda m, x, w: m.conv(x, w), [(1, 50, 50, 48)], [(3, 3, 48, 48)]),
    "conv-odd": Workload(lambda m, x, w: m.conv(x, w, 2), [(1, 131, 97, 3)], [(5, 5, 3, 19)]),
    "depthwise": Workload(lambda m, x, w: m.depthwise(x, w), [(1, 66, 66, 96)], [(3, 3, 96, 1)]),
    "pool": Workload(lambda m, x: m.pool(x), [(1, 113, 113, 48)], []),
    "elementwise": Workload(_chain, [(768, 1001)], [(1001,)]),
    "reduction": Workload(lambda m, x: (x * x).sum(1), [(768, 1001)], []),
    "softmax": Workload(lambda m, x: m.softmax(x), [(256, 1001)], []),
    "mobile-network": Workload(_mobile, [(1, 129, 129, 3)], [(3, 3, 3, 16), *_BLOCKS, (128, 100)]),
    "training-step": Workload(_training_step, [(96, 300), (96, 10)], [(300, 200), (200, 10)]),
}
