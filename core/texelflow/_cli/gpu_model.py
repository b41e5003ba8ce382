"""The model of a command that follows, on any backend, what a GPU would compute."""

import argparse
from typing import Any

from texelflow._graphs.model import BaseGraphModel
from texelflow._options.inputs import model_and_inputs
from texelflow._runtime.tensor import Tensor, from_host


def gpu_model_and_inputs(options: argparse.Namespace) -> tuple[Any, dict[str, Tensor]]:
    """The inputs are tensors already, since an array of float16 or int64 would change its dtype."""
    model, inputs = model_and_inputs(options)
    if isinstance(model, BaseGraphModel):
        model = model._without_float64()
    return model, {info.name: from_host(inputs[info.name], info.dtype) for info in model.inputs}
