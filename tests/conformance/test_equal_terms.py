"""Equal terms all round one way. Real models have them wherever an image or a channel is flat."""

import numpy as np
import pytest

from conftest import on_cpu_and_webgl
from texelflow.kernels.pool import AvgPool
from texelflow.kernels.reduce import Sum
from texelflow.kernels.scan import Cumsum
from texelflow_conformance import Case, run_case
from texelflow_conformance._entry import Example

LEVELS = np.random.default_rng(0).uniform(1, 2, 600).astype(np.float32)


@on_cpu_and_webgl
@pytest.mark.parametrize("count", [64, 128, 196, 1024, 2000])
def test_a_sum_of_equal_terms_keeps_its_accuracy(backend, count):
    flat = np.broadcast_to(LEVELS, (count, len(LEVELS)))
    for example in (
        Example(Sum(axis=0), flat),
        Example(Sum(axis=1), flat.T),
        Example(Sum(axis=(0, 2)), flat.reshape(-1, 2, len(LEVELS)).swapaxes(1, 2)),
        Example(Cumsum(axis=0), flat),
        Example(AvgPool(filter_size=(count, 1)), flat[None, :, None]),
    ):
        result = run_case(Case("flat", example), backend)
        assert result.ok, f"{example.kernel}: {result.message}"
