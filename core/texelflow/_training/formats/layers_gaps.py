"""Settings that Keras and texelflow honour, and that TensorFlow.js 4.22 refuses or ignores."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from texelflow import layers
from texelflow._runtime.context import backend
from texelflow._runtime.registry import host_backend
from texelflow._training.formats.layers_masks import mask_gaps, masked_layers
from texelflow.layers._network import Network
from texelflow.layers._parts import activations
from texelflow.layers._parts.configs import serialized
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
        yield f"the use of {name!r} in several models, or twice in a Sequential"
    if any(x[3].get("training") for node in entry.get("inbound_nodes", ()) for x in node):
        yield f"training=True on the call of {name!r}"
    if any(x[3].get("mask") for node in entry.get("inbound_nodes", ()) for x in node):
        yield f"the mask in the call of {name!r}"


def numeric_differences(model: Network, writer: str) -> Iterator[str]:
    """Warnings of where the model runs, but to other numbers than in TensorFlow.js or Keras.

    `writer` is the `keras_version` of its file.
    """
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
    if from_keras and (gaps := dict.fromkeys(_unlike_tfjs(model))):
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
