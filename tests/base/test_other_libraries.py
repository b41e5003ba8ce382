"""Arrays that come from other libraries, and go to them."""

import ml_dtypes
import numpy as np
import pytest

import texelflow as tx
from conftest import on_cpu_and_webgl
from texelflow._base.dlpack import element_type
from wide import EMULATED, kept, same, spread

FLOATS = np.float32([[1.5, -3e38, 1e-38], [np.inf, np.nan, -0.0]]).astype(ml_dtypes.bfloat16)


class Foreign:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class Bfloats(Foreign):
    def __dlpack__(self, **options):
        capsule = self.array.view(np.uint16).__dlpack__(**options)
        element_type(capsule)[0] = 4  # DLPack's kDLBfloat
        return capsule


class Unversioned(Bfloats):
    def __dlpack__(self, stream=None):
        return super().__dlpack__()


class LikeTorch(Bfloats):
    dtype = "torch.bfloat16"

    def __array__(self, *args, **kwargs):
        raise TypeError("Got unsupported ScalarType BFloat16")


@pytest.mark.parametrize("kind", [np.asarray, Bfloats, Unversioned, LikeTorch])
def test_bfloat16_is_widened(kind):
    x, want = kind(FLOATS.T), FLOATS.T.astype(np.float32)
    same(tx.tensor(x), want)
    same(tx.jit(lambda x: -x)(x), -want)
    same(tx.ones(2) * x, want)
    with tx.all_dtypes():
        same(tx.tensor(x), want)


def test_a_model_takes_bfloat16_inputs_and_labels():
    model = tx.Sequential([tx.layers.Dense(1, input_shape=(2,))])
    model.compile("sgd", "mse")
    x = np.float32([[1, 2], [0.5, 3]])
    short = x.astype(ml_dtypes.bfloat16)
    assert model.evaluate(short, short[:, 0], verbose=0) == model.evaluate(x, x[:, 0], verbose=0)


@on_cpu_and_webgl
@pytest.mark.parametrize("dtype", EMULATED)
def test_dlpack_carries_every_dtype(backend, dtype):
    x = spread(dtype, 2, 3)
    same(np.from_dlpack(kept(x).T), x.T)
    with tx.all_dtypes():
        same(tx.tensor(Foreign(x)), x)
