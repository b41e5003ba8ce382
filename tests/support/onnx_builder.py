"""Small ONNX models for tests."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from texelflow._formats.onnx.model import load_onnx

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def node(kind, inputs, outputs="y", name=None, **attributes):
    """Names may be one string, with "_" for one that is left out. The kind may have a domain."""
    domain, _, kind = kind.rpartition(".")
    inputs, outputs = (
        ["" if name == "_" else name for name in (x.split() if isinstance(x, str) else x)]
        for x in (inputs, outputs)
    )
    return helper.make_node(kind, inputs, outputs, name, domain=domain, **attributes)


def _described(name, like):
    """From an array, a (dtype, shape) pair, a TypeProto, or None."""
    if like is None or isinstance(like, onnx.TypeProto):
        return helper.make_value_info(name, like or onnx.TypeProto())
    dtype, shape = like if isinstance(like, tuple) else (like.dtype, like.shape)
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def graph(nodes, inputs=None, outputs="y", weights=None):
    inputs, outputs = (
        dict.fromkeys(x.split()) if isinstance(x, str) else x or {} for x in (inputs, outputs)
    )
    return helper.make_graph(
        nodes,
        "graph",
        [_described(*item) for item in inputs.items()],
        [_described(*item) for item in outputs.items()],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in (weights or {}).items()],
    )


def proto(*parts, opset=21, functions=(), **keywords):
    versions = {"": opset, "com.microsoft": 1, "local": 1}
    return helper.make_model(
        graph(*parts, **keywords),
        opset_imports=[helper.make_opsetid(*item) for item in versions.items()],
        functions=functions,
    )


def model(*parts, **keywords):
    return load_onnx(proto(*parts, **keywords).SerializeToString())


def run_op(kind, *inputs, outputs=1, opset=21, constant=(), **attributes):
    """One node on these arrays. Those at the positions in `constant` are weights."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    given = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    weights = {names[i]: given.pop(names[i]) for i in constant if names[i]}
    results = " ".join(f"y{i}" for i in range(outputs))
    only = node(kind, names, results, **attributes)
    y = model([only], given, results, weights, opset=opset).predict(given)
    return y if outputs == 1 else list(y.values())
