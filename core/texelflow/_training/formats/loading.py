"""Builds a model from a topology and weights, as TensorFlow.js, Keras or texelflow wrote them."""

import contextlib
import copy
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from texelflow._base.dtypes import all_dtypes, narrowing
from texelflow._base.interrupts import Switch
from texelflow._base.spec import Array
from texelflow._formats.files import reading
from texelflow._graphs.errors import ModelError
from texelflow._training.formats import settings
from texelflow._training.formats.calls import has_keras3_calls
from texelflow._training.formats.entries import (
    MODELS,
    Json,
    Source,
    built_in_class,
    entries_of,
    name_of,
    tidied,
)
from texelflow._training.formats.faults import FAULTS, explained
from texelflow._training.formats.graphs import rewrite_graph
from texelflow._training.formats.keras import configs, layers  # noqa: F401
from texelflow._training.formats.keras.operations import op_name
from texelflow._training.formats.keras.weights import fill_by_position, is_by_position, plain_paths
from texelflow._training.formats.layers_format import ACTIVITY, HIDDEN_ACTIVITY
from texelflow._training.formats.layers_gaps import numeric_differences
from texelflow._training.formats.weight_names import fill_by_name
from texelflow.layers._network import Network
from texelflow.layers._operations import OPERATIONS
from texelflow.layers._parts.configs import CUSTOM, is_built_in
from texelflow.layers._registry import LAYERS, SHARED
from texelflow.layers._tfjs import TFJS_LAYERS
from texelflow.layers._weighted import ALLOWANCE, Allowance

# Room for recurrent states, and to build a model far enough to list the weights that do not fit.
_SPARE_VALUES = 2**25
_STORED_CODE = ("Lambda", "TorchModuleWrapper", "TFSMLayer", "JaxLayer", "FlaxLayer")


def network_from(
    topology: Mapping[str, Any],
    weights: Mapping[str, Array] | None,
    keeps_dtypes: bool = False,
    asset: Callable[[str], bytes] | None = None,
) -> Network:
    """Build a model from a file's `modelTopology`, and give it the weights, if the file has any.

    The file alone decides whether its dtypes are narrowed, also within `all_dtypes`. `asset` reads
    those of a `.keras` file.
    """
    arrays = weights or {}
    by_position = asset is not None or is_by_position(arrays)
    arrays = plain_paths(arrays) if by_position else arrays
    try:
        root = tidied(copy.deepcopy(topology.get("model_config") or topology))
        source = _rewrite(root, str(topology.get("keras_version", "")), by_position)
        if asset is not None:
            configs.add_vocabularies(root, asset, arrays)
        for entry in entries_of(root):
            _complete(entry, arrays)
            settings.mend(entry, source, keeps_dtypes)
        with all_dtypes() if keeps_dtypes else narrowing():
            network = _built(root, sum(x.size for x in arrays.values()) + _SPARE_VALUES)
            if weights is None and network.weights:  # Now that they are known to be few enough.
                network = _built(root, None)
    except RecursionError:
        raise ModelError("the model's topology is nested too deeply") from None
    except ModelError:
        raise
    except FAULTS as error:
        raise ModelError("the model's topology is damaged") from error
    if weights is not None:
        (fill_by_position if by_position else fill_by_name)(network, arrays)
    with reading("the layers' settings"):
        for message in _warnings(network, source, weights is not None):
            warnings.warn(message, stacklevel=4)
    return network


def _rewrite(root: Json, writer: str, by_position: bool) -> Source:
    """Turn the topology into what texelflow would have written."""
    for entry in entries_of(root):
        configs.mark_custom(entry)
        settings.respell(entry)
    entries = list(entries_of(root))
    _require_known(entries)
    source = _source(entries, writer, by_position)
    source.has_masks = any(map(_may_mask, entries))
    if source.keras >= (3,):
        configs.mark_shared(root)
    for entry in entries:
        if entry["class_name"] in MODELS and entry["class_name"] != "Sequential":
            rewrite_graph(entry, source, entry is root)
    for entry in entries:
        if source.keras and entry["class_name"] != "SymbolicOp":
            configs.adopt(entry, source)
        slope = entry["config"].get("negative_slope")
        if entry["class_name"] == "LeakyReLU" and slope not in (
            None,
            entry["config"].get("alpha", 0.3),
        ):
            source.unlike_tfjs.append(f"negative_slope of {name_of(entry)!r}")
    return source


def _source(entries: list[Json], writer: str, by_position: bool) -> Source:
    """A file follows Keras if it is from Keras 3, or if TensorFlow.js has no results for it."""
    found = re.match(r"(\d{1,4})(?:\.(\d{1,4}))?", writer)
    release = (int(found[1]), int(found[2] or 0)) if found else ()
    has_new_layout = any(
        has_keras3_calls(x)
        or (
            "batch_shape" in x["config"]
            and not x["config"].keys() & {"batch_input_shape", "input_shape"}
        )
        for x in entries
        if x["class_name"] == "InputLayer" or "inbound_nodes" in x
    )
    if has_new_layout and writer != "texelflow":
        return Source(writer, False, max(release, (3, 0)))
    has_new_layers = any(
        op_name(x) or (built_in_class(x) and x["class_name"] not in TFJS_LAYERS) for x in entries
    )
    suits_tfjs = not (by_position or has_new_layers) or writer == "texelflow"
    return Source(writer, suits_tfjs, release if release >= (3,) or not suits_tfjs else ())


def _may_mask(entry: Json) -> bool:
    is_own = not built_in_class(entry) and not op_name(entry)
    return is_own or entry["class_name"] == "Masking" or bool(entry["config"].get("mask_zero"))


def _require_known(entries: list[Json]) -> None:
    ops = {op: name_of(x) for x in entries if (op := op_name(x))}
    if lacking := [f"{op} at {name!r}" for op, name in ops.items() if op not in OPERATIONS]:
        raise ModelError(f"the model uses unsupported ops between layers: {', '.join(lacking)}")
    unknown = [x for x in entries if not op_name(x) and x["class_name"] not in LAYERS]
    if unknown:
        kinds = ", ".join(sorted({x["class_name"] for x in unknown}))
        code = [name_of(x) for x in unknown if x["class_name"] in _STORED_CODE]
        raise ModelError(
            f"the model uses unknown layers: {kinds}; write each as a subclass of "
            "tx.layers.Layer and decorate it with tx.layers.register before loading"
            + f". The layers {code} hold stored code, which is never run"
            * bool(code)
        )
    for entry in entries:
        if entry.get(CUSTOM) and is_built_in(LAYERS.find(entry["class_name"])):
            raise ModelError(
                f"the class {entry['class_name']} of the layer {name_of(entry)!r} is its author's "
                "own, not texelflow's; register it before loading"
            )


def _complete(entry: Json, weights: Mapping[str, Array]) -> None:
    config = entry["config"]
    if HIDDEN_ACTIVITY in config:
        config[ACTIVITY] = config.pop(HIDDEN_ACTIVITY)
    if entry["class_name"] == "SeparableConv2D":  # TensorFlow.js forgets to write this.
        kernel = weights.get(f"{name_of(entry)}/depthwise_kernel")
        config.setdefault("depth_multiplier", None if kernel is None else kernel.shape[-1])


@contextlib.contextmanager
def _building(most_values: int | None) -> Iterator[None]:
    """With a limit, weights start as zeros."""
    allowance = None if most_values is None else Allowance(most_values)
    with Switch(ALLOWANCE, lambda _: allowance), Switch(SHARED, lambda _: {}):
        yield


def _built(root: Json, most_values: int | None) -> Network:
    try:
        with _building(most_values):
            network = LAYERS.get(root)
            if not isinstance(network, Network):
                raise ModelError(f"the file holds a single {root['class_name']} layer, not a model")
            # Keras keeps the input's shape here for a model that has no Input, such as a subclass.
            if not network._ends and (shape := (root.get("build_config") or {}).get("input_shape")):
                network.build((None, *shape[1:]) if isinstance(shape[0], int) else shape)
            network._require_built()
    except ModelError:
        raise
    except FAULTS as error:
        raise explained(root, error, lambda: _building(most_values)) from error
    return network


def _warnings(network: Network, source: Source, has_weights: bool) -> Iterator[str]:
    if not has_weights and network.weights:
        yield "the file has no weightsManifest, so the model is untrained, with new first weights"
    if source.ignored:
        yield "like TensorFlow.js, texelflow ignores " + "; ".join(source.ignored)
    yield from source.notes
    if source.suits_tfjs:
        yield from numeric_differences(network, source)
