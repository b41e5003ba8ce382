"""`texelflow backends`."""

import argparse
import json
from typing import Any

from texelflow._base.text import table
from texelflow._runtime.backend import BackendError, list_backends, load_backend


def configure(parser: argparse.ArgumentParser) -> None:
    """Show each backend's device, driver and limits, or why it cannot start.

    example:
      texelflow backends --json
    """
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.set_defaults(run=_run)


def _status(name: str) -> dict[str, Any]:
    try:
        return {"starts": True, "details": dict(load_backend(name).describe())}
    except BackendError as error:
        return {"starts": False, "details": {"reason": str(error.__cause__ or error)}}


def _run(options: argparse.Namespace) -> int:
    found = {name: _status(name) for name in list_backends()}
    if options.json:
        print(json.dumps(found, indent=2))
        return 0
    rows = []
    for name, status in found.items():
        details = "\n".join(f"{key}: {value}" for key, value in status["details"].items())
        first, *others = details.split("\n")
        rows.append((name, "yes" if status["starts"] else "no", first))
        rows += [("", "", line) for line in others]
    print(table(("backend", "starts", "details"), rows))
    return 0
