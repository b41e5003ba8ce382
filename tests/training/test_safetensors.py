"""Weights, dicts of tensors and an optimizer's state, in and out of safetensors files."""

import sys

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

import texelflow as tx
from texelflow import layers as L

X = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "weights.safetensors"


def net(classes=2):
    body = [L.Dense(3) for _ in range(11)]
    return tx.Sequential(
        [L.Input((3,)), *body, L.BatchNormalization(), L.Dense(classes, name="head")]
    )


def test_weights_reach_a_model_whose_layers_have_other_numbers(file):
    source, target = net(), net()
    target.predict(X)
    source.save_weights(file)
    assert_array_equal(safetensors.numpy.load_file(file)["head/kernel"], source.layers[-1].kernel)
    target.load_weights(file)
    assert_array_equal(target.predict(X), source.predict(X))


def test_layers_with_names_of_their_own_are_matched_by_those(file):
    source, target = (
        tx.Sequential([L.Input((3,)), *(L.Dense(3, name=f"part_{i}") for i in order)])
        for order in ((1, 2, 3), (3, 1))
    )
    source.save_weights(file)
    with pytest.warns(match="without a layer: part_2/kernel"):
        target.load_weights(file, skip_mismatch=True)
    assert_array_equal(target.layers[0].kernel, source.layers[2].kernel)


def test_a_mismatch_changes_nothing_unless_it_is_to_be_skipped(file):
    source, target = net(), net(5)
    source.save_weights(file)
    before = target.predict(X)
    with pytest.raises(tx.ModelError, match=r"head/kernel is \[3, 2\], not \[3, 5\]"):
        target.load_weights(file)
    assert_array_equal(target.predict(X), before)
    with pytest.warns(match="skipped.*head/kernel"):
        target.load_weights(file, skip_mismatch=True)
    assert_array_equal(target.layers[10].kernel, source.layers[10].kernel)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_other_programs_files_in_any_float_dtype(file, dtype):
    class Mine(tx.Model):
        def __init__(self):
            super().__init__()
            self.out = L.Dense(3, use_bias=False)

        def call(self, x):
            return self.out(x)

    safetensors.numpy.save_file({"out/kernel": X[:3].astype(dtype)}, file)
    (model := Mine()).build((None, 3))
    model.load_weights(file)
    want = X[:3].astype(dtype).astype(np.float32)
    assert_array_equal(model.out.kernel.numpy(), want, strict=True)
    assert_array_equal(tx.load_tensors(file)["out/kernel"].numpy(), want, strict=True)


def test_a_nested_dict_comes_back_as_it_was(file):
    given = {"z": X.T, "blocks": [{"w": tx.Variable(X)}, tx.zeros((0, 2))], "step": 3}
    tx.save_tensors(given | {"ids": np.array([1, 2**40], ">i8"), "on": [True]}, file)
    assert "blocks.0.w" in safetensors.numpy.load_file(file)
    with pytest.raises(ValueError, match=r"'ids'.*all_dtypes"):
        tx.load_tensors(file)
    with tx.all_dtypes():
        loaded = tx.load_tensors(file)
    assert list(loaded) == [*given, "ids", "on"] and loaded["blocks"][1].shape == (0, 2)
    assert [loaded[key].tolist() for key in ("step", "ids", "on")] == [3, [1, 2**40], [True]]
    assert_array_equal(loaded["z"], X.T)
    assert_array_equal(loaded["blocks"][0]["w"], X)


def test_an_optimizer_resumes_without_a_model(file):
    def start():
        return {"w": tx.Variable(X), "more": [tx.Variable(1.0)]}, tx.optimizers.Adam(0.1)

    def steps(params, optimizer):
        def loss():
            return tx.square(params["w"] * params["more"][0] - 2).sum()

        return [float(optimizer.minimize(loss, params)) for _ in range(3)]

    (params, optimizer), (others, fresh) = start(), start()
    steps(params, optimizer)
    optimizer.learning_rate = 0.3
    tx.save_tensors({"params": params, "adam": optimizer.get_state(params)}, file)
    saved = tx.load_tensors(file)
    others["w"].assign(saved["params"]["w"])
    others["more"][0].assign(saved["params"]["more"][0])
    with pytest.raises(ValueError, match="cannot assign"):
        fresh.set_state(others, saved["adam"] | {"w/v": X[0]})
    with pytest.raises(ValueError, match=r"disagree on.*'more/0/m'"):
        fresh.set_state({"w": others["w"]}, saved["adam"])
    assert int(fresh.iterations) == 0
    fresh.set_state(others, saved["adam"])
    assert steps(others, fresh) == steps(params, optimizer)


def test_a_checkpoint_of_weights_alone(tmp_path):
    model = tx.Sequential([L.Dense(1)])
    model.compile("sgd", "mse")
    path = tmp_path / "run" / "{epoch}.safetensors"
    model.fit(
        X,
        X[:, 0],
        verbose=0,
        callbacks=[tx.callbacks.ModelCheckpoint(path, save_weights_only=True)],
    )
    assert len(tx.load_tensors(tmp_path / "run" / "1.safetensors")) == 2


def test_mistakes_are_named_and_lose_nothing(file, monkeypatch):
    tx.save_tensors({"x": X}, file)
    whole = file.read_bytes()
    for bad, message in [
        ({"x": tx.tensor(["a"])}, "no string"),
        ({"a.b": X, "a": {"b": X}}, "taken"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            tx.save_tensors(bad, file)
    with pytest.raises(ValueError, match=r"end its name in \.safetensors"):
        tx.save_tensors({"x": X}, file.with_name("model.weights.h5"))
    assert file.read_bytes() == whole
    for data, message in [(whole[:-1], "truncated"), (b"version https://git-lfs", "LFS pointer")]:
        file.write_bytes(data)
        with pytest.raises(tx.ModelError, match=message):
            tx.load_tensors(file)
    monkeypatch.setitem(sys.modules, "safetensors", None)
    with pytest.raises(tx.MissingExtraError, match=r"texelflow\[safetensors\]"):
        tx.load_tensors(file)
