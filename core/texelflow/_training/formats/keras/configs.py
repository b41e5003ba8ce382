"""Rewrites the configs that Keras wrote, so that our layers give its results."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from texelflow._base.spec import Array
from texelflow._base.tree import map_leaves
from texelflow._graphs.errors import ModelError
from texelflow._training.formats.calls import decoded
from texelflow._training.formats.entries import (
    MODELS,
    RULES,
    Json,
    Source,
    bad_setting,
    built_in_class,
    entries_of,
    inner_entries,
    name_of,
)
from texelflow._training.formats.keras.weights import numbered
from texelflow.layers._layer import DIALECT, ENDS_MASKS
from texelflow.layers._merge import _Merge
from texelflow.layers._parts import activations
from texelflow.layers._parts.configs import CUSTOM, is_built_in
from texelflow.layers._recurrent import OverSteps
from texelflow.layers._registry import LAYERS
from texelflow.layers._wrappers import TimeDistributed

_KERAS_MODULE = re.compile(r"(keras|tf_keras|tensorflow|torch|jax)(\.|$)")
#: Where a missing key means something else than in TensorFlow.js.
_DEFAULTS: dict[str, Json] = {
    "Softmax": {"axis": -1},
    **{
        kind + end: {
            "recurrent_activation": "sigmoid",
            **({"reset_after": True} if kind == "GRU" else {}),
        }
        for kind in ("GRU", "LSTM", "ConvLSTM2D")
        for end in ("", "Cell")
    },
}
_FLOAT_POLICIES = ("DTypePolicy", "FloatDTypePolicy", "Policy")
_WITH_VOCABULARY = ("TextVectorization", "StringLookup", "IntegerLookup")


def _is_authors_own(record: Mapping[str, Any]) -> bool:
    return "module" in record and not _KERAS_MODULE.match(str(record["module"]))


def mark_custom(entry: Json) -> None:
    """Its author's own class must not load as one of ours that has the same name."""
    package, _, name = entry["class_name"].rpartition(">")
    if package or _is_authors_own(entry):
        entry |= {"class_name": name, CUSTOM: True}


def mark_shared(root: Json) -> None:
    """Keras 3 may leave the shared_object_id off the first place at which it lists a layer."""
    firsts: dict[tuple[str, str], Json] = {}
    for entry in entries_of(root):
        first = firsts.setdefault((entry["class_name"], name_of(entry)), entry)
        if "shared_object_id" in entry:
            first.setdefault("shared_object_id", entry["shared_object_id"])


def adopt(entry: Json, source: Source) -> None:
    """Put one layer's settings, but not those of the layers within it, in our terms."""
    config, kind = entry["config"], built_in_class(entry)
    inner = {id(x) for x in inner_entries(entry)}
    for key, value in list(config.items()):
        if not any(id(x) in inner for x in (value if isinstance(value, list) else [value])):
            config[key] = _plain(entry, key, value, source)
    if kind is None:
        return None
    if entry["class_name"] in MODELS:
        return _adopt_model(entry, source)
    _drop_policy(entry)
    if source.keras >= (3,) and not source.suits_tfjs:
        entry["config"] = config = _DEFAULTS.get(entry["class_name"], {}) | config
    if source.keras >= (3,):
        for key in ("activation", "recurrent_activation"):
            if config.get(key) in ("hard_sigmoid", "hardSigmoid"):
                config[key] = "hard_sigmoid_keras3"
    # Merges have treated masks in their own way since Keras 3.4.
    is_new = source.keras >= ((3, 4) if issubclass(kind, _Merge) else (3,))
    if entry["class_name"] == "RandomCrop" and (3,) <= source.keras < (3, 8):
        is_new = False
        source.notes.append(
            f"outside training {name_of(entry)!r} resizes the middle of an image, as in Keras 2; "
            "Keras 3.0 to 3.7 cut out a corner of that"
        )
    config[DIALECT] = "keras3" if is_new else "keras2"
    # Keras 3.16 ends masks at recurrent layers too. The others may hand on their input as it is.
    recurs = issubclass(kind, OverSteps | TimeDistributed) and source.keras >= (3, 16)
    if recurs or entry["class_name"] in ("Reshape", "Flatten", "Permute"):
        config[ENDS_MASKS] = True
    if entry["class_name"] == "Bidirectional":
        _adopt_bidirectional(config)
    return None


def _plain(entry: Json, key: str, value: Any, source: Source) -> Any:
    if isinstance(value, dict) and value.get("class_name") in ("function", "__lambda__"):
        return _function(entry, key, value)
    if key.endswith(RULES) and isinstance(value, dict) and "class_name" in value:
        value = {**value, "class_name": str(value["class_name"])}
        mark_custom(value)
    try:
        return map_leaves(lambda x: x.tolist() if hasattr(x, "tolist") else x, decoded(value))
    except ValueError as error:
        raise bad_setting(entry, key, value, f"which is not valid: {error}") from None


def _function(entry: Json, key: str, record: Json) -> Any:
    """By its name, which only something registered can answer to."""
    name = record.get("config")
    if key.endswith(RULES):
        known = name.rpartition(">")[2] if isinstance(name, str) else "lambda"
        return {"class_name": known, CUSTOM: True}
    if isinstance(name, str) and key.endswith("activation"):
        if name in ("softmax_v2", "log_softmax_v2"):  # The names of tf.nn's functions.
            return name.removesuffix("_v2")
        is_own, name = _is_authors_own(record) or ">" in name, name.rpartition(">")[2]
        if not (is_own and is_built_in(activations._ACTIVATIONS.find(name))):
            return name
    if built_in_class(entry) is None:
        return record  # The user's class makes of it what it will.
    what = f"the function {name!r}" if isinstance(name, str) else "a lambda"
    advice = "; register yours with tx.activations.register" * key.endswith("activation")
    raise ModelError(
        f"the layer {name_of(entry)!r} has {what} as its {key}, "
        f"and stored code is never run{advice}"
    )


def _drop_policy(entry: Json) -> None:
    """Layers compute in float32, whatever precision they had. Only an input's dtype counts."""
    config = entry["config"]
    policy = config.get("dtype")
    if isinstance(policy, dict):
        inner = policy.get("config")
        is_quantized = policy.get("class_name") not in _FLOAT_POLICIES
        policy = inner.get("name") if isinstance(inner, dict) else None
        if is_quantized or "_from_" in str(policy):
            raise ModelError(
                f"the layer {name_of(entry)!r} has a quantized dtype, which is not supported"
            )
    starts = entry["class_name"] == "InputLayer" or config.get("batch_input_shape") is not None
    config["dtype"] = policy if starts else None


def _adopt_model(entry: Json, source: Source) -> None:
    """A Sequential model that was built by a call has that call's batch size in its input."""
    layers = entry["config"]["layers"]
    if entry["class_name"] != "Sequential" or len(layers) < 2:
        return
    start = layers[0]["config"]
    is_fixed = source.suits_tfjs or any(x["config"].get("stateful") for x in entries_of(entry))
    for key in () if is_fixed else ("batch_shape", "batch_input_shape"):
        if isinstance(start.get(key), list):
            start[key] = [None, *start[key][1:]]
    # It has float32 for an input even if that is text.
    takes_text = getattr(LAYERS.find(layers[1]["class_name"]), "_input_dtype", None) == "string"
    if (
        takes_text
        and layers[0]["class_name"] == "InputLayer"
        and not layers[1]["config"].get("invert")
    ):
        start["dtype"] = "string"


def _adopt_bidirectional(config: Json) -> None:
    """Keras 3 lists both directions, and a file that lists one loads in TensorFlow.js too."""
    halves = [
        x
        for key in ("layer", "backward_layer")
        if isinstance(x := config.get(key), dict) and "config" in x
    ]
    for half in halves:
        half["config"]["zero_output_for_mask"] = bool(half["config"].get("return_sequences"))
    if halves:
        halves[0]["config"]["name"] = name_of(halves[0]).removeprefix("forward_")
    if len(halves) == 2:
        forward, backward = halves
        mirrored = {
            "name": f"backward_{name_of(forward)}",
            "go_backwards": not forward["config"].get("go_backwards"),
        }
        if (forward["class_name"], forward["config"] | mirrored) == (
            backward["class_name"],
            backward["config"],
        ):
            del config["backward_layer"]


def _placed(entry: Json, path: str) -> Iterator[tuple[Json, str]]:
    yield entry, path
    layers = [x for x in inner_entries(entry) if x is not entry["config"].get("layer")]
    for key, inner in zip(numbered(x["class_name"] for x in layers), layers, strict=True):
        yield from _placed(inner, f"{path}layers/{key}/")
    if entry["class_name"] == "TimeDistributed":
        for inner in inner_entries(entry):
            yield from _placed(inner, f"{path}layer/")


def _tokens(entry: Json, text: str) -> list[str]:
    """Keras writes one to a line, even those that hold a line break."""
    if "\n" not in text.replace("\r\n", ""):
        text = text.replace("\r\n", "\n")
    size = entry["config"].get("vocabulary_size")
    tokens = text.rstrip("\n").split("\n")
    if entry["config"].get("split") == "character" and not entry["config"].get("ngrams"):
        tokens = re.findall(r"(\A(?=\n)|[^\n]+|\n)(?:\n|\Z)", text)
    if size and len(tokens) != size:
        raise ModelError(
            f"the vocabulary of {name_of(entry)!r} has {len(tokens)} lines for {size} tokens. If "
            "some hold line breaks, pass them to the layer in Keras as vocabulary= and save again"
        )
    return tokens


def add_vocabularies(
    root: Json, asset: Callable[[str], bytes], weights: Mapping[str, Array]
) -> None:
    """Those that `adapt` found lie beside the config."""
    seen = set()
    for entry, path in _placed(root, ""):
        config, key = entry["config"], entry.get("shared_object_id")
        if entry["class_name"] not in _WITH_VOCABULARY or not built_in_class(entry):
            continue
        if (key is None or str(key) not in seen) and config.get("vocabulary") is None:
            text = asset(f"{path}vocabulary.txt").decode(errors="surrogateescape")
            tokens: list[Any] = _tokens(entry, text)
            if entry["class_name"] == "IntegerLookup":
                tokens = [int(x) if re.fullmatch(r"-?[0-9]{1,19}", x) else x for x in tokens]
            config["vocabulary"] = tokens
            if (rarities := weights.get(f"{path}vars/idf_weights")) is not None:
                config["idf_weights"] = rarities.tolist()
        seen.add(str(key))
