"""Finds the subcommands, and turns their errors into messages and exit statuses."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.metadata import entry_points

from texelflow import __version__
from texelflow._text import printable

_USER_ERRORS = (ValueError, TypeError, IndexError, OSError, MemoryError, RuntimeError, ImportError)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="texelflow",
        description="Run, check and compare tensor backends.",
        epilog="Exit status: 0 for success, 1 if a check failed, 2 for bad use.",
    )
    parser.add_argument("--version", action="version", version=f"texelflow {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    # A subcommand is a function that adds its arguments and sets `run`. Its docstring is its help.
    for entry in sorted(entry_points(group="texelflow.commands"), key=lambda entry: entry.name):
        configure = entry.load()
        summary, _, details = (configure.__doc__ or "").partition("\n")
        configure(
            commands.add_parser(
                entry.name,
                help=summary,
                description=summary,
                epilog=details.replace("\n    ", "\n").strip(),
                formatter_class=argparse.RawDescriptionHelpFormatter,
            )
        )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        status = int(options.run(options))
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except _USER_ERRORS as error:
        # Messages may quote model files, whose control characters must not reach the terminal.
        text = "\n".join(map(printable, str(error).split("\n")))
        print(f"texelflow: {text}", file=sys.stderr)
        return 2
    return status
