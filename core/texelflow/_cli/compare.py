"""`texelflow compare`."""

import argparse
import contextlib
import inspect
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from texelflow._base.tree import flatten
from texelflow._base.writing import write_file
from texelflow._cli.gpu_model import gpu_model_and_inputs
from texelflow._graphs.model import BaseGraphModel
from texelflow._graphs.tensor_info import TensorInfo
from texelflow._options.inputs import add_input_arguments, load_inputs
from texelflow._options.values import new_file
from texelflow._tools.compare.report import Comparison
from texelflow._tools.compare.run import compare


def configure(parser: argparse.ArgumentParser) -> None:
    """Run a model or a function on several backends, and find the first kernel that differs.

    The exit status is 0 if every backend agrees with the reference, and 1 if one does not.

    examples:
      texelflow compare model.json
      texelflow compare model.json -b cpu -b webgl --input photo.jpg --html report.html
      texelflow compare script.py:function --input x.npy --input y.npy
    """
    parser.add_argument(
        "model", metavar="MODEL", help="a model's file or folder, or FILE.py:FUNCTION"
    )
    parser.add_argument(
        "-b",
        "--backend",
        action="append",
        metavar="NAME",
        help="repeat it: the first is the reference, or cpu if there is only one (default: all)",
    )
    add_input_arguments(parser)
    parser.add_argument(
        "--tolerance",
        type=float,
        default=1e-4,
        help="for a kernel by itself (default: %(default)s)",
    )
    parser.add_argument(
        "--output-tolerance",
        type=float,
        default=1e-3,
        help="for the outputs (default: %(default)s)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument(
        "--html", type=new_file, metavar="FILE", help="also write a page with plots"
    )
    parser.add_argument(
        "--save-to",
        type=Path,
        default=Path("texelflow-failures"),
        metavar="FOLDER",
        help="where a faulty kernel is saved as a case (default: %(default)s)",
    )
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    with contextlib.redirect_stdout(sys.stderr):  # What a script prints is no part of the report.
        report = _compare(options)
    if options.html:  # First, since the reader of a pipe may leave early.
        write_file(options.html, report.to_html().encode())
    print(report.to_json() if options.json else report)
    return 0 if report.ok else 1


def _compare(options: argparse.Namespace) -> Comparison:
    script, _, name = options.model.rpartition(":")
    if options.model.lower().endswith(".py"):
        raise ValueError(f"name the function to compare, as in {options.model}:FUNCTION")
    function, arguments = (
        _from_script(Path(script), name, options)
        if script.lower().endswith(".py")
        else _from_model(options)
    )
    named = options.backend
    return compare(
        function,
        *arguments,
        backends=["cpu", *named] if named and len(named) == 1 else named,
        tolerance=options.tolerance,
        output_tolerance=options.output_tolerance,
        save_to=options.save_to,
    )


def _from_model(options: argparse.Namespace) -> tuple[Callable[..., Any], list[Any]]:
    model, inputs = gpu_model_and_inputs(options)

    def with_named_outputs(inputs: Any) -> dict[str, Any]:
        result = model(inputs)
        if isinstance(model, BaseGraphModel):  # An output may be a sequence.
            return result if isinstance(result, dict) else {model.outputs[0].name: result}
        outputs = flatten(result)[0]
        return {info.name: y for info, y in zip(model.outputs, outputs, strict=True)}

    return with_named_outputs, [inputs]


def _from_script(
    script: Path, name: str, options: argparse.Namespace
) -> tuple[Callable[..., Any], list[Any]]:
    """The function, and an array for each of its parameters that has no default."""
    sys.path.insert(0, str(script.resolve().parent))  # As `python script` would.
    with _blaming(script):
        function = runpy.run_path(str(script)).get(name)
    if not callable(function):
        raise ValueError(f"{script} defines no function named {name!r}")
    parameters = inspect.signature(function).parameters.values()
    required = [p.name for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    if required and not options.input:
        raise ValueError(f"the function takes {required}; give each with --input")
    expected = [TensorInfo(parameter, None, None) for parameter in required]
    return _blaming(script)(function), load_inputs(options, expected)


@contextlib.contextmanager
def _blaming(script: Path) -> Iterator[None]:
    """Whatever the user's code raises is bad input, and so is an exit that would skip the check."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(script)]
        where = f"{script}, line {lines[-1]}" if lines else script
        raise ValueError(f"{where}: {type(error).__name__}: {error}") from None
