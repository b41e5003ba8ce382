"""The `webgl`, `webgl-unpacked` and `gl-compute` backends: GLSL shaders. Select them by name."""

from texelflow.extend import import_families
from texelflow_webgl._backend import ComputeBackend, PackedBackend, UnpackedBackend

__all__ = ["ComputeBackend", "PackedBackend", "UnpackedBackend"]

import_families("texelflow_webgl._kernels")
