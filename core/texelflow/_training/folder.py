"""Replaces the model in a folder so that, at every moment, the folder holds one whole model.

A shard is named after its contents, so it never replaces one that the earlier model needs. Renaming
the new JSON into place is the one step that switches between the two.
"""

import contextlib
import hashlib
import json
import os
import re
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_SHARD = re.compile(r"texelflow-[0-9a-f]{32}\.bin")
_UNFINISHED = ".texelflow-unfinished"

_saving = threading.Lock()


def shard_name(data: bytes) -> str:
    return f"texelflow-{hashlib.sha256(data).hexdigest()[:32]}.bin"


def replace_model(path: Path, document: bytes, shards: Mapping[str, bytes]) -> None:
    """Write the JSON to `path`, and the shards beside it."""
    folder = path.parent
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder) as descriptor:
        _refuse_other_json(path)
        try:
            _tidy(folder)  # What a killed save left may hold the space that this one needs.
            for name, data in shards.items():
                _write(folder / name, data)
            _sync(descriptor)
            _write(path, document)
            _sync(descriptor)
        finally:
            _tidy(folder)


def _refuse_other_json(path: Path) -> None:
    try:
        earlier = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return
    topology = earlier.get("modelTopology") if isinstance(earlier, dict) else None
    if not isinstance(topology, dict) or "node" in topology:
        raise FileExistsError(f"{path} exists and is not a layers model; save somewhere else")


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[int | None]:
    """Keeps other saves out, since each would take the other's new shards for leftovers."""
    with _saving, contextlib.ExitStack() as stack:
        descriptor = None
        if sys.platform != "win32":
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            with contextlib.suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor


def _write(path: Path, data: bytes) -> None:
    unfinished = path.with_name(_UNFINISHED)
    with unfinished.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    os.replace(unfinished, path)


def _sync(folder: int | None) -> None:
    if folder is not None:
        with contextlib.suppress(OSError):  # Some file systems cannot sync a folder.
            os.fsync(folder)


def _tidy(folder: Path) -> None:
    """Remove the shards of ours that no JSON file here names, not even a backup of an old one."""
    with contextlib.suppress(OSError):  # In doubt, leave them.
        (folder / _UNFINISHED).unlink(missing_ok=True)
        unused = {path.name for path in folder.iterdir() if _SHARD.fullmatch(path.name)}
        for path in sorted(folder.glob("*.json*"), key=lambda path: path.name != "model.json"):
            if unused and path.is_file():
                with path.open("rb") as file:
                    for line in file:
                        unused.difference_update(_SHARD.findall(line.decode("latin-1")))
        for name in unused:
            (folder / name).unlink()
