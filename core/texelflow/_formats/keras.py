"""Reads what Keras saves as `.keras`: a zip file or a folder, with JSON, HDF5 and assets."""

import io
import json
import posixpath
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from texelflow._base.extras import import_extra
from texelflow._base.spec import Array
from texelflow._formats.files import MAX_JSON_BYTES, _Archive, _folder_of, _Store
from texelflow._graphs.errors import ModelError

_CONFIG, _METADATA, _WEIGHTS = "config.json", "metadata.json", "model.weights.h5"
# Weights hardly compress, so what unpacks to far more than its file is no model.
_MAX_RATIO, _ALWAYS_ALLOWED = 100, 64 * 2**20


@dataclass(frozen=True)
class KerasFiles:
    location: Path
    _store: _Store
    _prefix: str
    #: The size of the zip file. None for a folder.
    _packed: int | None

    def topology(self) -> dict[str, Any]:
        """In the form of a layers model's `modelTopology`."""
        has_metadata = self._store.size(posixpath.join(self._prefix, _METADATA)) is not None
        version = self._json(_METADATA).get("keras_version") if has_metadata else None
        return {"keras_version": version or "3", "model_config": self._json(_CONFIG)}

    def asset(self, name: str) -> bytes:
        return self._read(f"assets/{name}")

    def weights(self) -> dict[str, Array]:
        """Each dataset under its path, such as layers/dense/vars/0."""
        h5py = import_extra("h5py", "keras", "a .keras file")
        data = self._read(_WEIGHTS)
        try:
            with h5py.File(io.BytesIO(data), "r") as file:
                datasets = _datasets(h5py, file)
                size = sum(dataset.nbytes for dataset in datasets.values())
                _require_in_proportion(
                    f"{_WEIGHTS} in {self.location}", size, self._packed or len(data)
                )
                return {name: _values(dataset) for name, dataset in datasets.items()}
        except ModelError:
            raise
        except (OSError, RuntimeError, LookupError, ValueError, TypeError, OverflowError) as error:
            raise ModelError(f"{_WEIGHTS} in {self.location} is damaged: {error}") from None

    def _read(self, name: str, limit: int | None = None) -> bytes:
        path = posixpath.join(self._prefix, name)
        if (size := self._store.size(path)) is None:
            raise ModelError(f"{name} is missing from {self.location}")
        if limit is not None and size > limit:
            raise ModelError(f"{name} in {self.location} is larger than {limit >> 20} MiB")
        _require_in_proportion(f"{name} in {self.location}", size, self._packed or size)
        return self._store.read(path, size)

    def _json(self, name: str) -> dict[str, Any]:
        data = self._read(name, MAX_JSON_BYTES)
        try:
            document = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise ModelError(f"{name} in {self.location} is not JSON ({error})") from None
        if not isinstance(document, dict):
            raise ModelError(f"{name} in {self.location} does not hold a JSON object")
        return document


def _require_in_proportion(what: str, size: int, stored: int) -> None:
    if size > max(_ALWAYS_ALLOWED, _MAX_RATIO * stored):
        raise ModelError(
            f"{what} would unpack to {size >> 20:,} MiB, over {_MAX_RATIO} times its file's size"
        )


def _datasets(h5py: Any, file: Any) -> dict[str, Any]:
    """Refuses whatever would make HDF5 open another file or load a plugin."""
    links: list[tuple[bytes, int]] = []
    file.id.links.visit(lambda name, info: links.append((name, info.type)), info=True)
    safe_filters = {h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32}
    found = {}
    for path, kind in links:
        name = path.decode(errors="replace")
        if kind != h5py.h5l.TYPE_HARD:
            raise ModelError(f"{name!r} in {_WEIGHTS} is a link, which is never followed")
        if isinstance(item := file[path], h5py.Dataset):
            layout = item.id.get_create_plist()
            if layout.get_layout() == h5py.h5d.VIRTUAL or layout.get_external_count():
                raise ModelError(f"{name!r} in {_WEIGHTS} lies in other files, which are not read")
            if {layout.get_filter(i)[0] for i in range(layout.get_nfilters())} - safe_filters:
                raise ModelError(f"{name!r} in {_WEIGHTS} is compressed with other than gzip")
            if item.shape is None or (item.size and not item.id.get_storage_size()):
                raise ModelError(f"{name!r} in {_WEIGHTS} has no values")
            found[name.replace("\\", "/")] = item  # Keras 2 on Windows wrote layers\dense.
    return found


def _values(dataset: Any) -> Array:
    if dataset.dtype == np.dtype("V2") and dataset.attrs.get("dtype") == "bfloat16":
        bits = np.asarray(dataset[...]).view("<u2")
        return np.asarray(bits.astype(np.uint32) << 16).view(np.float32)
    if dataset.dtype.kind not in "fiub":
        raise ModelError(f"{dataset.name!r} in {_WEIGHTS} does not hold numbers")
    return np.asarray(dataset[...])


def keras_files(path: Path) -> KerasFiles | None:
    """From the zip file, the folder or its config.json. None if `path` is something else."""
    named = path.suffix.lower() == ".keras"
    if path.is_file() and (named or zipfile.is_zipfile(path)):
        archive = _Archive(path)
        names = archive.json_names()
        folders = [posixpath.dirname(n) for n in names if posixpath.basename(n) == _CONFIG]
        found = [x for x in folders if named or _is_saved(archive, x)]
        if named and not found and not any(name.endswith("model.json") for name in names):
            raise ModelError(f"{_CONFIG} is missing from {path}")
        return KerasFiles(path, archive, found[0], path.stat().st_size) if len(found) == 1 else None
    config = path / _CONFIG if path.is_dir() else path
    if config.name == _CONFIG and config.is_file():
        folder = _folder_of(config)
        if (config.parent / _WEIGHTS).exists() and (
            config is path or not (path / "model.json").exists()
        ):
            return KerasFiles(config.parent, folder, "", None)
    return None


def _is_saved(store: _Store, folder: str) -> bool:
    sizes = (store.size(posixpath.join(folder, name)) for name in (_WEIGHTS, "model.json"))
    return [size is not None for size in sizes] == [True, False]
