"""`texelflow run`."""

import argparse
import contextlib
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from texelflow._cli.inputs import add_input_arguments, load_inputs
from texelflow._context import backend
from texelflow._models.graph.model import MAX_ITERATIONS, GraphModel
from texelflow._models.load import load_model
from texelflow._spec import Array, Spec
from texelflow._text import printable

_VALUES_SHOWN = 10


def configure(parser: argparse.ArgumentParser) -> None:
    """Run a TensorFlow.js model on arrays or a picture.

    examples:
      texelflow run model.json --input x.npy --output out.npz
      texelflow run model.zip --input photo.jpg --image-range -1 1 --backend webgl
    """
    parser.add_argument("model", metavar="MODEL", help="its JSON file, its folder, or a zip file")
    add_input_arguments(parser)
    parser.add_argument("--backend", metavar="NAME", help="see `texelflow backends`")
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help="save the outputs as .npz, or one as .npy"
    )
    parser.add_argument(
        "--node",
        action="append",
        metavar="NAME",
        help="give this node of a graph model in place of the outputs; can be repeated",
    )
    parser.add_argument(
        "--max-iterations",
        type=int,
        default=MAX_ITERATIONS,
        metavar="N",
        help="the most loop iterations that a graph model may run (default: %(default)s)",
    )
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    if options.output and options.output.suffix not in (".npz", ".npy"):
        raise ValueError(f"--output must end in .npz or .npy, got {options.output}")
    if options.output and not options.output.parent.is_dir():
        raise ValueError(f"--output names a folder that does not exist: {options.output.parent}")
    with backend(options.backend) if options.backend else contextlib.nullcontext():
        outputs = _predict(options)
    if not options.input:
        print(f"No --input, so the inputs are random, from --seed {options.seed}.")
    for name, array in outputs.items():
        print(f"{printable(name)}: {_describe(array)}")
    if options.output:
        _save(options.output, outputs)
    return 0


def _predict(options: argparse.Namespace) -> dict[str, Array]:
    model = load_model(options.model)
    if isinstance(model, GraphModel):
        model.max_iterations = options.max_iterations
        options.image_size = options.image_size or model._interface.image_size
    elif options.node:
        raise ValueError("--node is for graph models, and this is a layers model")
    arrays = load_inputs(options, model.inputs)
    inputs = {info.name: array for info, array in zip(model.inputs, arrays, strict=True)}
    result = model.predict(inputs, options.node) if options.node else model.predict(inputs)
    return result if isinstance(result, dict) else {model.outputs[0].name: result}


def _describe(array: Array) -> str:
    head = " ".join(
        f"{value:.6g}" if isinstance(value, float) else repr(value)
        for value in array.ravel()[:_VALUES_SHOWN].tolist()
    )
    if array.size <= _VALUES_SHOWN:
        return f"{Spec.of(array)}\n  {head}".rstrip()
    extremes = f", from {array.min():.6g} to {array.max():.6g}" if array.dtype.kind in "if" else ""
    return f"{Spec.of(array)}{extremes}\n  {head} ..."


def _save(path: Path, outputs: Mapping[str, Array]) -> None:
    """Strings are stored as bytes, so that loading needs no pickle."""
    arrays = {name: a.astype(np.bytes_) if a.dtype == object else a for name, a in outputs.items()}
    if path.suffix == ".npy":
        if len(arrays) != 1:
            raise ValueError(f"a .npy file holds one array, not {len(arrays)}; use .npz")
        np.save(path, arrays.popitem()[1])
        return
    # np.savez takes names as keyword arguments, so it cannot store one named "file".
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
