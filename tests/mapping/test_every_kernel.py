"""`vmap` agrees with a Python loop on the conformance suite's examples of every kernel."""

import numpy as np
import pytest

import texelflow as tx
from texelflow._mapping.batch import Batch
from texelflow._mapping.rules import RULES
from texelflow.extend import HostKernel, apply_many
from texelflow_conformance._entry import ENTRIES, Invalid
from texelflow_conformance._maker import Maker

SIZE = 3
NAMES = [name for name, entry in sorted(ENTRIES.items()) if entry.kind.inputs]


def batches(name, most):
    """A kernel, its inputs and in_axes: with all inputs mapped, and then with each alone."""
    entry = ENTRIES[name]
    seeded = (
        entry.examples(Maker(np.random.default_rng(i), False), entry.kind) for i in range(SIZE)
    )
    fitting = [
        examples
        for examples in zip(*seeded, strict=True)
        if not isinstance(examples[0], Invalid) and all(x.size < 2000 for x in examples[0].inputs)
    ]
    assert fitting
    for examples in fitting[:: -(-len(fitting) // most)]:
        first = examples[0]
        stacks = [np.stack(xs) for xs in zip(*(x.inputs for x in examples), strict=True)]
        count = len(stacks)
        for mapped in [range(count), *([i] for i in range(min(count, 5)) if count > 1)]:
            axes = tuple(0 if i in mapped else None for i in range(count))
            inputs = [tx.tensor(x if i in mapped else x[0, ...]) for i, x in enumerate(stacks)]
            # A backend's own results, whose indices are not checked.
            inputs = [tx.stack([x])[0] if i in first.computed else x for i, x in enumerate(inputs)]
            yield first.kernel, inputs, axes


def rows(function, inputs, axes):
    pairs = list(zip(inputs, axes, strict=True))
    return [function(*(x if axis is None else x[i] for x, axis in pairs)) for i in range(SIZE)]


def looped(function, axes):
    return lambda *xs: [tx.stack(y) for y in zip(*rows(function, xs, axes), strict=True)]


def assert_agree(got, want, kernel):
    assert [y.spec for y in got] == [y.spec for y in want], kernel
    for a, b in zip(got, want, strict=True):
        a, b = a.numpy(), b.numpy()
        if a.dtype.kind in "fc":  # Sums may be taken in another order.
            scale = np.abs(b[np.isfinite(b)]).max(initial=0)
            np.testing.assert_allclose(a, b, 1e-4, 1e-5 * min(scale, 1e3), err_msg=str(kernel))
        else:
            np.testing.assert_array_equal(a, b, err_msg=str(kernel))


def assert_like_a_loop(kernel, inputs, axes):
    def run(*xs):
        return apply_many(kernel, *xs)

    if isinstance(kernel, HostKernel):
        try:
            specs = {tuple(y.spec for y in row) for row in rows(run, inputs, axes)}
        except (ValueError, IndexError):  # These inputs of different examples do not go together.
            specs = set()
        if len(specs) != 1:
            with pytest.raises((ValueError, IndexError)):
                tx.vmap(run, axes)(*inputs)
            return
    assert_agree(tx.vmap(run, axes)(*inputs), looped(run, axes)(*inputs), kernel)


@pytest.mark.parametrize("name", NAMES)
def test_values(name):
    for kernel, inputs, axes in batches(name, 40):
        if not (name == "Multinomial" and kernel.seed is None):
            assert_like_a_loop(kernel, inputs, axes)


@pytest.mark.parametrize("name", [kind.name for kind in RULES])
def test_rules_on_the_gpu(name, webgl):
    for batch in batches(name, 1):
        assert_like_a_loop(*batch)


@pytest.mark.parametrize("name", NAMES)
def test_gradients_through_vmap_and_for_each_example(name):
    for kernel, inputs, axes in batches(name, 5):
        floats = [i for i, x in enumerate(inputs) if x.dtype.kind in "fc"]
        if isinstance(kernel, HostKernel) or not floats:
            continue
        inputs = [
            tx.tensor(np.nan_to_num(x.numpy(), posinf=9, neginf=-9)) if i in floats else x
            for i, x in enumerate(inputs)
        ]

        def run(*xs, kernel=kernel):
            return apply_many(kernel, *xs)

        def slopes(function, floats=floats):
            def total(*xs):
                ys = [tx.real(y) for y in function(*xs) if y.dtype.kind in "fc"]
                weighted = (y * np.cos(np.arange(y.size)).reshape(y.shape) for y in ys)
                return sum(map(tx.sum, weighted), tx.zeros(()))

            return tx.grad(total, floats)

        got = slopes(tx.vmap(run, axes))(*inputs)
        assert_agree(got, slopes(looped(run, axes))(*inputs), kernel)
        got = tx.vmap(slopes(run), axes)(*inputs)
        assert_agree(got, looped(slopes(run), axes)(*inputs), kernel)


def test_only_host_kernels_and_given_seeds_take_a_loop(monkeypatch):
    slow, loop = set(), Batch._one_by_one

    def noting(self, kernel, *args):
        slow.add(type(kernel))
        return loop(self, kernel, *args)

    monkeypatch.setattr(Batch, "_one_by_one", noting)
    for name in NAMES:
        if not issubclass(ENTRIES[name].kind, HostKernel):
            for kernel, inputs, axes in batches(name, 3):
                tx.vmap(lambda *xs, kernel=kernel: apply_many(kernel, *xs), axes)(*inputs)
    assert {kind.name for kind in slow} == {"RandomUniform"}
