"""`Model` and `Sequential`, and their TensorFlow.js files."""

import json
import os
from pathlib import Path
from typing import Any, NoReturn

from texelflow._formats.files import MAX_JSON_BYTES, ModelFiles
from texelflow._formats.keras import KerasFiles
from texelflow._formats.weights import read_weights
from texelflow._graphs.errors import ModelError
from texelflow._training.folder import replace_model
from texelflow._training.formats import saved
from texelflow._training.formats.attachments import attach_graphs, detach_graphs
from texelflow._training.formats.keras.training import restore_compiled
from texelflow._training.formats.layers_format import named_weights, topology_of
from texelflow._training.formats.loading import network_from
from texelflow._training.trainable import Trainable
from texelflow._training.weight_files import load_weights, save_weights
from texelflow.layers._coded import Coded
from texelflow.layers._network import Functional, Stack
from texelflow.layers._registry import LAYERS

_METADATA = "userDefinedMetadata"


class _Saveable(Trainable):
    _metadata: Any = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.call is not Trainable.call and not issubclass(cls, Coded):
            if issubclass(cls, Stack):
                raise TypeError(f"{cls.__name__} defines call, so subclass tx.Model instead")
            # Keras has one class for both kinds of model, and here the second is a base of its own.
            cls.__bases__ = (*(base for base in cls.__bases__ if base is not Model), Coded, Model)
        if steps := [n for n in ("train_step", "test_step", "predict_step") if hasattr(cls, n)]:
            raise TypeError(
                f"{cls.__name__} defines {steps[0]}, which would never be called. Use add_loss in "
                "a layer, or write a loop with optimizer.minimize"
            )

    def save(self, folder: str | os.PathLike[str], *, include_optimizer: bool = True) -> None:
        """Write model.json and its weights, which `load_model` and TensorFlow.js both read.

        A compiled model is saved with all that training needs to go on exactly as it would have.
        A save that fails or is killed leaves the earlier model whole. A path that ends in `.json`
        names the file, in place of its folder.
        """
        topology = topology_of(self)
        shards: dict[str, bytes] = {}
        detach_graphs(topology, shards)
        document = {
            "format": "layers-model",
            "generatedBy": "texelflow",
            "convertedBy": None,
            "modelTopology": topology,
            "weightsManifest": saved.manifest_of(named_weights(self), shards),
            **({} if self._metadata is None else {_METADATA: self._metadata}),
            saved.KEY: saved.describe_ours(self, shards, include_optimizer),
        }
        text = json.dumps(document, default=_refuse)
        if len(text) > MAX_JSON_BYTES:
            raise ValueError(
                f"the model's settings take over {MAX_JSON_BYTES >> 20} MiB, which load_model "
                "refuses; make large constants weights, or use save_weights"
            )
        path = Path(folder)
        named = path.suffix.lower() == ".json" and not path.is_dir()
        replace_model(path if named else path / "model.json", text.encode(), shards)

    def save_weights(self, path: str | os.PathLike[str]) -> None:
        """Write the weights alone, by name, as a safetensors file. Needs that extra."""
        save_weights(self, path)

    def load_weights(self, path: str | os.PathLike[str], skip_mismatch: bool = False) -> None:
        """Replace the weights by those of a safetensors file, in any float dtype.

        They are matched by name, but for the numbers that layers get by default. If any is missing,
        spare or misshapen, none is replaced; or, with `skip_mismatch`, the others are.
        """
        load_weights(self, path, skip_mismatch)


def _refuse(value: Any) -> NoReturn:
    raise TypeError(
        f"cannot save {value!r}; give its owner a get_config that JSON can hold, "
        "or pass include_optimizer=False"
    )


class Model(_Saveable, Functional):
    """The layers that lead from `inputs`, made by `tx.Input`, to `outputs`.

    A subclass may instead keep layers in attributes and define `call`, as a `Layer` does.
    """


class Sequential(_Saveable, Stack):
    """Layers that each feed the next."""


LAYERS.add(Model, "Functional")
LAYERS.add(Sequential)


def _as_model(network: object) -> Model | Sequential:
    if not isinstance(network, Model | Sequential):
        raise ModelError(f"the file holds a {type(network).__name__}, not a model")
    return network


def load_layers_model(files: ModelFiles) -> Model | Sequential:
    document, topology = files.document, files.document["modelTopology"]
    saved.require_known_version(document)
    if saved.KEY in document:
        attach_graphs(topology, files)
    manifest = document.get("weightsManifest") or []
    weights = read_weights(files, manifest)
    entries = [entry for group in manifest for entry in group["weights"]]
    state = {e["name"]: weights.pop(e["name"]) for e in entries if e.get("group") == "optimizer"}
    # TensorFlow.js takes a file without a manifest for a model that has yet to be trained.
    has_weights = document.get("weightsManifest") is not None or saved.KEY in document
    model = _as_model(
        network_from(topology, weights if has_weights else None, saved.keeps_dtypes(document))
    )
    model._metadata = document.get(_METADATA)
    restore_compiled(model, topology, weights)
    saved.restore_training(model, files, state)
    return model


def load_keras_model(files: KerasFiles) -> Model | Sequential:
    topology, weights = files.topology(), files.weights()
    model = _as_model(network_from(topology, weights, asset=files.asset))
    restore_compiled(model, topology, weights)
    return model
