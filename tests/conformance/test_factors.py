import numpy as np
import pytest

import texelflow as tx
from texelflow.extend import KERNELS
from texelflow_conformance import cases
from texelflow_conformance._entry import ENTRIES


@pytest.mark.parametrize("name", ["Svd", "Qr", "Eigh", "Eig"])
def test_a_factor_that_is_slightly_off_is_refused(name):
    assert cases([name], quick=True)
    x = np.random.default_rng(0).normal(size=(2, 3, 3)).astype("float32")
    factors = [y.numpy() for y in tx.run_kernel(name, {"x": x})]
    objection = ENTRIES[name].accuracy.objection
    assert objection(KERNELS[name](), [x], factors) is None
    for i in range(len(factors)):
        spoilt = [y.copy() for y in factors]
        spoilt[i].flat[-1] += 1e-4
        assert "it is off" in objection(KERNELS[name](), [x], spoilt)
