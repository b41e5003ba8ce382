"""`texelflow run`."""

import argparse
import io
import json
import sys
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from texelflow._base.spec import Array, Spec
from texelflow._base.text import json_number, printable
from texelflow._base.writing import write_file
from texelflow._formats.tfjs.model import GraphModel
from texelflow._options.inputs import add_input_arguments, model_and_inputs
from texelflow._options.values import new_file
from texelflow._runtime.context import backend, get_backend

_VALUES_SHOWN = 10


def configure(parser: argparse.ArgumentParser) -> None:
    """Run a TensorFlow.js model on arrays or a picture.

    examples:
      texelflow run model.json --input x.npy --output out.npz
      texelflow run model.zip --input photo.jpg --image-range -1 1 --backend webgl
      texelflow run model.json --input x.npy --node logits --json
    """
    parser.add_argument("model", metavar="MODEL", help="its JSON file, its folder, or a zip file")
    parser.add_argument("-b", "--backend", metavar="NAME", help="see `texelflow backends`")
    add_input_arguments(parser)
    parser.add_argument(
        "--output", type=new_file, metavar="FILE", help="save the outputs as .npz, or one as .npy"
    )
    parser.add_argument(
        "--node",
        action="append",
        metavar="NAME",
        help="give this node of a graph model in place of the outputs; can be repeated",
    )
    parser.add_argument("--json", action="store_true", help="print JSON, with all the values")
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    if options.output and options.output.suffix.lower() not in (".npz", ".npy"):
        raise ValueError(f"--output must end in .npz or .npy, got {options.output}")
    name = options.backend or get_backend()
    with backend(name):
        outputs = _predict(options)
    if options.output:  # First, since the reader of a pipe may leave early.
        write_file(options.output, _packed(outputs, options.output.suffix.lower()))
    if options.json:
        records = [_record(*output) for output in outputs.items()]
        print(json.dumps({"backend": name, "outputs": records}))
    else:
        print(*(f"{printable(key)}: {_describe(y)}" for key, y in outputs.items()), sep="\n")
    return 0


def _predict(options: argparse.Namespace) -> dict[str, Array]:
    model, inputs = model_and_inputs(options)
    if options.node and not isinstance(model, GraphModel):
        raise ValueError("--node is for graph models, and this is a layers model")
    if inputs and not options.input:
        print(f"No --input, so the inputs are random, from --seed {options.seed}.", file=sys.stderr)
    result = model.predict(inputs, options.node) if options.node else model.predict(inputs)
    return result if isinstance(result, dict) else {model.outputs[0].name: result}


def _record(name: str, array: Array) -> dict[str, Any]:
    shape, dtype = Spec.exactly(array)
    return {"name": name, "shape": shape, "dtype": dtype, "values": _plain(array.tolist())}


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, complex):
        return _plain([value.real, value.imag])
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return json_number(value)


def _describe(array: Array) -> str:
    head = " ".join(
        f"{value:.6g}" if isinstance(value, float) else repr(value)
        for value in array.ravel()[:_VALUES_SHOWN].tolist()
    )
    if array.size <= _VALUES_SHOWN:
        return f"{Spec.exactly(array)}\n  {head}".rstrip()
    extremes = f", from {array.min():.6g} to {array.max():.6g}" if array.dtype.kind in "iuf" else ""
    return f"{Spec.exactly(array)}{extremes}\n  {head} ..."


def _packed(outputs: Mapping[str, Array], suffix: str) -> bytes:
    """Strings are stored as bytes, so that loading needs no pickle."""
    arrays = {name: a.astype(np.bytes_) if a.dtype == object else a for name, a in outputs.items()}
    file = io.BytesIO()
    if suffix == ".npy":
        if len(arrays) != 1:
            raise ValueError(f"a .npy file holds one array, not {len(arrays)}; use .npz")
        np.save(file, arrays.popitem()[1])
        return file.getvalue()
    # np.savez takes names as keyword arguments, so it cannot store one named "file".
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
    return file.getvalue()
