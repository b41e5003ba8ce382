"""onnxruntime's interface, so that a program can `import texelflow.onnx as ort`.

`texelflow.onnx.backend` has ONNX's own Backend interface.
"""

from texelflow.onnx._session import InferenceSession, ModelMetadata, NodeArg
from texelflow.onnx._settings import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]
