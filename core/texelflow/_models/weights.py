"""Decodes the weights that a manifest describes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from texelflow._models.files import ModelError, ModelFiles
from texelflow._spec import Array


def read_weights(files: ModelFiles, manifest: Sequence[Mapping[str, Any]]) -> dict[str, Array]:
    """The arrays by name, in the manifest's order."""
    weights = {}
    for group in manifest:
        data, offset = b"".join(map(files.read, group["paths"])), 0
        for entry in group["weights"]:
            quantization = entry.get("quantization") or {}
            stored = np.dtype(quantization.get("dtype", entry["dtype"])).newbyteorder("<")
            count = math.prod(entry["shape"])
            if offset + count * stored.itemsize > len(data):
                raise ModelError(f"the weight {entry['name']!r} does not fit in {group['paths']}")
            values = np.frombuffer(data, stored, count, offset).reshape(entry["shape"])
            offset += values.nbytes
            if "scale" in quantization:
                values = values * float(quantization["scale"]) + quantization["min"]
                values = np.floor(values + 0.5) if entry["dtype"] == "int32" else values
            weights[entry["name"]] = values.astype(entry["dtype"])
    return weights
