"""Keras's weights by position: paths such as layers/dense_1/vars/0 count classes, not names."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from texelflow._base.spec import Array
from texelflow._runtime.variable import Variable
from texelflow._training.formats.entries import class_stem
from texelflow._training.formats.weight_names import fill
from texelflow.layers._attention import GroupedQueryAttention, MultiHeadAttention
from texelflow.layers._layer import Layer
from texelflow.layers._network import Network, Stack
from texelflow.layers._parts.configs import is_built_in
from texelflow.layers._recurrent import RNN, Loop
from texelflow.layers._wrappers import Bidirectional

# What a model keeps for training, at any depth, and what is read as a setting.
_NO_WEIGHT = re.compile(r"(^|/)(optimizer|metrics|compile_metrics|loss_tracker)/|/idf_weights$")


def is_by_position(names: Iterable[str]) -> bool:
    return any(re.search(r"/vars/\d+$", name) for name in names)


def plain_paths(weights: Mapping[str, Array]) -> dict[str, Array]:
    """Releases differ in which attributes are private, and in what they call a model's layers."""
    return {
        re.sub("(?:^|(?<=/))_+", "", name).replace("layer_checkpoint_dependencies", "layers"): array
        for name, array in weights.items()
    }


def numbered(class_names: Iterable[str]) -> Iterator[str]:
    """The groups of the items of a list: dense, conv2d, dense_1, ..."""
    counts: Counter[str] = Counter()
    for name in class_names:
        stem = class_stem(name)
        yield f"{stem}_{counts[stem]}" if counts[stem] else stem
        counts[stem] += 1


def _class_name(layer: Layer) -> str:
    if isinstance(layer, Network) and is_built_in(layer):
        return "Sequential" if isinstance(layer, Stack) else "Functional"
    return type(layer).__name__


def _within(path: str, value: Any) -> Iterator[tuple[str, Layer]]:
    if isinstance(value, Layer):
        yield path, value
    elif isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        held = [x for x in items if isinstance(x, Layer | list | tuple | dict)]
        kinds = (_class_name(x) if isinstance(x, Layer) else "Container" for x in held)
        for key, item in zip(numbered(kinds), held, strict=True):
            yield from _within(f"{path}/{key}", item)


def _parts(layer: Layer) -> Iterator[tuple[str, Layer]]:
    """The layers directly within one, under the attributes that hold them in Keras."""
    attributes: dict[str, Any]
    if isinstance(layer, Network) and layer._is_model:
        attributes = {"layers": layer.layers}
    elif isinstance(layer, Bidirectional):
        attributes = {"backward_layer": layer.backward_layer, "forward_layer": layer.layer}
    else:
        held = vars(layer) | ({"layers": layer.layers} if isinstance(layer, Network) else {})
        order = sorted(held.keys() - {"_arguments", "_uses"}, key=lambda x: (x.startswith("_"), x))
        attributes = {key: held[key] for key in order}
    for key, value in attributes.items():
        yield from _within(key.lstrip("_"), value)


def _group(layer: Layer, weight: str) -> str:
    """The inner layer that holds a weight in Keras, where here the layer itself does."""
    if isinstance(layer, MultiHeadAttention | GroupedQueryAttention):
        return f"{weight.partition('/')[0].removeprefix('attention_')}_dense/"
    return "cell/" if isinstance(layer, Loop) and not isinstance(layer, RNN) else ""


def _paths(layer: Layer, path: str, seen: set[int]) -> Iterator[tuple[Variable, str]]:
    """A layer that is used in several places is stored at the first."""
    if id(layer) in seen:
        return
    seen.add(id(layer))
    counts: Counter[str] = Counter()
    for name, weight in sorted(layer._own().items(), key=lambda x: not x[1].variable.trainable):
        group = _group(layer, name)
        yield weight.variable, f"{path}{group}vars/{counts[group]}"
        counts[group] += 1
    for key, part in _parts(layer):
        yield from _paths(part, f"{path}{key}/", seen)


def fill_by_position(network: Network, weights: Mapping[str, Array]) -> None:
    wanted = list(_paths(network, "", set()))
    used = {path for _, path in wanted}
    fill(wanted, {k: v for k, v in weights.items() if k in used or not _NO_WEIGHT.search(k)})
