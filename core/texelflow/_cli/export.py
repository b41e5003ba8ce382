"""`texelflow export`."""

import argparse
import shlex
import sys

from texelflow._base.text import printable
from texelflow._cli.gpu_model import gpu_model_and_inputs
from texelflow._export.export import export
from texelflow._options.inputs import MODEL_HELP, add_input_arguments
from texelflow._runtime.context import backend


def configure(parser: argparse.ArgumentParser) -> None:
    """Write a model as a folder that runs in a browser, with no framework.

    The inputs fix its shapes, and are recorded in the folder for the page's own check.

    examples:
      texelflow export model.json site
      texelflow export model.zip site --input photo.jpg --image-range -1 1 --weights float16
    """
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("folder", metavar="FOLDER", help="where the page and its files go")
    add_input_arguments(parser)
    parser.add_argument(
        "--weights",
        choices=("float32", "float16"),
        default="float32",
        help="how they are stored; float16 halves the download (default: %(default)s)",
    )
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    with backend("cpu"):  # So that no GL starts.
        model, inputs = gpu_model_and_inputs(options)
        export(
            model,
            inputs,
            to=options.folder,
            weights=options.weights,
            image_range=options.image_range,
        )
    if inputs and not options.input:
        print(f"No --input, so the inputs are random, from --seed {options.seed}.", file=sys.stderr)
    serve = f"python -m http.server --bind 127.0.0.1 --directory {shlex.quote(options.folder)}"
    print(printable(f"Wrote {options.folder}. To see its page: {serve}"))
    return 0
