"""What kernels, layers and training accept, how each refuses, and what a refusal advises."""

import itertools
import re

import numpy as np
import pytest

import texelflow as tx
from texelflow import layers, optimizers
from texelflow.extend import KERNELS, Spec

DTYPES = ["bool", "int32", "float32", "complex64", "string"]


@pytest.mark.parametrize(
    ("make", "accepted", "refused", "error"),
    [
        (lambda v: KERNELS["Sum"](axis=v), [1.0, True, np.int8(1)], [0.5, "1"], ValueError),
        (lambda v: KERNELS["Sum"](keep_dims=v), [1, np.True_], [2, np.array(True)], ValueError),
        (layers.Dense, [np.int8(1)], [True, 1.0, 0, "1"], ValueError),
        (lambda v: layers.Dense(1, use_bias=v), [0, np.array(True)], [2, None], ValueError),
        (layers.Dropout, [0, np.float32(0.5)], [1, "0", None, np.nan], ValueError),
        (layers.GaussianNoise, [1, -np.inf], ["1"], ValueError),
        (lambda v: optimizers.Adam(amsgrad=v), [1, np.True_], [2, "no"], TypeError),
        (lambda v: optimizers.Adam(beta_1=v), [0, False], ["0", None], TypeError),
        (lambda v: optimizers.Adam(beta_1=v), [0.5], [1, np.nan], ValueError),
        (lambda v: tx.metrics.TopKCategoricalAccuracy(k=v), [True], [1.0, 0], ValueError),
    ],
)
def test_each_keeps_its_values_and_its_errors(make, accepted, refused, error):
    for value in accepted:
        make(value)
    for value in refused:
        with pytest.raises(error, match=f"got {re.escape(repr(value))}"):
            make(value)


@pytest.mark.parametrize(("given", "wanted"), list(itertools.permutations(DTYPES, 2)))
def test_an_advised_cast_keeps_the_value(given, wanted):
    value = {"bool": True, "int32": 3, "float32": 2.5, "complex64": 1 + 2j, "string": "a"}
    with pytest.raises(TypeError) as required:
        Spec((), given).require(wanted)
    with pytest.raises(TypeError) as mixed:
        tx.run_kernel("Concat", {"tensors": [tx.tensor([value[d]]) for d in (given, wanted)]})
    for message in (str(required.value), str(mixed.value)):
        for dtype in re.findall(r" astype\('(\w+)'\)", message):
            assert tx.tensor(value[given]).astype(dtype).item() == value[given]


def test_a_complex_tensor_is_sent_to_its_parts():
    with pytest.raises(TypeError, match=r"tx\.real\(x\) and tx\.imag\(x\)") as caught:
        tx.erf(tx.tensor(1j))
    assert "astype" not in str(caught.value)
