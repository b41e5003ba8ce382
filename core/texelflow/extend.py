"""What the author of a backend, a kernel or a tool builds on. The built-in ones use no more."""

from texelflow._backend import Backend, BackendError, Replay, load_backend, register_backend
from texelflow._case_files import SavedCase, Tolerance, read_cases, save_case, write_cases
from texelflow._context import Hook, intercept
from texelflow._dispatch import DECOMPOSITIONS, apply, apply_many, infer, route_of
from texelflow._graph import Call, Graph, Node, Route
from texelflow._kernel import KERNELS, HostKernel, Kernel, KernelTable, import_families
from texelflow._spec import NUMPY_DTYPES, Array, DType, Shape, Spec, splice
from texelflow._tape import GRADIENTS, Pullback, Pullbacks
from texelflow.kernels.custom import Elementwise

__all__ = [
    "DECOMPOSITIONS",
    "GRADIENTS",
    "KERNELS",
    "NUMPY_DTYPES",
    "Array",
    "Backend",
    "BackendError",
    "Call",
    "DType",
    "Elementwise",
    "Graph",
    "Hook",
    "HostKernel",
    "Kernel",
    "KernelTable",
    "Node",
    "Pullback",
    "Pullbacks",
    "Replay",
    "Route",
    "SavedCase",
    "Shape",
    "Spec",
    "Tolerance",
    "apply",
    "apply_many",
    "import_families",
    "infer",
    "intercept",
    "load_backend",
    "read_cases",
    "register_backend",
    "route_of",
    "save_case",
    "splice",
    "write_cases",
]
