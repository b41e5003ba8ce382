"""Finds and reads a model's JSON, and the shards that it names, in a folder or in a zip file."""

import contextlib
import json
import os
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from texelflow._base.sharing import when_free
from texelflow._graphs.errors import ModelError

MAX_JSON_BYTES = 512 * 2**20
#: The shards that `Model.save` writes, which a later save deletes once no model names them.
SAVED_SHARD = re.compile(r"texelflow-[0-9a-f]{32}\.bin")
_MAX_HELD = 16  # A save writes two.


@contextlib.contextmanager
def reading(part: str) -> Iterator[None]:
    """Turn whatever goes wrong on JSON of an unexpected form into a ModelError about `part`."""
    try:
        yield
    except ModelError:
        raise
    except KeyError as error:
        raise ModelError(f"{part} lacks the field {error}") from None
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError) as error:
        raise ModelError(f"{part} is malformed: {error}") from None


class _Store(Protocol):
    """Files by their relative POSIX paths."""

    def json_names(self) -> list[str]: ...

    def size(self, name: str) -> int | None:
        """None if there is no such file."""

    def read(self, name: str, limit: int) -> bytes: ...

    def holding(self, name: str) -> contextlib.AbstractContextManager[object]:
        """Within, the file reads as it does now, even if a save replaces or deletes it."""


@dataclass(frozen=True)
class _Folder:
    path: Path
    #: Where links may lead: here, and beside the JSON's own target, as in a download cache.
    roots: tuple[Path, ...]
    _held: dict[str, BinaryIO] = field(default_factory=dict)

    def json_names(self) -> list[str]:
        return sorted(file.name for file in self.path.iterdir() if file.suffix.lower() == ".json")

    def size(self, name: str) -> int | None:
        if name in self._held:
            return os.fstat(self._held[name].fileno()).st_size
        file = self._find(name)
        return None if file is None else file.stat().st_size

    def read(self, name: str, limit: int) -> bytes:
        if name in self._held:
            self._held[name].seek(0)
            return self._held[name].read(limit)
        with (self.path / name).open("rb") as file:
            return file.read(limit)

    @contextlib.contextmanager
    def holding(self, name: str) -> Iterator[BinaryIO | None]:
        """Gives the open file, if there is one."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(FileNotFoundError):
                if file := self._find(name):
                    self._held[name] = stack.enter_context(when_free(lambda: file.open("rb")))
                    stack.callback(self._held.pop, name)
            yield self._held.get(name)

    def _find(self, name: str) -> Path | None:
        file = Path(os.path.realpath(self.path / name))
        if not any(map(file.is_relative_to, self.roots)):
            raise ModelError(f"{name!r} is a link that leads outside the model's folder")
        return file if os.path.isfile(file) else None


class _Archive:
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._opened() as archive:
            self._members = {
                _normalized(member.filename): member
                for member in archive.infolist()
                if not member.is_dir() and not member.filename.startswith("__MACOSX/")
            }

    def json_names(self) -> list[str]:
        return sorted(name for name in self._members if name.lower().endswith(".json"))

    def size(self, name: str) -> int | None:
        return self._members[name].file_size if name in self._members else None

    def read(self, name: str, limit: int) -> bytes:
        with self._opened() as archive, archive.open(self._members[name]) as file:
            return file.read(limit)

    def holding(self, name: str) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def _opened(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self._path) as archive:
                yield archive
        # RuntimeError covers passwords and unknown kinds of compression.
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise ModelError(f"cannot read the zip file {self._path}: {error}") from None


def _normalized(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))


def _inside(given: str, what: str) -> str:
    name = _normalized(given)
    if re.match(r"/|\.\.(/|$)|[A-Za-z]:|\w+:/", name) or "\0" in name:
        raise ModelError(f"{what} {given!r} lies outside the model's folder")
    return name


@dataclass(frozen=True)
class ModelFiles:
    """A model's parsed JSON, and access to the files beside it."""

    document: dict[str, Any]
    #: The folder or zip file, for messages.
    location: Path
    _store: _Store
    _prefix: str

    def identify(self, shard: str) -> str:
        """The one spelling of a shard's path."""
        return posixpath.join(self._prefix, _inside(shard, "the shard"))

    def size(self, shard: str) -> int:
        size = self._store.size(self.identify(shard))
        if size is None:
            raise ModelError(f"the shard {shard!r} is missing from {self.location}")
        return size

    def read(self, shard: str, limit: int | None = None) -> bytes:
        """The shard's bytes, or the first `limit` of them."""
        size = self.size(shard)
        wanted = size if limit is None else min(size, limit)
        data = self._store.read(self.identify(shard), wanted)
        if len(data) < wanted:
            raise ModelError(f"the shard {shard!r} is truncated")
        return data


def _folder_of(file: Path) -> _Folder:
    return _Folder(file.parent, (file.parent.resolve(), file.resolve().parent))


def file_beside(model: Path, name: str, what: str) -> Path:
    """The file that a model's own file names by a relative path."""
    if (found := _folder_of(model)._find(_inside(name, what))) is None:
        raise ModelError(f"{what} {name!r} is missing from {model.parent}")
    return found


def _read_document(store: _Store, name: str, shown: object) -> dict[str, Any]:
    size = store.size(name)
    if size is None or size > MAX_JSON_BYTES:
        raise ModelError(f"{shown} is not a JSON file of at most {MAX_JSON_BYTES >> 20} MiB")
    data = store.read(name, size)
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ModelError(
            f"{shown} is not JSON ({error}); pass a TensorFlow.js model's .json file, "
            "its folder, or a zip of it"
        ) from None
    if not isinstance(document, dict) or not isinstance(document.get("modelTopology"), dict):
        raise ModelError(f"{shown} is not a TensorFlow.js model: it has no modelTopology")
    return document


def _choose_json(store: _Store, location: Path) -> str:
    """model.json, or else the only JSON file that holds a model."""
    names = store.json_names()
    if "model.json" in names:
        return "model.json"
    if len(names) > 1:
        names = [name for name in names if _holds_model(store, name)]
    if not names:
        raise ModelError(f"{location} holds no TensorFlow.js model: no JSON with a modelTopology")
    if len(names) > 1:
        listed = ", ".join(map(repr, names[:8])) + (", ..." if len(names) > 8 else "")
        raise ModelError(f"{location} holds several models ({listed}); pass one's .json file")
    return names[0]


def _holds_model(store: _Store, name: str) -> bool:
    with contextlib.suppress(ModelError), store.holding(name):
        return bool(_read_document(store, name, name))
    return False


@contextlib.contextmanager
def _one_version(path: Path) -> Iterator[ModelFiles]:
    """A JSON file and its shards, opened at once, so that no save can take them away midway.

    This takes no lock, and so needs no write access to the folder.
    """
    folder = _folder_of(path)
    while True:
        with contextlib.ExitStack() as shards:
            with folder.holding(path.name) as file:
                document = _read_document(folder, path.name, path)
                assert file is not None
                file.seek(0)
                names = set(SAVED_SHARD.findall(file.read().decode("latin-1")))
                held = [shards.enter_context(folder.holding(n)) for n in list(names)[:_MAX_HELD]]
                if not all(held) and not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    continue  # A save came between the JSON and its shards.
            yield ModelFiles(document, path.parent, folder, "")
            return


@contextlib.contextmanager
def open_model_files(path: Path) -> Iterator[ModelFiles]:
    """From the JSON file under any name, its folder, or a zip file of either."""
    if not path.exists():
        raise FileNotFoundError(f"there is no model at {path}; pass a local file or folder")
    if path.is_dir():
        path /= _choose_json(_Folder(path, (Path(path.resolve().anchor),)), path)
    elif path.is_file() and (path.suffix.lower() == ".zip" or zipfile.is_zipfile(path)):
        archive = _Archive(path)
        name = _choose_json(archive, path)
        document = _read_document(archive, name, f"{name!r} in {path}")
        yield ModelFiles(document, path, archive, posixpath.dirname(name))
        return
    with _one_version(path) as files:
        yield files
