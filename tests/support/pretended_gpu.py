"""Programs for a new process, in which the software driver passes for a GPU that may be faulty."""

import os
import subprocess
import sys

_PRELUDE = """
import sys, numpy as np, texelflow as tx
from texelflow._cli.main import main
from texelflow.extend import load_backend
from texelflow_webgl._gl import device
from texelflow_webgl._ir import hardware
device.recognised = lambda *strings: hardware.Hardware("amd", "discrete")
draw = device.GlDevice._draw
def drawn(self, draws, textures):
    skipped = lambda d, tile: {skipped}
    kept = [d for d in draws if not skipped(d, textures[d.output].format.layers)]
    draw(self, device.Draws(kept), textures)
device.GlDevice._draw = drawn
"""


def on_a_gpu(code, cache, skipped="False", **environment):
    """`skipped` says which draws do nothing, in terms of the Draw `d` and its `tile`."""
    return subprocess.run(
        [sys.executable, "-c", _PRELUDE.format(skipped=skipped) + code],
        env=os.environ | {"TEXELFLOW_CACHE": str(cache), "TEXELFLOW_BACKEND": "", **environment},
        capture_output=True,
        text=True,
        timeout=600,
    )
