"""The conformance suite: every kernel against a float64 or exact reference, on any backend."""

from texelflow.extend import import_families as _import_families
from texelflow_conformance._cases import Case, cases
from texelflow_conformance._custom import check_elementwise, check_shader_kernel
from texelflow_conformance._runner import Result, run_case
from texelflow_conformance._shrink import shrink

__all__ = [
    "Case",
    "Result",
    "cases",
    "check_elementwise",
    "check_shader_kernel",
    "run_case",
    "shrink",
]

_import_families("texelflow_conformance._entries")
