"""Tensors by name, in and out of safetensors files."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from texelflow._base.extras import import_extra
from texelflow._base.spec import Array
from texelflow._base.text import printable_errors
from texelflow._base.writing import write_file
from texelflow._formats.foreign import refuse_placeholder
from texelflow._graphs.errors import ModelError
from texelflow._runtime.tensor import as_tensor

#: In the metadata: the nested dicts and lists, in order, with the name of each tensor in its place.
_TREE = "texelflow_tree"
_DTYPES = {
    "BOOL": "?",
    "C64": "<c8",
    **{f"F{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
    **{f"{kind}{bits}": f"<{kind.lower()}{bits // 8}" for kind in "IU" for bits in (8, 16, 32, 64)},
}


def _library(module: str = "safetensors") -> Any:
    return import_extra(module, "safetensors", "a safetensors file")


def _is_branch(value: Any) -> bool:
    """A list of numbers is one tensor."""
    if isinstance(value, list | tuple):
        return any(hasattr(item, "shape") or _is_branch(item) for item in value)
    return isinstance(value, Mapping)


def _array(name: str, value: Any) -> Array:
    try:
        is_typed = isinstance(value, np.ndarray | np.generic)
        array = np.asarray(value if is_typed else as_tensor(value).numpy(), order="C")
    except (TypeError, ValueError) as error:
        raise TypeError(f"cannot save {name!r} as a tensor: {error}") from None
    if array.dtype.name not in ("bfloat16", *(np.dtype(code).name for code in _DTYPES.values())):
        kind = "string" if array.dtype.kind in "OSU" else array.dtype.name
        raise TypeError(f"cannot save {name!r}, since safetensors has no {kind} tensors")
    return array


def _named(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    """Note each tensor in `arrays`, and give the tree of their names."""
    prefix = name and f"{name}."
    if isinstance(value, Mapping):
        if odd := [key for key in value if not isinstance(key, str)]:
            raise TypeError(f"tensors are saved under strings, got the key {odd[0]!r}")
        return {key: _named(item, prefix + key, arrays) for key, item in value.items()}
    if _is_branch(value):
        return [_named(item, f"{prefix}{i}", arrays) for i, item in enumerate(value)]
    if name in arrays or name == "__metadata__":
        raise ValueError(f"the name {name!r} is taken; rename a key")
    arrays[name] = _array(name, value)
    return name


def save_tensors(tensors: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Write a dict of tensors, variables or arrays as a safetensors file, each in its own dtype.

    Dicts and lists may nest, and then names are joined with dots. A save that fails leaves the
    earlier file whole. Needs the extra `safetensors`.
    """
    if not isinstance(tensors, Mapping):
        raise TypeError(f"save_tensors takes a dict and then a path, got {tensors!r:.60}")
    if Path(path).suffix.lower() in (".h5", ".hdf5", ".keras"):
        raise ValueError(f"{path} would hold safetensors; end its name in .safetensors")
    arrays: dict[str, Array] = {}
    tree = _named(tensors, "", arrays)
    write_file(path, _library("safetensors.numpy").save(arrays, {_TREE: json.dumps(tree)}))


def _decoded(name: str, entry: Mapping[str, Any]) -> Array:
    if entry["dtype"] == "BF16":  # The upper half of a float32.
        values = (np.frombuffer(entry["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
    elif entry["dtype"] in _DTYPES:
        values = np.frombuffer(entry["data"], _DTYPES[entry["dtype"]])
    else:
        raise ModelError(f"the tensor {name!r} has the dtype {entry['dtype']}, which is not read")
    return values.reshape(entry["shape"])


def _leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, dict | list):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from _leaves(branch)
    else:
        yield tree


def read_arrays(path: str | os.PathLike[str]) -> tuple[dict[str, Array], Any]:
    """The arrays by name, and the tree of their names, if we wrote them. Then they are in order."""
    library, data = _library(), Path(path).read_bytes()
    with printable_errors():
        refuse_placeholder(data[:64], path)
        try:
            entries = dict(library.deserialize(data))
        except library.SafetensorError as error:
            raise ModelError(f"{path} is truncated, or is no safetensors file ({error})") from None
        # The library gives no metadata for bytes.
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        try:
            tree = json.loads(header["__metadata__"][_TREE])
            names = list(_leaves(tree))
            is_ours = isinstance(tree, dict) and sorted(names) == sorted(entries)
        except (LookupError, TypeError, ValueError, RecursionError):
            is_ours = False
        # Another program may have changed the tensors, and kept the metadata.
        tree, names = (tree, names) if is_ours else (None, sorted(entries))
        return {name: _decoded(name, entries[name]) for name in names}, tree


def load_tensors(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The tensors of a safetensors file by name, or nested as `save_tensors` was given them.

    Dtypes are narrowed as by `tensor`, except within `all_dtypes`; bfloat16 becomes float32.
    """
    arrays, tree = read_arrays(path)

    def loaded(branch: Any) -> Any:
        if isinstance(branch, dict):
            return {key: loaded(item) for key, item in branch.items()}
        if isinstance(branch, list):
            return list(map(loaded, branch))
        try:
            return as_tensor(arrays.pop(branch))
        except ValueError as error:
            raise ValueError(f"the tensor {branch!r}: {error}") from None

    return dict(loaded(tree or {name: name for name in arrays}))
