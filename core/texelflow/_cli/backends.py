"""`texelflow backends`."""

import argparse
import contextlib
import json
import os
from typing import Any

from texelflow._base.text import table
from texelflow._runtime.backend import BackendError, Tunable
from texelflow._runtime.context import get_backend
from texelflow._runtime.registry import list_backends, load_quietly
from texelflow._runtime.tuning import settings_of


def configure(parser: argparse.ArgumentParser) -> None:
    """Show each backend's device, driver, limits and self-test, or why it cannot start.

    examples:
      texelflow backends --json
      texelflow backends -b browser
    """
    parser.add_argument(
        "-b",
        "--backend",
        action="append",
        default=[],
        metavar="NAME",
        help="also start this one, which starts only when named",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.set_defaults(run=_run)


def _status(name: str) -> dict[str, Any]:
    try:
        backend = load_quietly(name)
    except BackendError as error:
        return {"starts": False, "details": {"reason": str(error.__cause__ or error)}}
    details = dict(backend.describe())
    if isinstance(backend, Tunable):
        details["self-test"] = f"failed: {fault}" if (fault := backend.self_test()) else "passed"
        if settings := settings_text(backend):
            details["settings"] = settings
    return {"starts": True, "details": details}


def _untried(name: str) -> dict[str, Any]:
    return {"starts": None, "details": {"note": f"it starts only when named; add -b {name}"}}


def settings_text(backend: Tunable[Any]) -> str:
    return " ".join(f"{setting}={value}" for setting, value in settings_of(backend).items())


def _run(options: argparse.Namespace) -> int:
    tried = {*list_backends(automatic=True), *options.backend, os.environ.get("TEXELFLOW_BACKEND")}
    found = {
        name: _status(name) if name in tried else _untried(name)
        for name in sorted({*list_backends(), *options.backend})
    }
    with contextlib.suppress(BackendError, ValueError):  # The table says why.
        found[get_backend()]["default"] = True
    if options.json:
        print(json.dumps(found, indent=2))
        return 0
    rows = []
    for name, status in found.items():
        details = "\n".join(f"{key}: {value}" for key, value in status["details"].items())
        first, *others = details.split("\n")
        rows.append(
            (
                name + " (default)" * ("default" in status),
                {True: "yes", False: "no", None: "untried"}[status["starts"]],
                first,
            )
        )
        rows += [("", "", line) for line in others]
    print(table(("backend", "starts", "details"), rows))
    return 0
