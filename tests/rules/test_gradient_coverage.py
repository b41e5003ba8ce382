"""Every kernel from floats to floats can be differentiated twice. The suite checks the values."""

import numpy as np
import pytest

import texelflow as tx
from texelflow._runtime.dispatch import apply_many
from texelflow_conformance._entry import ENTRIES, Invalid
from texelflow_conformance._maker import Maker

FLOATS = ("float32", "complex64")
#: Their vectors have no gradient, and so their values have no second one.
FACTORS = ("Eig", "Eigh", "EighValues", "Qr", "Svd", "SvdValues")


def has_floats(specs):
    return any(spec.dtype in FLOATS and spec.size for spec in specs)


def slope(function, floats):
    sizes = map(abs, tx.grad(function)(floats).values())
    return sum(tx.where(tx.isnan(size), 0, size).sum() for size in sizes)


def slopes(entry):
    """For each small example from floats to floats, the size of its gradient, and for each
    result whether it stays as it is when the inputs move a little."""
    for example in entry.examples(Maker(np.random.default_rng(0), False), entry.kind):
        if isinstance(example, Invalid) or example.computed or not has_floats(example.specs):
            continue
        floats = {i: x for i, x in enumerate(example.inputs) if x.dtype.kind in "fc"}

        def run(floats, example=example):
            inputs = [floats.get(i, x) for i, x in enumerate(example.inputs)]
            return [y for y in apply_many(example.kernel, *inputs) if has_floats([y.spec])]

        def energy(floats, run=run):
            return sum(tx.square(abs(y + 1)).sum() for y in run(floats))

        if all(x.size < 2000 for x in example.inputs) and run(floats):
            size = tx.value_and_grad(lambda x, energy=energy: slope(energy, x))(floats)[0]
            # The steps of float16 are about a thousandth.
            factor = 1.0001 if example.kernel.name == "RoundToHalf" else 1.001
            with np.errstate(all="ignore"):
                moved = run({i: x * factor for i, x in floats.items()})
            pairs = zip(run(floats), moved, strict=True)
            yield size, np.concatenate([(a == b).numpy().ravel() for a, b in pairs])


def test_only_step_functions_lack_a_slope():
    flat = {}
    for name in ENTRIES.keys() - FACTORS:
        for size, stays in slopes(ENTRIES[name]):
            if size > 0:
                flat.pop(name, None)
                break
            flat.setdefault(name, []).extend(stays)
    assert "Floor" in flat
    assert {name: np.mean(stays) for name, stays in flat.items() if np.mean(stays) < 0.75} == {}


@pytest.mark.parametrize("name", FACTORS)
def test_factors_say_that_they_lack_one(name):
    with pytest.raises(tx.MissingGradientError):
        list(slopes(ENTRIES[name]))


def test_a_clip_between_equal_bounds_has_no_slope():
    x = np.float32([1, 2, 3])
    assert tx.grad(lambda x: tx.clip(x, 2, 2).sum())(x).tolist() == [0, 0, 0]
    assert tx.grad(lambda x: tx.clip(x, 2, 3).sum())(x).tolist() == [0, 1, 1]
