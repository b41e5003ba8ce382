"""`load_model`."""

import os
from pathlib import Path
from typing import Any

from texelflow._models.files import ModelError, open_model_files
from texelflow._models.graph.model import GraphModel


def load_model(path: str | os.PathLike[str]) -> Any:
    """Load a TensorFlow.js model from its JSON file or its folder."""
    files = open_model_files(Path(path))
    if "node" not in files.document["modelTopology"]:
        raise ModelError(f"{path} is not a graph model")
    return GraphModel(files)
