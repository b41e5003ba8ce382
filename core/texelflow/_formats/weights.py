"""Decodes the weights that a manifest describes."""

import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from texelflow._base.arrays import frozen_copy
from texelflow._base.dtypes import BASIC, DTYPES, INTEGERS, DType
from texelflow._base.spec import Array, Shape
from texelflow._formats.files import ModelFiles, reading
from texelflow._graphs.errors import ModelError

_LENGTH_BYTES = 4  # Each string is stored after its length.
_STORED = (*BASIC, "float16", "float64", "uint8", "uint16", "int64")
_QUANTIZED = {"float32": ("uint8", "uint16", "float16"), "int32": ("uint8", "uint16")}


@dataclass(frozen=True)
class _Weight:
    name: str
    shape: Shape
    dtype: DType
    #: The dtype in the file.
    stored: str
    #: The scale and the minimum of values that are quantized to integers.
    affine: tuple[float, float] | None

    @property
    def least_bytes(self) -> int:
        each = _LENGTH_BYTES if self.dtype == "string" else np.dtype(self.stored).itemsize
        return math.prod(self.shape) * each


@dataclass(frozen=True)
class _Group:
    """Weights that lie end to end in shards that are read end to end."""

    weights: list[_Weight]
    shard_sizes: dict[str, int]

    def misfit(self, weight: _Weight, end: int) -> ModelError:
        *full, last = self.shard_sizes or [""]
        if not last:
            return ModelError(f"the weight {weight.name!r} is in a group that has no shards")
        # Converters make all shards but the last equally long.
        longest = max(self.shard_sizes.values())
        short = next((shard for shard in full if self.shard_sizes[shard] < longest), last)
        return ModelError(
            f"the shard {short!r} ({self.shard_sizes[short]:,} bytes) is truncated, or the "
            f"manifest is wrong: the weight {weight.name!r} does not fit, as it ends at byte "
            f"{end:,} and the shards of its group hold {sum(self.shard_sizes.values()):,}"
        )


def whole_number(value: Any) -> int:
    """An integer that JSON holds as a number or as text."""
    if isinstance(value, bool) or (isinstance(value, float) and not value.is_integer()):
        raise ValueError(f"{value!r} is not an integer")
    return int(value)


def _parse_weight(entry: Mapping[str, Any]) -> _Weight:
    name = entry["name"]
    with reading(f"the weight {name!r}"):
        if not isinstance(name, str) or not isinstance(entry["shape"], list):
            raise TypeError("its name must be text, and its shape a list")
        shape, dtype = tuple(map(whole_number, entry["shape"])), entry["dtype"]
        if min(shape, default=0) < 0 or len(shape) > 32:
            raise ValueError(f"its shape is {list(shape[:33])}")
        if dtype not in _STORED:
            raise ModelError(f"the weight {name!r} has the unsupported dtype {dtype!r}")
        if not (quantization := entry.get("quantization")):
            return _Weight(name, shape, DTYPES[dtype].narrowed, dtype, None)
        stored = quantization["dtype"]
        if stored not in _QUANTIZED.get(dtype, ()):
            raise ModelError(f"the {dtype} weight {name!r} cannot be quantized as {stored!r}")
        if stored == "float16":
            return _Weight(name, shape, dtype, stored, None)
        affine = float(quantization["scale"]), float(quantization["min"])
        return _Weight(name, shape, dtype, stored, affine)


def _parse_groups(files: ModelFiles, manifest: Sequence[Mapping[str, Any]]) -> list[_Group]:
    with reading("the weightsManifest"):
        if not isinstance(manifest, list | tuple) or not all(
            isinstance(group["paths"], list) for group in manifest
        ):
            raise TypeError("it must be a list of groups, each with a list of paths")
        # Otherwise a small file could stand for any amount of memory.
        uses = Counter(files.identify(shard) for group in manifest for shard in group["paths"])
        if repeated := [shard for shard, count in uses.items() if count > 1]:
            raise ModelError(f"the weightsManifest lists the shard {repeated[0]!r} more than once")
        return [
            _Group(
                [_parse_weight(entry) for entry in group["weights"]],
                {shard: files.size(shard) for shard in group["paths"]},
            )
            for group in manifest
        ]


def _require_fit(group: _Group) -> None:
    end, held = 0, sum(group.shard_sizes.values())
    for weight in group.weights:
        end += weight.least_bytes
        if end > held:
            raise group.misfit(weight, end)


def _read_shards(files: ModelFiles, group: _Group) -> bytes:
    """No more of them than the weights can use."""
    if any(weight.dtype == "string" for weight in group.weights):
        return b"".join(map(files.read, group.shard_sizes))
    parts, wanted = [], sum(weight.least_bytes for weight in group.weights)
    for shard in group.shard_sizes:
        parts.append(files.read(shard, wanted))
        wanted -= len(parts[-1])
    return b"".join(parts)


def _strings(weight: _Weight, data: bytes, offset: int) -> tuple[Array, int]:
    items = np.empty(math.prod(weight.shape), object)
    for i in range(items.size):
        start = offset + _LENGTH_BYTES
        offset = start + int.from_bytes(data[offset:start], "little")
        items[i] = data[start:offset]
    return items, offset


def _numbers(weight: _Weight, data: bytes, offset: int) -> Array:
    stored = np.dtype("uint8" if weight.dtype == "bool" else weight.stored).newbyteorder("<")
    values: Array = np.frombuffer(data, stored, math.prod(weight.shape), offset)
    if weight.affine is None:
        return values
    scale, minimum = weight.affine
    values = values * scale + minimum  # In float64, as JavaScript computes it.
    return np.floor(values + 0.5) if weight.dtype in INTEGERS else values


def _decode_group(files: ModelFiles, group: _Group, arrays: dict[str, Array]) -> None:
    data, offset = _read_shards(files, group), 0
    for weight in group.weights:
        end = offset + weight.least_bytes
        with reading(f"the weight {weight.name!r}"):
            if weight.dtype == "string":
                values, end = _strings(weight, data, offset)
            if end > len(data):
                raise group.misfit(weight, end)
            if weight.dtype != "string":
                values = _numbers(weight, data, offset)
            array = frozen_copy(values.reshape(weight.shape), weight.dtype)
        earlier = arrays.setdefault(weight.name, array)
        if earlier is not array and not np.array_equal(earlier, array):
            raise ModelError(f"the weightsManifest has two weights named {weight.name!r}")
        offset = end
    if spare := sum(group.shard_sizes.values()) - offset:
        warnings.warn(
            f"the shards {list(group.shard_sizes)} hold {spare:,} bytes more than their weights "
            "need; they may belong to another model, or have been changed by a transfer as text",
            stacklevel=2,
        )


def read_weights(files: ModelFiles, manifest: Sequence[Mapping[str, Any]]) -> dict[str, Array]:
    """Read-only arrays by name, in the manifest's order. Nothing is read until all of them fit."""
    groups = _parse_groups(files, manifest)
    for group in groups:
        _require_fit(group)
    arrays: dict[str, Array] = {}
    for group in groups:
        _decode_group(files, group, arrays)
    return arrays
