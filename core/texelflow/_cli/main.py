"""Finds the subcommands, and turns their errors into messages and exit statuses."""

import argparse
import errno
import inspect
import io
import os
import stat
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import entry_points

from texelflow import __version__
from texelflow._base.text import printable

_USER_ERRORS = (ValueError, TypeError, IndexError, OSError, MemoryError, RuntimeError, ImportError)
# What a shell reports for a command that SIGINT or SIGPIPE ended.
_INTERRUPTED, _READER_LEFT = 130, 141
_EPILOG = """examples:
  texelflow backends
  texelflow run model.json --input photo.jpg
  texelflow compare --help

The exit status is 0 for success, 1 if a check failed, and 2 for bad use or bad input."""


def _parser() -> argparse.ArgumentParser:
    # No abbreviations, since a flag in a later release could make one ambiguous.
    parser = argparse.ArgumentParser(
        prog="texelflow",
        description="Run ONNX, Keras and TF.js models, and check, compare and time backends.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"texelflow {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    # A subcommand is a function that adds its arguments and sets `run`. Its docstring is its help.
    for entry in sorted(entry_points(group="texelflow.commands"), key=lambda entry: entry.name):
        configure = entry.load()
        summary, _, details = (inspect.getdoc(configure) or "").partition("\n")
        configure(
            commands.add_parser(
                entry.name,
                help=summary,
                description=summary,
                epilog=details.strip(),
                formatter_class=argparse.RawDescriptionHelpFormatter,
                allow_abbrev=False,
            )
        )
    return parser


def _complain(problem: object) -> None:
    # Messages may quote model files, whose control characters must not reach the terminal.
    # Further lines are indented, so that none passes for a message of its own.
    text = "\n  ".join(map(printable, str(problem).split("\n")))
    print(f"texelflow: {text}", file=sys.stderr)


def _run(arguments: Sequence[str] | None) -> int:
    try:
        options = _parser().parse_args(arguments)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _complain(f"warning: {message}")
            return int(options.run(options))
    except SystemExit as ended:
        # rich turns a closed pipe into status 1, which here would say that a check failed.
        if isinstance(ended.__context__, BrokenPipeError):
            return _READER_LEFT
        raise
    finally:
        sys.stdout.flush()


def _reader_left(error: Exception) -> bool:
    """As `head` does once it has seen enough. Windows calls such a pipe an invalid argument."""
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return error.filename is None and stat.S_ISFIFO(os.fstat(1).st_mode)
    return isinstance(error, BrokenPipeError)


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Names may not fit the locale's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except _USER_ERRORS as error:
        if _reader_left(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _READER_LEFT
        _complain(str(error) or type(error).__name__)
        return 2
