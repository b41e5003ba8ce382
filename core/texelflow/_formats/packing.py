"""A loaded graph as plain data, so that the file of a layers model can hold it."""

from pathlib import Path
from typing import Any

import numpy as np

from texelflow._base.spec import Spec
from texelflow._formats.small import has_small_weights, make_weights_small
from texelflow._formats.tfjs.model import GraphModel
from texelflow._graphs.model import BaseGraphModel
from texelflow._runtime.tensor import from_host


def packed(model: Any) -> dict[str, Any]:
    """JSON's types, bytes and arrays."""
    parts: dict[str, Any]
    if isinstance(model, GraphModel):
        weights = {name: x._read() for name, x in model._store.weights.items()}
        parts = {"document": model._document, "weights": weights}
    else:
        parts = {"file": _onnx_file(model)}
    if has_small_weights(model):
        parts["small_weights"] = True
    return {"format": model._format, "max_iterations": model.max_iterations, **parts}


def unpacked(data: dict[str, Any]) -> BaseGraphModel:
    model: BaseGraphModel
    if data["format"] == GraphModel._format:
        weights = {name: from_host(x, Spec.exactly(x).dtype) for name, x in data["weights"].items()}
        model = GraphModel.__new__(GraphModel)
        model._build(data["document"], weights)
    elif data["format"] == "onnx" and isinstance(data["file"], bytes):
        model = _onnx_model(data["file"])
    else:
        raise ValueError(f"it holds a graph of the unknown format {data['format']!r}")
    model.max_iterations = data["max_iterations"]
    if data.get("small_weights"):
        make_weights_small(model)
    return model


def _onnx_model(file: bytes) -> Any:
    from texelflow._formats.onnx.model import load_onnx  # It needs an extra.

    model = load_onnx(file)
    model._origin = file
    return model


def _onnx_file(model: Any) -> bytes:
    """A model does not keep its file in memory, so that is read again, with any external data."""
    from texelflow._formats.onnx.elements import onnx

    if not isinstance(path := model._origin, Path):
        return bytes(path)
    advice = "load it again before saving, or use save_weights or pickle"
    try:
        file: bytes = onnx.load(path, format="protobuf").SerializeToString()
        again = _onnx_model(file)
    except Exception as error:  # The package has many kinds.
        raise ValueError(f"the ONNX model cannot be read from {path} ({error}); {advice}") from None
    if has_small_weights(model):
        make_weights_small(again)
    old, new = model._store.weights, again._store.weights
    if (again.nodes, new.keys()) != (model.nodes, old.keys()) or not all(
        np.array_equal(x._read(), new[name]._read(), equal_nan=x.spec.kind == "float")
        for name, x in old.items()
    ):
        raise ValueError(f"{path} has changed since the ONNX model was loaded; {advice}")
    return file
