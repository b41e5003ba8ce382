"""Adds a kernel of one's own, and checks it: python examples/custom_kernel.py [BACKEND]..."""

import sys

import numpy as np

import texelflow as tx
from texelflow.extend import Elementwise, apply
from texelflow_conformance import check_elementwise


class Snake(Elementwise):
    """x + sin(frequency * x)^2 / frequency, a periodic activation."""

    frequency: float = 1.0

    glsl = """
    vec4 snake(vec4 x, vec4 frequency) {
        vec4 wave = op_sin(frequency * x);
        return x + wave * wave / frequency;
    }
    """

    def numpy(self, x):
        return x + np.sin(self.frequency * x) ** 2 / self.frequency

    def gradient(self, dy, y, x):
        return dy * (1 + tx.sin(2 * self.frequency * x))


if __name__ == "__main__":
    backends = sys.argv[1:] or ["cpu", "webgl"]
    check_elementwise(Snake(0.5), backends)

    # On a GPU backend the product and the activation become one pass.
    layer = tx.jit(lambda x, w: tx.sum(apply(Snake(0.5), x @ w)))
    for name in backends:
        with tx.backend(name):
            value, gradient = tx.value_and_grad(layer)(np.ones((2, 3)), np.eye(3))
        print(f"{name}: conforms; value {value:.4f}, slope {gradient[0, 0]:.4f}")
