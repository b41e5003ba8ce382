"""Tells a model's format by its file, and names those that texelflow does not read."""

import re
import zipfile
from pathlib import Path

from texelflow._graphs.errors import ModelError

_TORCH = "a PyTorch checkpoint", "export the model with torch.onnx.export"
_LITE = "a TensorFlow Lite model", "convert it with `python -m tf2onnx.convert --tflite`"
_SAVED = "a TensorFlow SavedModel", "convert it with `python -m tf2onnx.convert --saved-model`"
_FROZEN = "a TensorFlow graph", "convert it with `python -m tf2onnx.convert --graphdef`"
_HDF5 = "a Keras HDF5 file", "load it in Keras 3, and save it as .keras"
_ORT = "in onnxruntime's own format", "use the .onnx file that it was made from"
_WEIGHTS = "weights without a graph", "use `load_weights`, or export the model to ONNX"
_PICKLE = "a pickle, such as a PyTorch checkpoint, which is never run", "export the model to ONNX"
_GZIP = "compressed", "unpack it first"

_BY_START = {
    rb"....TFL3": _LITE,
    rb"....ORTM": _ORT,
    rb"\x89HDF": _HDF5,
    rb"GGUF": ("a GGUF file", "use an ONNX export of the same model"),
    rb"\x80[\x02-\x05]": _PICKLE,
    rb"\x08\x01\x12": _SAVED,
    rb"\x1f\x8b|\xfd7zXZ|BZh|\x28\xb5\x2f\xfd": _GZIP,
}
_BY_SUFFIX = {
    **dict.fromkeys((".pt", ".pth", ".pt2"), _TORCH),
    ".tflite": _LITE,
    ".pb": _FROZEN,
    ".safetensors": _WEIGHTS,
    ".mlmodel": ("a Core ML model", "convert it to ONNX with onnxmltools"),
    ".pdmodel": ("a Paddle model", "convert it with paddle2onnx"),
}
#: An ONNX file begins with its IR version, which is 3 or more.
_ONNX_START = rb"\x08[\x03-\x7f]"


def refuse_placeholder(start: bytes, path: object) -> None:
    """Raise for what a download leaves in a file's place."""
    start = start.removeprefix(b"\xef\xbb\xbf")
    if start.startswith(b"version https://git-lfs"):
        raise ModelError(f"{path} is a Git LFS pointer; get the file itself with `git lfs pull`")
    if re.match(rb"\s*<(!doctype html|html)", start, re.IGNORECASE):
        raise ModelError(f"{path} is a web page; download the raw file")


def onnx_file(path: Path) -> Path | None:
    """The ONNX file at or in `path`, if it is that. Raises for a format that nothing here reads."""
    if path.is_dir():
        return _in_folder(path)
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(64)
    refuse_placeholder(start, path)
    suffix = path.suffix.lower()
    found = next((kind for head, kind in _BY_START.items() if re.match(head, start, re.S)), None)
    if not found and re.match(_ONNX_START, start) and suffix != ".mlmodel":
        return path
    if start.startswith(b"PK") and zipfile.is_zipfile(path):
        found = _in_archive(path)
    if found := found or _BY_SUFFIX.get(suffix):
        raise _refusal(path, found)
    return path if suffix == ".onnx" else None


def _refusal(path: Path, found: tuple[str, str]) -> ModelError:
    return ModelError(f"{path} is {found[0]}; {found[1]}")


def _in_archive(path: Path) -> tuple[str, str] | None:
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name.lower() for name in archive.namelist()]
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return None  # The reader of zipped models explains it.
    if any(name.endswith("/data.pkl") for name in names):
        return _TORCH
    holds_onnx = any(name.endswith(".onnx") for name in names)
    return _GZIP if holds_onnx and not any(n.endswith("model.json") for n in names) else None


def _in_folder(path: Path) -> Path | None:
    if (path / "model.json").exists():
        return None
    # Names with a dot first are what macOS leaves beside a copy.
    files = sorted(x for x in path.glob("[!.]*") if x.suffix.lower() == ".onnx")
    if len(files) > 1:
        listed = ", ".join(repr(file.name) for file in files[:8])
        raise ModelError(f"{path} holds several ONNX models ({listed}); pass one of them")
    if not files and (path / "saved_model.pb").exists():
        raise _refusal(path, _SAVED)
    return onnx_file(files[0]) if files and files[0].is_file() else None
