"""`texelflow compare`."""

import argparse
import inspect
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from texelflow._cli.inputs import add_input_arguments, load_inputs
from texelflow._compare.run import compare
from texelflow._models.load import load_model
from texelflow._models.signature import TensorInfo
from texelflow._tree import flatten


def configure(parser: argparse.ArgumentParser) -> None:
    """Run a model or a function on several backends, and find the first kernel that differs.

    examples:
      texelflow compare model.json
      texelflow compare model.json -b cpu -b webgl --input photo.jpg --html report.html
      texelflow compare script.py:function --input x.npy --input y.npy
    """
    parser.add_argument("model", help="a TensorFlow.js model, or FILE.py:FUNCTION")
    parser.add_argument(
        "--backend",
        "-b",
        action="append",
        metavar="NAME",
        help="the first is the reference, or cpu if one is named (default: every one that starts)",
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
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a page with plots")
    parser.add_argument(
        "--save-to",
        type=Path,
        default=Path("texelflow-failures"),
        metavar="FOLDER",
        help="where a faulty kernel is saved as a case (default: %(default)s)",
    )
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    script, _, name = options.model.rpartition(":")
    if script.endswith(".py"):
        function = _function(Path(script), name)
        arguments: list[Any] = _arguments(function, options)
    else:
        model = load_model(options.model)
        function, arguments = _with_named_outputs(model), load_inputs(options, model.inputs)
    named = options.backend
    report = compare(
        function,
        *arguments,
        backends=["cpu", *named] if named and len(named) == 1 else named,
        tolerance=options.tolerance,
        output_tolerance=options.output_tolerance,
        save_to=options.save_to,
    )
    print(report.to_json() if options.json else report)
    if options.html:
        options.html.write_text(report.to_html(), "utf-8")
    return 0 if report.ok else 1


def _with_named_outputs(model: Any) -> Callable[..., Any]:
    def run(*inputs: Any) -> dict[str, Any]:
        outputs = flatten(model(inputs[0] if len(inputs) == 1 else list(inputs)))[0]
        return {info.name: y for info, y in zip(model.outputs, outputs, strict=True)}

    return run


def _function(script: Path, name: str) -> Callable[..., Any]:
    sys.path.insert(0, str(script.resolve().parent))  # As `python script` would.
    function = runpy.run_path(str(script)).get(name)
    if not callable(function):
        raise ValueError(f"{script} defines no function named {name!r}")
    return function  # type: ignore[no-any-return]


def _arguments(function: Callable[..., Any], options: argparse.Namespace) -> list[Any]:
    """An array for each parameter that has no default."""
    parameters = inspect.signature(function).parameters.values()
    required = [p.name for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    if required and not options.input:
        raise ValueError(f"the function takes {required}; give each with --input")
    return list(load_inputs(options, [TensorInfo(name, None, None) for name in required]))
