"""The `webgl` and `webgl-unpacked` backends: GLSL fragment shaders. Select them by name."""

from texelflow.extend import import_families
from texelflow_webgl._backend import PackedBackend, UnpackedBackend

__all__ = ["PackedBackend", "UnpackedBackend"]

import_families("texelflow_webgl._kernels")
