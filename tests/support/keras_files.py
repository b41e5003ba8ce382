"""Configs and `.keras` files in the layout that Keras 3 gives them."""

import io
import json
import zipfile

import h5py

POLICY = {"module": "keras", "class_name": "DTypePolicy", "config": {"name": "float32"}}


def tensor(name, call=0, output=0):
    return {"class_name": "__keras_tensor__", "config": {"keras_history": [name, call, output]}}


def call(*args, **kwargs):
    return {"args": list(args), "kwargs": kwargs}


def _entry(module, kind, name, calls, config):
    entry = {"module": module, "class_name": kind, "config": {"name": name, **config}}
    return {**entry, "name": name, "inbound_nodes": list(calls)}


def layer(kind, name, *calls, **config):
    return _entry("keras.layers", kind, name, calls, {"trainable": True, "dtype": POLICY} | config)


def op(kind, name, *calls, **config):
    return _entry("keras.src.ops.numpy", kind, name, calls, config)


def start(name, *shape, dtype="float32"):
    return layer("InputLayer", name, batch_shape=[None, *shape], dtype=dtype)


def sequential(name, *layers, calls=()):
    return _entry("keras", "Sequential", name, calls, {"layers": list(layers)})


def functional(name, *layers, calls=(), inputs=None, outputs=None):
    starts = [[x["name"], 0, 0] for x in layers if x["class_name"] == "InputLayer"]
    ends = {
        "input_layers": inputs or starts,
        "output_layers": outputs or [layers[-1]["name"], 0, 0],
    }
    config = {"layers": list(layers), **ends}
    return _entry("keras.src.models.functional", "Functional", name, calls, config)


def hdf5(weights, edit=lambda file: None):
    """`weights` has a list of arrays for each layer's path."""
    data = io.BytesIO()
    with h5py.File(data, "w") as file:
        for path, arrays in weights.items():
            for i, array in enumerate(arrays):
                file[f"{path}/vars/{i}"] = array
        edit(file)
    return data.getvalue()


def members(model, weights=None, version="3.16.0"):
    return {
        "metadata.json": json.dumps({"keras_version": version}).encode(),
        "config.json": json.dumps(model).encode(),
        "model.weights.h5": hdf5(weights or {}),
    }


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path
