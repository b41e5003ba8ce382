import numpy as np
import pytest

import texelflow as tx


def test_profile_counts_calls_passes_and_bytes(backend):
    x = tx.tensor(np.ones((6, 8)))
    with tx.profile() as profile:
        tx.jit(lambda x: tx.exp(tx.exp(x @ np.ones((8, 2)))))(x)
    cost = profile.kernels["Exp"]
    assert (cost.calls, cost.passes, cost.bytes) == (2, 0 if backend == "cpu" else 2, 96)
    assert profile.seconds > cost.seconds > 0
    assert [list(vars(profile)), list(vars(cost))] == [
        ["kernels"],
        ["calls", "seconds", "passes", "bytes"],
    ]
    assert "BatchMatMul" in str(profile)


def test_debug_nans_stops_at_the_first_nan(backend):
    function = tx.jit(lambda x: tx.exp(tx.sqrt(x - 2)))
    with tx.debug_nans():
        function(np.array([3.0, 4.0]))
        with pytest.raises(FloatingPointError, match=r"Sqrt.*1 NaN at .*test_debug.*held none"):
            function(np.array([3.0, 1.0]))
