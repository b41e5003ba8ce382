"""`texelflow report`."""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

from texelflow._base.text import printable
from texelflow._base.writing import write_file
from texelflow._options.values import new_file
from texelflow._runtime.registry import list_backends

_PACKAGES = ("texelflow", "numpy", "moderngl", "glcontext")
_SETTINGS = ("TEXELFLOW_BACKEND", "TEXELFLOW_GPU", "GALLIUM_DRIVER", "LIBGL_ALWAYS_SOFTWARE")
# So that the file is small enough to attach even where every case fails.
_MOST_FAILURES, _MOST_TEXT = 200, 20_000
_INTERRUPTED = "Interrupted by Ctrl-C."


def configure(parser: argparse.ArgumentParser) -> None:
    """Write one JSON file for a bug report: the driver, conformance and benchmark results.

    It takes a few minutes, and sends nothing anywhere. Each part runs in a process of its own, so a
    driver's crash is reported too. Exit status 1 means that the file shows a failure.

    examples:
      texelflow report
      texelflow report -b webgl -k 'Conv2D*' --output conv.json
    """
    add = parser.add_argument
    add("-o", "--output", type=new_file, default="texelflow-report.json", metavar="FILE")
    for flags, metavar, help in (
        (("-b", "--backend"), "NAME", "default: all that start"),
        (("-k", "--kernel"), "NAME", "check only these kernels"),
        (("--bench",), "TEXT", "time only these workloads, as `bench -k` does"),
    ):
        add(*flags, action="append", default=[], metavar=metavar, help=help)
    parser.set_defaults(run=_run)


def _part(command: str, *arguments: str) -> dict[str, Any]:
    print(f"Running {command} ...", file=sys.stderr, flush=True)
    line = [sys.executable, "-P", "-X", "faulthandler", "-m", "texelflow", command, "--json"]
    messages: list[str] = []
    with (
        tempfile.TemporaryFile() as printed,
        subprocess.Popen(
            [*line, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=printed,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        ) as process,
    ):
        try:
            for message in process.stderr or ():
                messages.append(message)
                print(f"  {printable(message.rstrip())}", file=sys.stderr, flush=True)
        except KeyboardInterrupt:  # The way out of a driver's hang, which is worth a report.
            process.kill()
            messages.append(_INTERRUPTED)
        status = process.wait()
        printed.seek(0)
        text = printed.read().decode(errors="replace")
    try:
        output = json.loads(text)
    except ValueError:
        output = text[-_MOST_TEXT:]
    return {"status": status, "messages": "".join(messages)[-_MOST_TEXT:], "output": output}


def _conformance(*arguments: str) -> dict[str, Any]:
    """With the shrunk failures in it, and the cases that passed only as counts."""
    with tempfile.TemporaryDirectory() as folder:
        part = _part("conformance", f"--save-to={folder}", *arguments)
        files = sorted(Path(folder).rglob("*.jsonl"))[:_MOST_FAILURES]
        small = [file for file in files if file.stat().st_size <= _MOST_TEXT]
        part["case_files"] = {file.name: file.read_text("utf-8") for file in small}
    if isinstance(output := part["output"], dict):
        failures = [result for result in output["results"] if "replay" in result]
        output["results"] = failures[:_MOST_FAILURES]
    return part


def _run(options: argparse.Namespace) -> int:
    if unknown := set(options.backend) - set(list_backends()):
        raise ValueError(
            f"unknown backend {min(unknown)!r}; installed: {', '.join(list_backends())}"
        )
    backends = [f"--backend={name}" for name in options.backend]
    steps: dict[str, Callable[[], dict[str, Any]]] = {
        "backends": lambda: _part("backends", *backends),
        "conformance": lambda: _conformance(*backends, *(f"--kernel={k}" for k in options.kernel)),
        "bench": lambda: _part("bench", *backends, *(f"-k={text}" for text in options.bench)),
    }
    parts = {}
    for name, step in steps.items():
        parts[name] = step()
        if parts[name]["messages"].endswith(_INTERRUPTED):
            break
    report = {
        "system": platform.platform(),
        "python": platform.python_version(),
        "packages": {name: metadata.version(name) for name in _PACKAGES},
        "environment": {name: os.environ[name] for name in _SETTINGS if name in os.environ},
        **parts,
    }
    write_file(options.output, json.dumps(report, indent=1).encode() + b"\n")
    failed = [name for name, part in parts.items() if part["status"]]
    for name in failed:
        print(f"{name} ended with status {parts[name]['status']}.", file=sys.stderr)
    print(f"Wrote {options.output}", file=sys.stderr)
    return int(bool(failed))
