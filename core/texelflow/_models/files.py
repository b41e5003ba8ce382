"""Finds and reads a model's JSON, and the shards that it names."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any


class ModelError(ValueError):
    """A model file is damaged, or uses something unsupported."""


@dataclass(frozen=True)
class ModelFiles:
    document: dict[str, Any]
    folder: Path

    def size(self, shard: str) -> int:
        return self._path(shard).stat().st_size

    def read(self, shard: str) -> bytes:
        return self._path(shard).read_bytes()

    def _path(self, shard: str) -> Path:
        if Path(shard).is_absolute() or ".." in Path(shard).parts:
            raise ModelError(f"the shard {shard!r} lies outside the model's folder")
        if not (path := self.folder / shard).is_file():
            raise ModelError(f"the shard {shard!r} is missing from {self.folder}")
        return path


def open_model_files(path: Path) -> ModelFiles:
    path = path / "model.json" if path.is_dir() else path
    try:
        document = json.loads(path.read_bytes())
    except ValueError as error:
        raise ModelError(f"{path} is not JSON: {error}") from None
    if not isinstance(document, dict) or not isinstance(document.get("modelTopology"), dict):
        raise ModelError(f"{path} is not a TensorFlow.js model: it has no modelTopology")
    return ModelFiles(document, path.parent)
