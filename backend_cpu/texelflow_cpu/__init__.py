"""The `cpu` backend: vectorised numpy. Select it by name; nothing else here is public."""

from texelflow.extend import import_families
from texelflow_cpu._backend import CpuBackend

__all__ = ["CpuBackend"]

import_families("texelflow_cpu._kernels")
