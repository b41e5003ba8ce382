"""A model's inputs for a command: from .npy, .npz and image files, or else from a seed."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from texelflow._base.arrays import frozen_copy
from texelflow._base.dtypes import INTEGERS, REAL
from texelflow._base.spec import Array
from texelflow._base.text import printable
from texelflow._graphs.model import MAX_ITERATIONS, BaseGraphModel
from texelflow._graphs.tensor_info import TensorInfo
from texelflow._options.pictures import picture_axes, read_pixels, usual_range
from texelflow._options.values import at_least, named_length, number, positive
from texelflow._training.load import load_model

MODEL_HELP = "an .onnx or .keras file, or a TensorFlow.js model's JSON file, folder or zip file"
#: The length of an axis after the first that neither the model nor a file decides.
FREE_LENGTH = 256


def add_input_arguments(parser: argparse._ActionsContainer, *, seed: bool = True) -> None:
    """Give a parser, or a group of one, the input options of `texelflow run`.

    A command that has a `--seed` of its own passes `seed=False`.
    """
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="a .npy, .npz or image file; repeat it for several inputs (default: random values)",
    )
    parser.add_argument(
        "--image-range",
        nargs=2,
        type=number,
        metavar=("LOW", "HIGH"),
        help="the values of black and white (default: 0 1, or 0 255 for an integer input)",
    )
    parser.add_argument(
        "--image-size",
        nargs=2,
        type=at_least(1),
        metavar=("HEIGHT", "WIDTH"),
        help="the size of an image where the model leaves it open (default: the image's own)",
    )
    parser.add_argument(
        "--image-mean",
        nargs="+",
        type=number,
        default=[0.0],
        metavar="M",
        help="subtracted from each channel, after --image-range; ImageNet's is .485 .456 .406",
    )
    parser.add_argument(
        "--image-std",
        nargs="+",
        type=positive,
        default=[1.0],
        metavar="S",
        help="what each channel is then divided by; ImageNet's is .229 .224 .225",
    )
    parser.add_argument(
        "--length",
        action="append",
        default=[],
        type=named_length,
        metavar="NAME=N",
        help="the length of an axis that an ONNX model names, for random inputs; can be repeated",
    )
    if seed:
        parser.add_argument(
            "--seed", type=at_least(0), default=0, metavar="N", help="of random inputs (default: 0)"
        )
    parser.add_argument(
        "--max-iterations",
        type=at_least(0),
        default=MAX_ITERATIONS,
        metavar="N",
        help="the most loop iterations that a graph model may run (default: %(default)s)",
    )
    parser.add_argument(
        "--small-weights",
        action="store_true",
        help="round large weights to float16, for half the memory on a GPU",
    )


def model_and_inputs(options: argparse.Namespace) -> tuple[Any, dict[str, Array]]:
    """The model at `options.model`, and the inputs by name that those options give it."""
    model = load_model(options.model, small_weights=options.small_weights)
    axis_names = {}
    if isinstance(model, BaseGraphModel):
        axis_names = model._interface.axis_names
        model.max_iterations = options.max_iterations
        options.image_size = options.image_size or model._interface.image_size
    arrays = load_inputs(options, _with_lengths(model.inputs, axis_names, dict(options.length)))
    return model, {info.name: array for info, array in zip(model.inputs, arrays, strict=True)}


def _with_lengths(
    infos: Sequence[TensorInfo], names: Mapping[str, Mapping[int, str]], lengths: Mapping[str, int]
) -> list[TensorInfo]:
    known = sorted({name for axes in names.values() for name in axes.values()})
    if unknown := lengths.keys() - known:
        raise ValueError(f"no axis is named {min(unknown)!r}; the model's names are {known}")

    def fixed(info: TensorInfo) -> TensorInfo:
        axes = names.get(info.name, {})
        shape = (lengths.get(axes.get(i, ""), n) for i, n in enumerate(info.shape or ()))
        return info._replace(shape=info.shape and tuple(shape))

    return list(map(fixed, infos))


def load_inputs(options: argparse.Namespace, expected: Sequence[TensorInfo]) -> list[Array]:
    """One array for each of `expected`. Files without a name fill the other inputs in order."""
    if not options.input:
        random = np.random.default_rng(options.seed)
        return [_random_input(info, random, options) for info in expected]
    by_name = {info.name.removesuffix(":0"): info for info in expected}
    sources = [source for text in options.input for source in _sources(text, by_name)]
    named = [name for name, _ in sources if name is not None]
    if repeated := [name for name in named if named.count(name) > 1]:
        raise ValueError(f"the input {repeated[0]!r} is given twice")
    if len(sources) != len(expected):
        raise ValueError(
            f"the model takes {_listed(expected)}, but --input gives {len(sources)} "
            "array(s); pass --input NAME=FILE for each"
        )
    free = (name for name in by_name if name not in named)
    chosen = {name or next(free): source for name, source in sources}
    arrays = []
    for name, info in by_name.items():
        source = chosen[name]
        array = _read_image(source, info, options) if isinstance(source, Path) else source
        arrays.append(info._accept(array).numpy())
    return arrays


def _listed(expected: Sequence[TensorInfo]) -> str:
    return ", ".join(f"{info.name!r} ({info})" for info in expected) or "no inputs"


def _sources(text: str, by_name: dict[str, TensorInfo]) -> list[tuple[str | None, Array | Path]]:
    """What one --input gives: arrays or an image's path, with the names of their inputs."""
    name, path = None, Path(text)
    if "=" in text and not path.exists():
        given, _, file = text.partition("=")
        name, path = given.removesuffix(":0"), Path(file)
        if name not in by_name:
            raise ValueError(
                f"no input is named {given!r}; there is {_listed([*by_name.values()])}"
            )
    with path.open("rb") as stream:
        start = stream.read(6)
    if not start.startswith((b"\x93NUMPY", b"PK")) and path.suffix.lower() not in (".npy", ".npz"):
        return [(name, path)]
    arrays = _read_arrays(path)
    if name is not None and (name in arrays or len(arrays) == 1):
        return [(name, arrays[name] if name in arrays else arrays.popitem()[1])]
    if name is None and arrays.keys() <= by_name.keys():
        return list(arrays.items())
    if name is None and (len(arrays) == 1 or all(key.startswith("arr_") for key in arrays)):
        return [(None, array) for array in arrays.values()]
    raise ValueError(
        f"{path} holds {list(arrays)}, but the model takes {_listed([*by_name.values()])}"
    )


def _read_arrays(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as stream:
            loaded = np.load(stream, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {"arr_0": loaded}
            arrays = {key.removesuffix(":0"): loaded[key] for key in loaded}
    except Exception as error:  # Damage shows as anything from zlib.error to a TokenError.
        raise ValueError(f"cannot read arrays from {path}: {error}") from None
    if others := [key for key, item in arrays.items() if not isinstance(item, np.ndarray)]:
        raise ValueError(f"cannot read arrays from {path}: {others[0]!r} in it is not a .npy file")
    return arrays


def _value_range(info: TensorInfo, options: argparse.Namespace) -> tuple[float, float]:
    low, high = options.image_range or usual_range(info.dtype or "float32")
    return low, high


def _read_image(path: Path, info: TensorInfo, options: argparse.Namespace) -> Array:
    shape = (None, None, None, 3) if info.shape is None else info.shape
    if (axes := picture_axes(shape)) is None or info.dtype not in (*REAL, None):
        raise ValueError(
            f"{path} is not .npy or .npz, and the input {info.name!r} ({info}) does not take an "
            "image"
        )
    pixels = read_pixels(path, axes.channels, axes[:2], options.image_size)
    low, high = _value_range(info, options)
    print(
        f"{printable(path)}: {pixels.shape[1]} wide, {pixels.shape[0]} high, "
        f"values from {low:g} to {high:g} (see --image-range)",
        file=sys.stderr,
    )
    if {len(options.image_mean), len(options.image_std)} - {1, axes.channels}:
        raise ValueError(f"--image-mean and --image-std take 1 number or {axes.channels}")
    values = (pixels * ((high - low) / 255) + low - options.image_mean) / options.image_std
    values = values.transpose(2, 0, 1) if axes.first else values
    values = values[None] if len(shape) == 4 else values
    return frozen_copy(np.rint(values) if info.dtype in INTEGERS else values, info.dtype)


def _random_input(
    info: TensorInfo, random: np.random.Generator, options: argparse.Namespace
) -> Array:
    lengths = info.shape or ()
    free = [1, *[FREE_LENGTH] * len(lengths)]
    if len(lengths) == 4:
        height, width = options.image_size or (FREE_LENGTH, FREE_LENGTH)
        axes = picture_axes(lengths)
        free = [1, 3, height, width] if axes and axes.first else [1, height, width, 3]
    shape = [free[axis] if length is None else length for axis, length in enumerate(lengths)]
    low, high = sorted(_value_range(info, options))
    if info.dtype in INTEGERS and len(shape) != 4 and not options.image_range:
        high = 1  # These may be indices, into a table of unknown size.
    if info.dtype in INTEGERS:
        return random.integers(int(low), int(high), shape, np.dtype(info.dtype), endpoint=True)
    values = np.asarray(random.uniform(low, high, shape))
    if info.dtype == "string":
        words = [f"word{int(value * 100)}".encode() for value in values.flat]
        return np.array(words, object).reshape(shape)
    if info.dtype == "bool":
        return np.asarray(values > (low + high) / 2)
    return values.astype(info.dtype or "float32")
