"""Ctrl-C leaves a whole step or none, and nothing switched on."""

import numpy as np
import pytest

import texelflow as tx
from interrupts import interrupt_everywhere
from texelflow import layers
from texelflow._runtime.context import CONTEXT

X = np.array([[1.0], [3.0]], np.float32)

pytestmark = [
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
    pytest.mark.usefixtures("no_collector"),
]


def test_a_jitted_step_changes_its_variables_and_arguments_together():
    a, b, state = tx.Variable(0), tx.Variable(0), {"n": tx.tensor(0)}

    @tx.jit
    def step(state):
        a.assign(a + 1), b.assign(b + 1)
        state["n"] += 1

    def check():
        assert int(a) == int(b) == int(state["n"])

    step(state)
    interrupt_everywhere(lambda: step(state), check)


def test_an_eager_update_is_whole():
    pair, optimizer = [tx.Variable(0.0), tx.Variable(0.0)], tx.optimizers.SGD(1.0)

    def check():
        assert float(pair[0]) == float(pair[1]) == -int(optimizer.iterations)

    interrupt_everywhere(lambda: optimizer.apply_gradients([(1.0, v) for v in pair]), check)


class Counting(layers.Layer):
    def build(self, shape):
        self.w = self.add_weight("w", (), "zeros")
        self.calls = self.add_weight("calls", (), "zeros", trainable=False)

    def call(self, inputs, training=False):
        self.calls.assign(self.calls + float(training))
        return inputs + self.w


@pytest.mark.parametrize("traced", [True, False])
@pytest.mark.parametrize("method", ["train_on_batch", "fit"])
def test_a_training_step_is_whole(traced, method):
    layer = type("Counting", (Counting,), {"_varies_shape": not traced})()
    model = tx.Sequential([tx.Input((1,)), layer])
    model.compile(tx.optimizers.SGD(1.0), lambda y, p: p[:, 0])

    def check():
        assert float(layer.calls) == -float(layer.w) == int(model.optimizer.iterations)

    model.train_on_batch(X, X)
    interrupt_everywhere(lambda: getattr(model, method)(X, X), check, 1 if traced else 11)


def test_no_mode_or_backend_stays_on():
    dropout = layers.Dropout(0.0)

    def call():
        with tx.backend("cpu"):
            dropout(X, training=True)

    interrupt_everywhere(call, lambda: None)


def test_a_backend_block_also_decorates():
    @tx.backend("cpu")
    def depth(n):
        return n and 1 + depth(n - 1)

    before = CONTEXT.get()
    assert (depth(2), depth(1)) == (2, 1)
    assert CONTEXT.get() is before
