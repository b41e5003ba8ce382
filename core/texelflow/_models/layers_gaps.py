"""Settings that Keras and texelflow honour, and that TensorFlow.js 4.22 refuses or ignores."""

from collections.abc import Iterator, Mapping
from typing import Any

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
    "Bidirectional": {"backward_layer": [None]},
}
_SUPPORTED_BY_ALL: dict[str, list[Any]] = {
    "groups": [1],
    "keepdims": [False],
    "reset_after": [False],
    "zero_output_for_mask": [False],
}
_FAILING_LAYERS = ["Resizing", "RandomWidth"]
_UNKNOWN_ACTIVATIONS = ["exponential", "gelu_new", "leaky_relu"]


def _is_unknown(key: str, value: Any) -> bool:
    if key.endswith("initializer") and isinstance(value, dict):
        return bool(value.get("config", {}).get("distribution") == "untruncated_normal")
    return key.endswith("activation") and (isinstance(value, dict) or value in _UNKNOWN_ACTIVATIONS)


def gaps_in(entry: Mapping[str, Any]) -> Iterator[str]:
    """Words for each such setting of one layer's entry in a topology."""
    config, name = entry["config"], entry["config"].get("name")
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
