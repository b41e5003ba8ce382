"""The conformance suite: every kernel against a float64 or exact reference, on any backend."""

from texelflow.extend import import_families
from texelflow_conformance._accuracy import Absolute, Accuracy, Exact, Scaled, Ulps
from texelflow_conformance._cases import Case, cases
from texelflow_conformance._custom import check_elementwise
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import Maker
from texelflow_conformance._runner import Result, run_case
from texelflow_conformance._shrink import shrink

__all__ = [
    "Absolute",
    "Accuracy",
    "Case",
    "Exact",
    "Example",
    "Invalid",
    "Maker",
    "Result",
    "Scaled",
    "Ulps",
    "cases",
    "check_elementwise",
    "entry",
    "run_case",
    "shrink",
]

import_families("texelflow_conformance._entries")
