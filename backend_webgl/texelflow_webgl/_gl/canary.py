"""Notices a lost context, whose calls do nothing and whose textures hold stale values or none."""

from collections.abc import Callable
from ctypes import PYFUNCTYPE, c_uint

import moderngl
import numpy as np

_ROUNDS = 2**20


class Canary:
    """A driver need not report a reset, so one texel must keep its value and another change."""

    def __init__(self, gl: moderngl.Context, load: Callable[[str], int]) -> None:
        self._reset_status: Callable[[], int] = lambda: 0
        if "GL_ARB_robustness" in gl.extensions:
            self._reset_status = PYFUNCTYPE(c_uint)(load("glGetGraphicsResetStatusARB"))
        self._texture = gl.texture((2, 1), 1, np.ones(2, np.float32), dtype="f4")
        self._target = gl.framebuffer(self._texture)
        self._round = 0
        self._lost = False
        self.send()
        # A driver that draws nothing at all is for the self-test to report.
        self._works = self._returned()

    def send(self) -> None:
        """Queue the change, behind the work that it vouches for."""
        self._round = self._round % (_ROUNDS - 1) + 1
        self._target.clear(self._round / _ROUNDS, viewport=(1, 0, 1, 1))

    def context_lost(self) -> bool:
        """Ever, up to the latest `send`."""
        if self._reset_status() or (self._works and not self._returned()):
            self._lost = True
        return self._lost

    def _returned(self) -> bool:
        texels = np.zeros(2, np.float32)
        self._texture.read_into(texels)
        return bool(texels.tolist() == [1, self._round / _ROUNDS])
