"""Tensors, gradients, and ONNX, Keras and TensorFlow.js models, on numpy and on GLSL shaders."""

from importlib import import_module as _import_module
from sys import modules as _modules
from typing import TYPE_CHECKING

from texelflow._base.dtypes import all_dtypes as all_dtypes
from texelflow._base.extras import MissingExtraError as MissingExtraError
from texelflow._base.kernel import import_families as _import_families
from texelflow._base.version import VERSION as _VERSION
from texelflow._ops import _constants
from texelflow._ops._elsewhere import advice as _advice
from texelflow._ops.every import *
from texelflow._runtime.backend import BackendError as BackendError
from texelflow._runtime.context import backend as backend
from texelflow._runtime.context import get_backend as get_backend
from texelflow._runtime.context import set_backend as set_backend
from texelflow._runtime.dispatch import UnsupportedKernelError as UnsupportedKernelError
from texelflow._runtime.dispatch import kernel_names as kernel_names
from texelflow._runtime.dispatch import run_kernel as run_kernel
from texelflow._runtime.memory import clear_caches as clear_caches
from texelflow._runtime.memory import memory as memory
from texelflow._runtime.registry import list_backends as list_backends
from texelflow._runtime.tensor import Tensor as Tensor
from texelflow._runtime.tensor import TensorLike as TensorLike
from texelflow._runtime.tensor import TracingError as TracingError
from texelflow._runtime.tensor import tensor as tensor
from texelflow._runtime.variable import Variable as Variable
from texelflow._tools.debug import debug_nans as debug_nans
from texelflow._tools.explain import explain as explain
from texelflow._tools.profile import profile as profile
from texelflow._transforms.autodiff import custom_gradient as custom_gradient
from texelflow._transforms.autodiff import grad as grad
from texelflow._transforms.autodiff import stop_gradient as stop_gradient
from texelflow._transforms.autodiff import value_and_grad as value_and_grad
from texelflow._transforms.autodiff import vjp as vjp
from texelflow._transforms.jit import jit as jit
from texelflow._transforms.tape import MissingGradientError as MissingGradientError

__version__ = _VERSION

_import_families("texelflow.kernels")
_import_families("texelflow._rules")

# Pickles of tensors, variables and layers from 0.1.0 name these modules.
_modules["texelflow._spec"] = _modules["texelflow._base.spec"]
_modules["texelflow._tensor"] = _modules["texelflow._runtime.tensor"]
_modules["texelflow._variable"] = _modules["texelflow._runtime.variable"]

# What stands on top of the ops is imported on first use, which keeps `import texelflow` quick.
_LAZY_MODULES = (
    "activations",
    "array_api",
    "callbacks",
    "constraints",
    "extend",
    "initializers",
    "layers",
    "losses",
    "metrics",
    "onnx",
    "optimizers",
    "regularizers",
)
_LAZY_NAMES = {
    "Comparison": "_tools.compare.report",
    "compare": "_tools.compare.run",
    "export": "_export.export",
    "GraphModel": "_formats.tfjs.model",
    "OnnxModel": "_formats.onnx.model",
    "jacobian": "_mapping.jacobian",
    "scan": "_mapping.scan",
    "vmap": "_mapping.vmap",
    "ModelError": "_graphs.errors",
    "TensorInfo": "_graphs.tensor_info",
    "Input": "layers._input",
    "Model": "_training.model",
    "Sequential": "_training.model",
    "load_model": "_training.load",
    "load_tensors": "_formats.safetensors",
    "save_tensors": "_formats.safetensors",
    **dict.fromkeys(_constants.__all__, "_ops._constants"),
}

if TYPE_CHECKING:
    from texelflow import activations as activations
    from texelflow import array_api as array_api
    from texelflow import callbacks as callbacks
    from texelflow import constraints as constraints
    from texelflow import extend as extend
    from texelflow import initializers as initializers
    from texelflow import layers as layers
    from texelflow import losses as losses
    from texelflow import metrics as metrics
    from texelflow import onnx as onnx
    from texelflow import optimizers as optimizers
    from texelflow import regularizers as regularizers
    from texelflow._export.export import export as export
    from texelflow._formats.onnx.model import OnnxModel as OnnxModel
    from texelflow._formats.safetensors import load_tensors as load_tensors
    from texelflow._formats.safetensors import save_tensors as save_tensors
    from texelflow._formats.tfjs.model import GraphModel as GraphModel
    from texelflow._graphs.errors import ModelError as ModelError
    from texelflow._graphs.tensor_info import TensorInfo as TensorInfo
    from texelflow._mapping.jacobian import jacobian as jacobian
    from texelflow._mapping.scan import scan as scan
    from texelflow._mapping.vmap import vmap as vmap
    from texelflow._ops._constants import *
    from texelflow._tools.compare.report import Comparison as Comparison
    from texelflow._tools.compare.run import compare as compare
    from texelflow._training.load import load_model as load_model
    from texelflow._training.model import Model as Model
    from texelflow._training.model import Sequential as Sequential
    from texelflow.layers._input import Input as Input

if not TYPE_CHECKING:  # Else type checkers would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name in _LAZY_MODULES:
            return _import_module(f"texelflow.{name}")
        if name in _LAZY_NAMES:
            return getattr(_import_module(f"texelflow.{_LAZY_NAMES[name]}"), name)
        raise AttributeError(f"module 'texelflow' has no attribute {name!r}{_advice(name)}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY_MODULES, *_LAZY_NAMES})


del TYPE_CHECKING
