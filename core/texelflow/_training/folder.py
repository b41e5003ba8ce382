"""Replaces the model in a folder so that, at every moment, the folder holds one whole model.

A shard is named after its contents, so it never replaces one that the earlier model needs. Renaming
the new JSON into place is the one step that switches between the two.
"""

import contextlib
import hashlib
import io
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from texelflow._base.forks import ProcessLock, at_fork
from texelflow._base.writing import replace_file
from texelflow._formats.files import SAVED_SHARD

if sys.platform == "win32":
    from texelflow._base.sharing import folder_mutex
else:
    import fcntl

_UNFINISHED = ".texelflow-unfinished"
_ESCAPE = re.compile(r"\\u(00[0-9a-f]{2})")
# Characters that are searched at once, and more than the name of a shard takes when escaped.
_PIECE, _OVERLAP = 2**20, 512

_saving = ProcessLock()
_open_folders: set[int] = set()


def shard_name(data: bytes) -> str:
    return f"texelflow-{hashlib.sha256(data).hexdigest()[:32]}.bin"


def replace_model(path: Path, document: bytes, shards: Mapping[str, bytes]) -> None:
    """Write the JSON to `path`, and the shards beside it.

    A link at `path` is replaced, not followed: the model that it leads to has its shards elsewhere.
    """
    folder = path.parent
    folder.mkdir(parents=True, exist_ok=True)
    with _saving.here(), _locked(folder):
        _refuse_other_json(path)
        try:
            _tidy(folder)  # What a killed save left may hold the space that this one needs.
            for name, data in (*shards.items(), (path.name, document)):
                _put(folder / name, data, like=path)
        finally:
            _tidy(folder)


def _put(file: Path, data: bytes, like: Path) -> None:
    if sys.platform == "win32" and file.is_file() and file.read_bytes() == data:
        return  # A load may have it open, and then it cannot be replaced.
    try:
        replace_file(file, data, via=_UNFINISHED, like=like)
    except PermissionError as error:
        if sys.platform != "win32" or error.filename2 is None:
            raise
        cause = "Another program has this file open, or it is read-only; the earlier model is kept"
        raise PermissionError(error.errno, cause, str(file)) from None


def _refuse_other_json(path: Path) -> None:
    try:
        earlier = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return
    topology = earlier.get("modelTopology") if isinstance(earlier, dict) else None
    if not isinstance(topology, dict) or "node" in topology:
        raise FileExistsError(f"{path} exists and is not a layers model; save somewhere else")


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keeps other saves out, since each would take the other's new shards for leftovers."""
    with contextlib.ExitStack() as stack:
        if sys.platform == "win32":
            stack.enter_context(folder_mutex(folder))
        else:
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            stack.callback(_open_folders.discard, descriptor)
            _open_folders.add(descriptor)
            with contextlib.suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                # Closing would not do it while a child, forked just now, has the descriptor too.
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
        yield


def _leave_folders_to_parent() -> None:
    """Else the child would hold their locks, should the parent be killed within its save."""
    while _open_folders:
        os.close(_open_folders.pop())


at_fork(after_in_child=_leave_folders_to_parent)


def _tidy(folder: Path) -> None:
    """Remove the shards of ours that nothing here names, not even a backup of an old model."""
    with contextlib.suppress(OSError):  # In doubt, leave them.
        (folder / _UNFINISHED).unlink(missing_ok=True)
        paths = sorted(folder.iterdir(), key=lambda path: path.name != "model.json")
        unused = {path.name for path in paths if SAVED_SHARD.fullmatch(path.name)}
        for path in paths:
            if unused and not SAVED_SHARD.fullmatch(path.name) and path.is_file():
                unused -= {path.resolve().name, *_shards_named_in(path)}
        for name in unused:
            with contextlib.suppress(PermissionError):  # On Windows, a load has it open.
                (folder / name).unlink()


def _shards_named_in(path: Path) -> Iterator[str]:
    """A model loads under any name, and in any encoding and spelling that JSON has."""
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
        file.seek(0)
        with io.TextIOWrapper(file, encoding, errors="replace") as text:
            piece = text.read(_OVERLAP)
            if piece.lstrip()[:1] not in ("{", "") and ".json" not in path.name.lower():
                return
            while piece:
                plain = _ESCAPE.sub(lambda code: chr(int(code[1], 16)), piece.lower())
                yield from SAVED_SHARD.findall(plain)
                more = text.read(_PIECE)
                piece = more and piece[-_OVERLAP:] + more
