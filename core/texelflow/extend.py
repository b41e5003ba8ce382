"""What the author of a backend, a kernel or a tool builds on. The built-in ones use no more."""

from importlib import import_module
from typing import TYPE_CHECKING

from texelflow._base.cache import cache_folder
from texelflow._base.dtypes import DTYPES, NUMPY_DTYPES, DType
from texelflow._base.extras import import_extra
from texelflow._base.kernel import KERNELS, HostKernel, Kernel, KernelTable, Trait, import_families
from texelflow._base.order import in_order, last_uses
from texelflow._base.quantized import Quantization
from texelflow._base.spec import Array, Shape, Spec, splice
from texelflow._base.text import printable
from texelflow._base.writing import write_file
from texelflow._runtime.backend import Backend, BackendError, Replay, Tunable
from texelflow._runtime.context import Hook, intercept
from texelflow._runtime.dispatch import DECOMPOSITIONS, apply, apply_many, infer, route_of
from texelflow._runtime.graph import Call, Graph, Node, Route
from texelflow._runtime.plan import PassInfo, Plan
from texelflow._runtime.registry import load_backend, register_backend, starts_in_workers
from texelflow._runtime.small import small_weight
from texelflow._tools.case_files import SavedCase, Tolerance, read_cases, save_case, write_cases
from texelflow._tools.rehearsal import rehearse
from texelflow._transforms.tape import GRADIENTS, Pullback, Pullbacks
from texelflow.kernels.custom import Elementwise, ShaderKernel

if TYPE_CHECKING:
    from texelflow._export.freeze import Frozen, FrozenInput, freeze
    from texelflow._options.inputs import add_input_arguments, model_and_inputs
else:

    def __getattr__(name: str) -> object:
        # On first use, since they import the model formats, which a backend does not need.
        if name in ("add_input_arguments", "model_and_inputs"):
            return getattr(import_module("texelflow._options.inputs"), name)
        if name in ("Frozen", "FrozenInput", "freeze"):
            return getattr(import_module("texelflow._export.freeze"), name)
        raise AttributeError(f"module 'texelflow.extend' has no attribute {name!r}")


__all__ = [
    "DECOMPOSITIONS",
    "DTYPES",
    "GRADIENTS",
    "KERNELS",
    "NUMPY_DTYPES",
    "Array",
    "Backend",
    "BackendError",
    "Call",
    "DType",
    "Elementwise",
    "Frozen",
    "FrozenInput",
    "Graph",
    "Hook",
    "HostKernel",
    "Kernel",
    "KernelTable",
    "Node",
    "PassInfo",
    "Plan",
    "Pullback",
    "Pullbacks",
    "Quantization",
    "Replay",
    "Route",
    "SavedCase",
    "ShaderKernel",
    "Shape",
    "Spec",
    "Tolerance",
    "Trait",
    "Tunable",
    "add_input_arguments",
    "apply",
    "apply_many",
    "cache_folder",
    "freeze",
    "import_extra",
    "import_families",
    "in_order",
    "infer",
    "intercept",
    "last_uses",
    "load_backend",
    "model_and_inputs",
    "printable",
    "read_cases",
    "register_backend",
    "rehearse",
    "route_of",
    "save_case",
    "small_weight",
    "splice",
    "starts_in_workers",
    "write_cases",
    "write_file",
]
