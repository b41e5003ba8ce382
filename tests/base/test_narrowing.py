import subprocess
import sys

NARROWING = """
import warnings, numpy as np, texelflow as tx
warnings.simplefilter("always")
with tx.all_dtypes():
    wide = tx.tensor(2**40)
print(tx.tensor(np.ones(1)).dtype, tx.zeros(1, int).dtype, tx.ones(1).astype(float).dtype)
print((wide + 1).item(), tx.zeros(1, wide.dtype).dtype, tx.jit(tx.negative)(wide).dtype)
print(*(tx.ones(1).astype("int64").dtype for _ in range(2)))
"""


def test_narrowing_stays_the_default_and_warns_once_of_a_name():
    done = subprocess.run([sys.executable, "-c", NARROWING], capture_output=True, text=True)
    assert (
        done.stdout.split() == f"float32 int32 float32 {2**40 + 1} int64 int64 int32 int32".split()
    )
    assert done.stderr.count("Warning") == 1 and "<string>:8" in done.stderr
    assert "with tx.all_dtypes():" in done.stderr
