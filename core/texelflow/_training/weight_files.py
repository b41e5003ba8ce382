"""A model's weights alone, in a safetensors file."""

import os
import re
import warnings
from collections import defaultdict, deque
from collections.abc import Sequence

from texelflow._base.frames import callers_level
from texelflow._base.text import printable, printable_errors
from texelflow._formats.safetensors import read_arrays, save_tensors
from texelflow._graphs.errors import ModelError
from texelflow._runtime.tensor import as_tensor
from texelflow._runtime.variable import Variable, whole_or_undone
from texelflow._training.formats.layers_format import named_weights
from texelflow._training.formats.weight_names import misfits
from texelflow.layers._names import default_stem
from texelflow.layers._network import Network


def _weights(model: Network) -> dict[str, Variable]:
    model._require_built()
    own_scope = "" if model._is_model else f"{model.name}/"
    return {name.removeprefix(own_scope): weight for name, weight in named_weights(model).items()}


def save_weights(model: Network, path: str | os.PathLike[str]) -> None:
    save_tensors(_weights(model), path)


def _paired(model: Network, wanted: Sequence[str], held: Sequence[str]) -> dict[str, str]:
    """The name in our file for each of the model's, as far as there is one.

    The number in a default name depends on what the process has built before, so layers with such
    names are taken in their order.
    """
    stems = {re.escape(default_stem(type(layer).__name__)) for layer in model._walk()}
    numbered = re.compile(rf"(?<![^/])((?:forward_|backward_)?(?:{'|'.join(stems)}))_\d+(?=/)")
    waiting: dict[str, deque[str]] = defaultdict(deque)
    for name in held:
        waiting[numbered.sub(r"\1_", name)].append(name)
    queues = {name: waiting[numbered.sub(r"\1_", name)] for name in wanted}
    return {name: queue.popleft() for name, queue in queues.items() if queue}


def load_weights(model: Network, path: str | os.PathLike[str], skip_mismatch: bool) -> None:
    weights, (arrays, tree) = _weights(model), read_arrays(path)
    pairs = {name: name for name in weights if name in arrays}
    if tree is not None and weights.keys() != arrays.keys():
        pairs = _paired(model, list(weights), list(arrays))
    fitting = {w: arrays[pairs[name]] for name, w in weights.items() if name in pairs}
    fitting = {weight: array for weight, array in fitting.items() if array.shape == weight.shape}
    # A weight without a partner is missing, even if its name in the file went to another.
    wanted = [
        (w, pairs.get(name, f"{name} (no partner)" if name in arrays else name))
        for name, w in weights.items()
    ]
    if faults := misfits(wanted, arrays):
        if not (skip_mismatch and fitting):
            with printable_errors():
                raise ModelError(f"the weights in {path} do not fit the model; {faults}")
        warnings.warn(printable(f"some weights are skipped; {faults}"), stacklevel=callers_level())

    def replace() -> None:
        for weight, array in fitting.items():
            weight.assign(as_tensor(array, weight.spec.dtype))

    whole_or_undone(replace)
