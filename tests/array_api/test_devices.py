import pytest

import texelflow as tx
from texelflow import array_api as xp


def test_a_result_stays_with_the_backend_that_computed_it(webgl):
    hosted = xp.asarray([1.0, 2])
    computed = hosted + 1
    assert (hosted.device, computed.device) == ("webgl", "webgl")
    with tx.backend("cpu"):
        assert (computed * 2).device == "cpu"
        assert (hosted.device, computed.device) == ("cpu", "webgl")


def test_sending_uploads_once_and_leaves_the_original(webgl):
    with tx.backend("cpu"):
        x, before = xp.asarray([1.0, 2, 3]), webgl.counters()["uploads"]
        y = x.to_device("webgl")
        assert (x.device, y.device, xp.ones(2, device="webgl").device) == ("cpu", "webgl", "webgl")
        assert y.to_device("webgl") is y and y.to_device("cpu").device == "cpu"
    assert webgl.counters()["uploads"] == before + 1
    assert (y + y).tolist() == [2, 4, 6]
    assert webgl.counters()["uploads"] == before + 1


def test_indices_that_were_sent_are_still_checked(webgl):
    with pytest.raises(IndexError):
        xp.take(xp.ones(2), xp.asarray([2], device="webgl"))


def test_gradients_cross_devices(webgl):
    assert tx.grad(lambda x: (x.to_device("cpu") * x).sum())(xp.arange(3.0)).tolist() == [0, 2, 4]


def test_jit_stays_on_one_device(webgl):
    for f in (lambda x: x.to_device("cpu"), lambda x: x + xp.ones(2, device="cpu")):
        with pytest.raises(tx.TracingError, match="stays on 'webgl'"):
            tx.jit(f)(xp.ones(2))


def test_doubles_need_cpu(webgl):
    info = xp.__array_namespace_info__()
    assert info.default_device() == "webgl" and {"cpu", "webgl"} <= set(info.devices())
    assert list(info.dtypes(kind="real floating")) == ["float32"]
    assert list(info.dtypes(kind="real floating", device="cpu")) == ["float32", "float64"]
    x = xp.ones(2, dtype=xp.float64, device="cpu")
    with pytest.raises(TypeError, match="'cpu'"):
        x.to_device("webgl")
    assert xp.astype(x, xp.float32, device="webgl").device == "webgl"


def test_a_like_tensor_is_on_the_same_device(webgl):
    x = xp.ones(2, dtype=xp.float64, device="cpu")
    assert xp.zeros_like(x).device == xp.full_like(x, 3).device == "cpu"
    assert xp.ones_like(x, dtype=xp.int32, device="webgl").device == "webgl"
    assert tx.jit(lambda y: y + xp.ones_like(x, dtype=y.dtype))(xp.ones(2)).tolist() == [2, 2]


def test_bad_devices_and_streams():
    with pytest.raises(ValueError, match="unknown backend 'cuda'"):
        xp.ones(2, device="cuda")
    with pytest.raises(ValueError, match="streams"):
        xp.ones(2).to_device("cpu", stream=1)
