"""`load_model`."""

import os
from pathlib import Path
from typing import Any

from texelflow._base.text import printable_errors
from texelflow._formats.files import open_model_files
from texelflow._formats.foreign import onnx_file
from texelflow._formats.keras import keras_files
from texelflow._formats.small import make_weights_small
from texelflow._formats.tfjs.model import GraphModel
from texelflow._graphs.errors import ModelError
from texelflow._graphs.model import BaseGraphModel
from texelflow._runtime.small import small_weight


def load_model(path: str | os.PathLike[str], *, small_weights: bool = False) -> Any:
    """Load an .onnx or .keras file, or a TensorFlow.js model's JSON file, folder or zip file.

    Gives an `OnnxModel`, a `GraphModel` or, for layers, a `Model`. A damaged or unsupported one
    raises `ModelError`. With `small_weights`, a GPU holds quantised weights in 8 or 4 bits, and
    other large ones are rounded to float16.
    """
    model = _loaded(path)
    if small_weights and isinstance(model, BaseGraphModel):
        make_weights_small(model)
    elif small_weights:
        for variable in model.weights:
            variable.assign(small_weight(variable.value))
    return model


def _loaded(path: str | os.PathLike[str]) -> Any:
    with printable_errors():
        if file := onnx_file(Path(path)):
            # Imported here, since it needs an extra.
            from texelflow._formats.onnx.model import load_onnx

            return load_onnx(file)
        if saved := keras_files(Path(path)):
            from texelflow._training.model import load_keras_model

            return load_keras_model(saved)
    with printable_errors(), open_model_files(Path(path)) as files:
        topology = files.document["modelTopology"]
        if "node" in topology:
            return GraphModel(files)
        if not topology.keys() & {"class_name", "className", "model_config"}:
            raise ModelError(f"{path} is neither a graph model nor a layers model")
        # Imported here, so that a graph model loads without the layers and the training code.
        from texelflow._training.model import load_layers_model

        return load_layers_model(files)
