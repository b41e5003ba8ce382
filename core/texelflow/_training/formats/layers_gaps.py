"""Settings that Keras and texelflow honour, and that TensorFlow.js 4.22 refuses or ignores."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from texelflow import layers
from texelflow._runtime.context import backend
from texelflow._runtime.registry import host_backend
from texelflow._training.formats.entries import Source
from texelflow._training.formats.layers_masks import mask_gaps, masked_layers
from texelflow.layers._calls import takes
from texelflow.layers._layer import Layer
from texelflow.layers._network import Network
from texelflow.layers._parts import activations
from texelflow.layers._parts.configs import serialized
from texelflow.layers._symbols import Application, symbols_in
from texelflow.layers._tfjs import TFJS_ACTIVATIONS, TFJS_LAYERS

_LAST = {"data_format": ["channels_last"]}
_TRANSPOSED: dict[str, list[Any]] = {"output_padding": [None], "dilation_rate": [[1, 1], [1, 1, 1]]}

#: The values that TensorFlow.js handles, by class and key.
_SUPPORTED: dict[str, dict[str, list[Any]]] = {
    "ReLU": {"negative_slope": [0], "threshold": [0]},
    "ELU": {"alpha": [1]},
    "Conv1D": {"padding": ["valid", "same"], **_LAST},
    "Conv2DTranspose": _TRANSPOSED,
    "Conv3DTranspose": _TRANSPOSED,
    "MaxPooling1D": _LAST,
    "AveragePooling1D": _LAST,
    "GlobalMaxPooling1D": _LAST,
    "GlobalAveragePooling1D": _LAST,
    "DepthwiseConv2D": {"dilation_rate": [[1, 1]]},
    "SeparableConv2D": _LAST,
    "BatchNormalization": {"axis": list(range(-6, 6))},
    "LayerNormalization": {"rms_scaling": [False]},
    "CenterCrop": _LAST,
    "Bidirectional": {"backward_layer": [None]},
}
_SUPPORTED_BY_ALL: dict[str, list[Any]] = {
    "groups": [1],
    "keepdims": [False],
    "reset_after": [False],
    "zero_output_for_mask": [False],
}
_USE_MASKS_IN_KERAS_3 = (layers.Multiply, layers.Maximum, layers.Minimum, layers.Softmax)
_FAILING_LAYERS = ["Resizing", "RandomWidth"]


def _is_unknown(key: str, value: Any) -> bool:
    if key.endswith("initializer") and isinstance(value, dict):
        return bool(value.get("config", {}).get("distribution") == "untruncated_normal")
    # A function of the user's own may be registered there too.
    is_ours = isinstance(value, str) and hasattr(activations, value)
    return key.endswith("activation") and (
        isinstance(value, dict) or (is_ours and value not in TFJS_ACTIVATIONS)
    )


def gaps_in(entry: Mapping[str, Any]) -> Iterator[str]:
    """Words for each such setting of one layer's entry in a topology."""
    config, name = entry["config"], entry["config"].get("name")
    if entry["class_name"] not in TFJS_LAYERS and not entry.get("texelflow_custom"):
        kind = f"op {config['op']}" if "op" in config else f"layer {entry['class_name']}"
        yield f"the {kind}, which it lacks"
        return
    supported = _SUPPORTED_BY_ALL | _SUPPORTED.get(entry["class_name"], {})
    for key, value in config.items():
        if _is_unknown(key, value) or value not in supported.get(key, [value]):
            yield (
                f"{key} of {name!r}" if isinstance(value, dict) else f"{key}={value!r} of {name!r}"
            )
    if entry["class_name"] in _FAILING_LAYERS:
        yield f"{entry['class_name']} within a model"
    if "shared_object_id" in entry:
        yield f"the use of {name!r} in several models or layers, or twice in a Sequential"
    if any(x[3].get("training") for node in entry.get("inbound_nodes", ()) for x in node):
        yield f"training=True on the call of {name!r}"
    if any(x[3].get("mask") for node in entry.get("inbound_nodes", ()) for x in node):
        yield f"the mask in the call of {name!r}"


def numeric_differences(model: Network, source: Source) -> Iterator[str]:
    """Warnings of where the model runs, but to other numbers than in TensorFlow.js or Keras."""
    writer = source.writer
    from_keras = writer[:1].isdigit()
    if writer.startswith("tfjs") and (names := list(_outside_constraints(model))):
        yield (
            f"the weights {names} break their constraints, which TensorFlow.js applies on loading; "
            "call model.apply_constraints() for its results"
        )
    averages = [x for x in masked_layers(model) if isinstance(x, layers.GlobalAveragePooling1D)]
    if not from_keras and (names := [x.name for x in averages if not x._dialect]):
        yield f"the averages {names} count the padding, as they did when this model was saved"
    skipping = (f"{x.name!r} leaves out the padding here" for x in averages if x._dialect)
    if gaps := dict.fromkeys([*mask_gaps(model), *skipping]):
        yield "on padded sequences, results differ from TensorFlow.js's: " + "; ".join(gaps)
    if from_keras and (gaps := dict.fromkeys(_unlike_keras(model))):
        yield "results are those of TensorFlow.js, not of Keras, for " + "; ".join(gaps)
    # Our own files were warned of as they were saved.
    if writer != "texelflow" and (
        gaps := dict.fromkeys([*source.unlike_tfjs, *_unlike_tfjs(model)])
    ):
        yield "results are those of Keras; TensorFlow.js refuses or ignores " + "; ".join(gaps)


def _outside_constraints(model: Network) -> Iterator[str]:
    """TensorFlow.js's optimizers ignore constraints, so it saves weights that break them."""
    for variable, _, constraint in model._records():
        if constraint is not None:
            with backend(host_backend().name):
                projected = constraint(variable.value).numpy()
            if not np.allclose(projected, variable.numpy(), rtol=1e-4, atol=1e-6, equal_nan=True):
                yield variable.name


def _unlike_keras(model: Network) -> Iterator[str]:
    for layer in model._walk():
        if (
            isinstance(layer, layers.UpSampling2D)
            and layer.interpolation == "bilinear"
            and not layer._dialect
        ):
            yield f"the bilinear sampling of {layer.name!r}"
    for layer in masked_layers(model):
        if (isinstance(layer, layers.GlobalAveragePooling1D) and not layer._dialect) or (
            isinstance(layer, layers.Bidirectional)
            and layer.layer.return_sequences
            and not layer.layer.zero_output_for_mask
        ):
            yield f"the masked steps of {layer.name!r}"


def _unlike_tfjs(model: Network) -> Iterator[str]:
    for layer in model._walk():
        kind = type(layer).__name__
        for key, values in (_SUPPORTED_BY_ALL | _SUPPORTED.get(kind, {})).items():
            value = layer._setting(key, None) if hasattr(layer, key) else None
            if key == "axis" and isinstance(value, list | tuple) and len(value) == 1:
                continue
            if value is not None and serialized(value) not in values:
                yield f"{key} of {layer.name!r}"
        for key in ("activation", "recurrent_activation"):
            if getattr(layer, key, None) is activations.hard_sigmoid_keras3:
                yield f"Keras 3's slope of hard_sigmoid in {layer.name!r}"
        if layer._dialect and (what := _dialect_matters(layer)):
            yield f"{what} of {layer.name!r}"
    for layer in masked_layers(model):
        if layer._dialect and isinstance(layer, _USE_MASKS_IN_KERAS_3):
            yield f"the mask of {layer.name!r}"
    for use in _uses(model):
        if use.options.get("training") and any(map(_has_modes, use.layer._walk())):
            yield f"training=True on the call of {use.layer.name!r}"
        is_norm = isinstance(use.layer, layers.BatchNormalization)
        if is_norm and use.layer._axes(use.inputs.ndim) != (use.inputs.ndim - 1,):
            yield f"axis of {use.layer.name!r}"  # On its cpu backend.
        if symbols_in(use.options.get("mask")):
            yield f"the mask in the call of {use.layer.name!r}"


def _dialect_matters(layer: Layer) -> str:
    if isinstance(layer, layers.UpSampling2D) and layer.interpolation == "bilinear":
        return "the sampling grid"
    if isinstance(layer, layers.StackedRNNCells) and len(layer.cells) > 1:
        return "the order of the states"
    return "the choice of a spare column" if isinstance(layer, layers.CenterCrop) else ""


def _uses(model: Network) -> Iterator[Application]:
    return (use for inner in model._walk() if isinstance(inner, Network) for use in inner._steps)


def _has_modes(layer: Layer) -> bool:
    return takes(type(layer).call, "training")


def training_differences(model: Network) -> Iterator[str]:
    """Words for what would train otherwise in TensorFlow.js."""
    for layer in model._walk():
        if isinstance(layer, layers.BatchNormalization) and not layer.trainable:
            yield f"the frozen {layer.name!r} keeps its statistics"
        if isinstance(layer, layers.Dropout) and layer.seed is not None:
            yield f"{layer.name!r} draws anew from its seed"
    if names := [variable.name for variable, _, constraint in model._records(True) if constraint]:
        yield f"the constraints of {names} hold after each update"
