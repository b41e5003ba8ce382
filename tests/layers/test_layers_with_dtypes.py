import json
import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import texelflow as tx
from conftest import ROOT, on_cpu_and_webgl
from layer_cases import CASES
from texelflow import layers as L
from texelflow._cli.main import main
from wide import kept, same

every_case = pytest.mark.parametrize("case", CASES.values(), ids=list(CASES))


def outputs(model, inputs):
    return model._forward(list(map(kept, inputs)), False).outputs


@every_case
def test_all_dtypes_changes_nothing_for_float32(case):
    model, inputs = case.model(), case.inputs()
    with tx.all_dtypes():
        other = pickle.loads(pickle.dumps(model))
        got = outputs(other, inputs)
    for y, want in zip(got, outputs(model, inputs), strict=True):
        same(y, want.numpy())


@every_case
def test_no_layer_narrows_float64(case):
    model, inputs = case.model(), case.inputs()
    doubles = outputs(model, [x.astype(np.float64) for x in inputs])
    for y, want in zip(doubles, outputs(model, inputs), strict=True):
        assert y.dtype == "float64" or case.tokens
        assert_allclose(y, want, atol=1e-4)


@every_case
@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16"])
def test_other_dtypes_give_what_the_basic_ones_do(case, dtype):
    inputs = [np.abs(x).round().astype(dtype) for x in case.inputs()]
    basic = outputs(model := case.model(), [tx.tensor(x).numpy() for x in inputs])
    for y, want in zip(outputs(model, inputs), basic, strict=True):
        assert_allclose(y.numpy().astype(float), want, rtol=2e-3, atol=2e-3)


def dense(dtype):
    with tx.all_dtypes():
        layer = L.Dense(
            1, kernel_initializer="ones", input_shape=(2,), dtype=dtype if "int" in dtype else None
        )
        return tx.Sequential([layer] if "int" in dtype else [tx.Input((2,), dtype=dtype), layer])


@on_cpu_and_webgl
def test_a_model_converts_only_what_loses_nothing(backend):
    for dtype in ("uint8", "int64", "float16"):
        same(dense("float32").predict(kept([[200, 100]], dtype)), np.float32([[300]]))
    same(dense("uint8").predict(np.int64([[200, 100]])), np.float32([[300]]))
    same(dense("int64").predict(np.int64([[2**40, 0]])), np.float32([[2**40]]))
    with pytest.raises(ValueError, match="256 does not fit in uint8"):
        dense("uint8").predict(np.int32([[256, 0]]))
    with pytest.raises(TypeError, match=r"must be int32.*got int64.*astype"):
        dense("int32").predict(kept([[1, 2]], "int64") + 1)
    with pytest.raises(TypeError, match=r"must be float32.*got float64.*astype"), tx.all_dtypes():
        dense("float32").predict(np.ones((1, 2)))


@on_cpu_and_webgl
def test_an_embedding_never_wraps_an_index_round(backend):
    layer, index = L.Embedding(3, 1, embeddings_initializer="ones"), kept([2**32 + 1], "int64")
    with pytest.raises(IndexError, match="4294967297"):
        layer(index)
    assert layer(index + 0).tolist() == layer(tx.tensor([7]) + 0).tolist() == [[0]]


def test_float64_reaches_the_loss_and_trains():
    model, x = dense("float64"), np.float64([[1, 1e-12]])
    same(model.predict(x), np.float64([[1 + 1e-12]]))
    model.compile("sgd", "mae", metrics=["mse", "accuracy"])
    assert model.evaluate(x, np.float64([1 + 3e-12]), verbose=0)[0] == pytest.approx(2e-12, 1e-3, 0)
    losses = model.fit(x, np.zeros(1), epochs=2, verbose=0).history["loss"]
    assert losses == pytest.approx([1, 0.98])
    same(tx.losses.MeanAbsoluteError()([[0.1]], kept([[0.0]])), np.float64(0.1))


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_a_layer_says_that_its_weights_are_float32(dtype):
    with tx.all_dtypes(), pytest.raises(ValueError, match="weights are float32"):
        L.Dense(1, dtype=dtype)(np.ones((1, 2), dtype))


@pytest.mark.parametrize("dtype", ["int32", "uint8", "int64", "float16", "float64"])
def test_saving_keeps_an_inputs_dtype(tmp_path, dtype, capsys):
    dense(dtype).save(tmp_path)
    version = json.loads((tmp_path / "model.json").read_text())["texelflow"]["version"]
    assert version == (1 if dtype == "int32" else 2)
    assert tx.load_model(tmp_path).inputs[0].dtype == dtype
    assert main(["run", str(tmp_path), "-b", "cpu"]) == 0
    assert f"{'float64' if dtype == 'float64' else 'float32'}[1,1]" in capsys.readouterr().out


def test_format_2_opens_whole():
    model = tx.load_model(ROOT / "tests" / "saved" / "format-2")
    assert str(model.inputs[0]) == "int64[?,2]"
    assert model.predict(np.int64([[2**40, 2**41]])).item() == 3 * 2**40


def test_any_other_file_is_narrowed_in_either_mode_and_without_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr("texelflow._base.dtypes._warned_of", set())
    dense("int64").save(tmp_path)
    document = json.loads((tmp_path / "model.json").read_text())
    del document["texelflow"]
    (tmp_path / "model.json").write_text(json.dumps(document))
    with warnings.catch_warnings(action="error"):
        assert tx.load_model(tmp_path).inputs[0].dtype == "int32"
        with tx.all_dtypes():
            assert tx.load_model(tmp_path).inputs[0].dtype == "int32"


@L.register
class Counting(L.Layer):
    def build(self, input_shape):
        self.count = tx.Variable(kept(2**40 + 1, "int64"), trainable=False)

    def call(self, inputs):
        return inputs


def test_a_wide_weight_is_set_exactly_and_is_not_saved(tmp_path):
    model = tx.Sequential([Counting(input_shape=(1,))])
    model.set_weights([model.get_weights()[0] + 2])
    assert model.weights[0].item() == 2**40 + 3
    with (
        warnings.catch_warnings(action="ignore"),
        pytest.raises(TypeError, match="no int64 weights"),
    ):
        model.save(tmp_path)
    assert not list(tmp_path.iterdir())
