"""Reads weights, from the model's own file or from external data, and checks their sizes first."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from texelflow._base.spec import Array, Spec
from texelflow._formats.files import file_beside, reading
from texelflow._formats.foreign import refuse_placeholder
from texelflow._formats.onnx.elements import declared_dtype, is_widened, limits, onnx, widened
from texelflow._graphs.errors import ModelError
from texelflow._runtime.tensor import Tensor, from_host

#: Of all a model's sparse weights together, which no data backs.
MAX_SPARSE_ELEMENTS = 2**28


def frozen(array: Array) -> Tensor:
    """A tensor that takes the array over."""
    array = np.asarray(array, order="C")
    array.flags.writeable = False
    return Tensor(Spec.exactly(array), array)


class TensorReader:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._parts: dict[tuple[Path, int, int], bytes] = {}
        self._taken: Counter[Path] = Counter()
        self._sparse_elements = 0

    def dense(self, proto: Any, name: str) -> Tensor:
        with reading(what := f"the weight {name!r}"):
            dtype, shape = declared_dtype(proto.data_type), _shape(proto.dims, what)
            if dtype.kind == "O":
                return from_host(np.array(list(proto.string_data), object).reshape(shape), "string")
            bits = limits(dtype).bits if is_widened(dtype) else dtype.itemsize * 8
            size = -(-math.prod(shape) * bits // 8)
            if proto.data_location == proto.EXTERNAL:
                data = self._external({x.key: x.value for x in proto.external_data}, size, what)
            elif proto.HasField("raw_data"):
                data = proto.raw_data
            else:
                return frozen(widened(onnx.numpy_helper.to_array(proto)))
            if len(data) != size:
                raise ModelError(f"{what} needs {size:,} bytes, but has {len(data):,}")
            if bits < 8:
                packed = onnx.TensorProto(data_type=proto.data_type, dims=shape, raw_data=data)
                return frozen(widened(onnx.numpy_helper.to_array(packed)))
            if dtype.kind == "b":
                return frozen(np.frombuffer(data, np.uint8).reshape(shape) != 0)
            return frozen(widened(np.frombuffer(data, dtype).reshape(shape)))

    def sparse(self, proto: Any, name: str) -> Tensor:
        with reading(what := f"the sparse weight {name!r}"):
            shape = _shape(proto.dims, what)
            self._sparse_elements += math.prod(shape)
            if self._sparse_elements > MAX_SPARSE_ELEMENTS:
                raise ModelError(f"{what} takes sparse weights past {MAX_SPARSE_ELEMENTS:,} values")
            values, places = (self.dense(x, name)._read() for x in (proto.values, proto.indices))
            if places.ndim == 2:
                places = np.asarray(np.ravel_multi_index(tuple(places.T), shape))
            if places.shape != values.shape or places.min(initial=0) < 0:
                raise ModelError(f"{what} needs a place, counted from 0, for each of its values")
            array = np.full(math.prod(shape), b"" if values.dtype == object else 0, values.dtype)
            array[places] = values
            return frozen(array.reshape(shape))

    def _external(self, fields: dict[str, str], size: int, what: str) -> bytes:
        """Read, not mapped: exporting again to the same path must not change a loaded model."""
        name, start = fields["location"], int(fields.get("offset") or 0)
        if self._path is None:
            raise ModelError(f"{what} is in the external data {name!r}, so load the model by path")
        file = file_beside(self._path, name, "the external data")
        if (length := int(fields.get("length") or size)) != size:
            raise ModelError(f"{what} needs {size:,} bytes, but has {length:,}")
        if (file, start, size) not in self._parts:
            with file.open("rb") as stream:
                if file not in self._taken:
                    refuse_placeholder(stream.read(64), file)
                self._taken[file] += size
                whole = file.stat().st_size
                if start < 0 or max(start + size, self._taken[file]) > whole:
                    raise ModelError(
                        f"the external data {name!r} is truncated, or belongs to another model: "
                        f"its {whole:,} bytes do not hold {what}, {size:,} bytes from {start:,} on"
                    )
                stream.seek(start)
                self._parts[file, start, size] = stream.read(size)
        return self._parts[file, start, size]


def _shape(dims: Any, what: str) -> tuple[int, ...]:
    if min(dims, default=0) < 0:
        raise ModelError(f"{what} has the shape {list(dims)}")
    return tuple(dims)
