"""`texelflow run`."""

import argparse
import io
import json
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from texelflow._base.arrays import frozen_copy
from texelflow._base.spec import Array, Spec
from texelflow._base.text import json_number, printable
from texelflow._base.tree import map_leaves
from texelflow._base.writing import write_file
from texelflow._graphs.model import BaseGraphModel
from texelflow._options.inputs import MODEL_HELP, add_input_arguments, model_and_inputs
from texelflow._options.labels import read_labels, score_rows, top_classes
from texelflow._options.pictures import PICTURE_SUFFIXES, as_pixels, picture_file
from texelflow._options.values import at_least, new_file, number
from texelflow._runtime.context import backend, get_backend

_VALUES_SHOWN = 10


def configure(parser: argparse.ArgumentParser) -> None:
    """Run a model on arrays or a picture.

    examples:
      texelflow run model.onnx --input x.npy --output out.npz
      texelflow run classifier.onnx --input photo.jpg --labels classes.txt
      texelflow run depth.onnx --input photo.jpg --output depth.png
      texelflow run model.zip --input photo.jpg --image-range -1 1 --backend webgl
      texelflow run model.json --input x.npy --node logits --json
    """
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("-b", "--backend", metavar="NAME", help="see `texelflow backends`")
    add_input_arguments(parser)
    parser.add_argument(
        "--output",
        type=new_file,
        metavar="FILE",
        help="save the outputs as .npz, one as .npy, or an image as .png, .jpg and the like",
    )
    parser.add_argument(
        "--output-range",
        nargs=2,
        type=number,
        metavar=("LOW", "HIGH"),
        help="black and white of a saved image (default: 0 255 for uint8, else its own extremes)",
    )
    parser.add_argument(
        "--labels",
        type=Path,
        metavar="FILE",
        help="print the top classes, named by a line each, or by JSON such as a config.json",
    )
    parser.add_argument(
        "--top", type=at_least(1), default=5, metavar="N", help="how many of them (default: 5)"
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
    suffix = options.output and options.output.suffix.lower()
    if options.output and suffix not in (".npz", ".npy", *PICTURE_SUFFIXES):
        raise ValueError(
            f"--output must end in .npz or .npy, or in {', '.join(PICTURE_SUFFIXES)} for an image, "
            f"got {options.output}"
        )
    labels = options.labels and read_labels(options.labels)
    name = options.backend or get_backend()
    with backend(name):
        outputs = _predict(options)
    if options.output:  # First, since the reader of a pipe may leave early.
        is_picture = suffix in PICTURE_SUFFIXES
        write_file(
            options.output, _picture(outputs, options) if is_picture else _packed(outputs, suffix)
        )
    classes = _classes(outputs, labels, options.top) if options.labels else {}
    if options.json:
        records = [_record(key, y, classes.get(key)) for key, y in outputs.items()]
        print(json.dumps({"backend": name, "outputs": records}))
        return 0
    for key, y in outputs.items():
        print(f"{printable(key)}: {_ranking(y, classes[key]) if key in classes else _describe(y)}")
    return 0


def _predict(options: argparse.Namespace) -> dict[str, Array]:
    model, inputs = model_and_inputs(options)
    if options.node and not isinstance(model, BaseGraphModel):
        raise ValueError("--node is for graph models, and this is a layers model")
    if inputs and not options.input:
        print(f"No --input, so the inputs are random, from --seed {options.seed}.", file=sys.stderr)
    result = model.predict(inputs, options.node) if options.node else model.predict(inputs)
    outputs = result if isinstance(result, dict) else {model.outputs[0].name: result}
    return dict(pair for name, y in outputs.items() for pair in _arrays_in(name, y))


def _arrays_in(name: str, y: Array | list[Array] | None) -> list[tuple[str, Array]]:
    """An ONNX model may give a sequence, or an optional that is empty."""
    if isinstance(y, list):
        return [(f"{name}/{i}", item) for i, item in enumerate(y)]
    return [] if y is None else [(name, y)]


def _classes(outputs: Mapping[str, Array], labels: list[str], count: int) -> dict[str, list[Any]]:
    """For each output that scores the classes, the top ones of each example."""
    rows = {name: score_rows(y, len(labels)) for name, y in outputs.items()}
    found = {name: each for name, each in rows.items() if each is not None}
    if not found:
        raise ValueError(f"there are {len(labels)} labels, but the outputs are {_listed(outputs)}")
    return {name: [top_classes(row, labels, count) for row in each] for name, each in found.items()}


def _listed(outputs: Mapping[str, Array]) -> str:
    return ", ".join(f"{name!r} ({Spec.exactly(y)})" for name, y in outputs.items())


def _picture(outputs: Mapping[str, Array], options: argparse.Namespace) -> bytes:
    pictures = [x for x in map(as_pixels, outputs.values()) if x is not None]
    if len(pictures) != 1:
        advice = "choose one with --node" if pictures else "save them as .npz"
        raise ValueError(f"{len(pictures)} of the outputs {_listed(outputs)} are images; {advice}")
    [pixels] = pictures
    finite = pixels[np.isfinite(pixels)]
    own = (float(finite.min()), float(finite.max())) if finite.size else (0, 1)
    low, high = options.output_range or ((0, 255) if pixels.dtype == np.uint8 else own)
    note = f"{options.output}: black is {low:g} and white {high:g} (see --output-range)"
    print(printable(note), file=sys.stderr)
    return picture_file(pixels, options.output.suffix.lower(), low, high)


def _record(name: str, array: Array, classes: list[Any] | None) -> dict[str, Any]:
    shape, dtype = Spec.exactly(array)
    record = {"name": name, "shape": shape, "dtype": dtype, "values": _plain(array.tolist())}
    return record if classes is None else record | {"top": map_leaves(_plain, classes)}


def _ranking(array: Array, classes: list[Any]) -> str:
    rows = [[f"  {x['score']:<8.3g}  {printable(x['label'])}" for x in top] for top in classes]
    return f"{Spec.exactly(array)}\n" + "\n\n".join(map("\n".join, rows))


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, complex):
        return _plain([value.real, value.imag])
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if isinstance(value, str) else json_number(value)


def _describe(array: Array) -> str:
    head = " ".join(
        f"{value:.6g}" if isinstance(value, float) else repr(value)
        for value in array.ravel()[:_VALUES_SHOWN].tolist()
    )
    if array.size <= _VALUES_SHOWN:
        return f"{Spec.exactly(array)}\n  {head}".rstrip()
    extremes = f", from {array.min():.6g} to {array.max():.6g}" if array.dtype.kind in "iuf" else ""
    return f"{Spec.exactly(array)}{extremes}\n  {head} ..."


def _storable(array: Array) -> Array:
    """Strings are stored as bytes, so that loading needs no pickle."""
    is_own = array.dtype != object and array.dtype.type.__module__ == "numpy"
    held = array if is_own else frozen_copy(array)
    return held.astype(np.bytes_) if held.dtype == object else held


def _packed(outputs: Mapping[str, Array], suffix: str) -> bytes:
    arrays = {name: _storable(array) for name, array in outputs.items()}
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
