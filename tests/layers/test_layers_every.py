"""Each layer class runs, differentiates and is saved, and agrees with real TensorFlow.js."""

import contextlib
import inspect
import pickle

import numpy as np
import pytest

import texelflow as tx
from layer_cases import CASES, same_names
from texelflow import layers as L
from texelflow.layers._operations import SymbolicOp
from texelflow.layers._tfjs import TFJS_LAYERS
from tfjs import tfjs  # noqa: F401

every_case = pytest.mark.parametrize("case", CASES.values(), ids=list(CASES))


def outputs(model, inputs, training=False):
    return model._forward(list(map(tx.tensor, inputs)), training).outputs


def assert_close(got, want, message=""):
    for a, b in zip(got, want, strict=True):
        a, b = np.asarray(a, np.float32), np.asarray(b, np.float32)
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-5, err_msg=message, strict=True)


def test_the_cases_hold_every_class():
    used = {type(layer) for case in CASES.values() for layer in case.model()._walk()}
    public = {item for item in vars(L).values() if inspect.isclass(item)}
    # See test_text.py and test_graph_layer.py.
    apart = {L.TextVectorization, L.StringLookup, L.IntegerLookup, L.GraphLayer}
    bases = {L.Layer, L.Cell, L.Symbol}
    assert used == public - bases - apart | {tx.Model, tx.Sequential, SymbolicOp}
    assert len(TFJS_LAYERS) == 69
    assert {kind.__name__ for kind in used} >= TFJS_LAYERS - {"Functional"}


@every_case
@pytest.mark.filterwarnings("ignore:on padded sequences")
def test_survives_a_file_and_a_pickle(case, tmp_path):
    model, inputs = case.model(), case.inputs()
    want = outputs(model, inputs)
    for y, info in zip(want, model.outputs, strict=True):
        assert info.shape[0] is None
        assert all(n in (None, m) for n, m in zip(info.shape, y.shape, strict=True))
    warns = (
        pytest.warns(match="TensorFlow.js") if case.gap == "warned" else contextlib.nullcontext()
    )
    with warns:
        model.save(tmp_path)
    for copy in (tx.load_model(tmp_path), pickle.loads(pickle.dumps(model))):
        assert (copy.inputs, copy.outputs) == (model.inputs, model.outputs)
        assert_close(outputs(copy, inputs), want)
    if case.make is not same_names:
        assert tx.load_model(tmp_path).get_config() == model.get_config()


@every_case
def test_gradient_under_jit_matches_a_finite_difference(case):
    model, random = case.model(), np.random.default_rng(3)
    given = [tx.Variable(x) for x in case.inputs()]
    moved = model.trainable_weights + ([] if case.tokens else given)
    factors = [random.normal(size=y.shape) for y in outputs(model, given)]

    def total(_):
        return sum((y * f).sum() for y, f in zip(outputs(model, given), factors, strict=True))

    gradients = tx.jit(tx.grad(total))(moved)
    directions = [random.normal(size=weight.shape) for weight in moved]
    starts, step, ends = [weight.numpy() for weight in moved], 5e-4, []
    for sign in (1, -1):
        for weight, start, direction in zip(moved, starts, directions, strict=True):
            weight.assign(start + sign * step * direction)
        ends.append(float(total(None)))
    slope = sum(np.vdot(g.numpy(), d) for g, d in zip(gradients, directions, strict=True))
    assert slope == pytest.approx((ends[0] - ends[1]) / (2 * step), rel=0.02, abs=0.02)


def test_a_masked_recurrence_and_its_gradient_on_the_gpu(gpu):
    model, inputs = CASES["Masking"].model(), CASES["Masking"].inputs()
    both = tx.jit(tx.value_and_grad(lambda _: tx.sin(outputs(model, inputs, True)[0]).sum()))
    value, gradients = both(model.trainable_weights)
    with tx.backend("cpu"):
        want_value, want_gradients = both(model.trainable_weights)
    assert_close([value, *gradients], [want_value, *want_gradients])


def test_tfjs_loads_each_layer_and_we_load_what_it_saves(tfjs, tmp_path):  # noqa: F811
    jobs, wanted = [], []
    for i, (name, case) in enumerate(CASES.items()):
        if not case.gap:
            model = case.model()
            model.save(tmp_path / str(i))
            jobs.append({"name": name, "folder": tmp_path / str(i), "inputs": case.inputs()})
            wanted.append(outputs(model, case.inputs()))
    script = """
        const results = [];
        for (const {folder, inputs} of job) {
          const model = await load(folder);
          await save(model, folder + '-back');
          results.push(predict(model, inputs));
        }
        return results;
    """
    for job, theirs, ours in zip(jobs, tfjs.run(script, jobs), wanted, strict=True):
        assert_close(ours, theirs, job["name"])
        back = tx.load_model(f"{job['folder']}-back")
        assert_close(outputs(back, job["inputs"]), theirs, job["name"])
