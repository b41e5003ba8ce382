"""A node's attributes as Python values, from the ways that converters write them."""

import base64
import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from texelflow._base.dtypes import DType
from texelflow._formats.weights import whole_number
from texelflow._graphs.nodes import Attributes, FunctionName

PartialShape = tuple[int | None, ...] | None

#: TensorFlow's DataType enum, by the dtype that holds each here.
_DATA_TYPES: dict[DType, dict[str, int]] = {
    "float32": {"FLOAT": 1, "DOUBLE": 2, "BFLOAT16": 14, "HALF": 19},
    "int32": {"INT32": 3, "UINT8": 4, "INT16": 5, "INT8": 6, "INT64": 9}
    | {"UINT16": 17, "UINT32": 22, "UINT64": 23},
    "string": {"STRING": 7},
    "complex64": {"COMPLEX64": 8, "COMPLEX128": 18},
    "bool": {"BOOL": 10},
}
_DTYPES: dict[str, DType] = {
    spelling: dtype
    for dtype, members in _DATA_TYPES.items()
    for name, number in members.items()
    for spelling in (f"DT_{name}", f"DT_{name}_REF", str(number), str(number + 100), dtype)
}


def parse_dtype(value: Any) -> DType | None:
    """None for what no tensor holds, such as a resource."""
    return _DTYPES.get(str(value))


def parse_shape(record: Mapping[str, Any]) -> PartialShape:
    if record.get("unknownRank") or record.get("unknown_rank"):
        return None
    lengths = [whole_number(axis.get("size", 0)) for axis in record.get("dim") or ()]
    return tuple(None if length < 0 else length for length in lengths)


def _parse_text(value: str | list[int]) -> str:
    if isinstance(value, list):
        return bytes(value).decode()
    # Plain words such as SAME, NHWC and Relu are valid base64 too, but not the base64 of text.
    with contextlib.suppress(ValueError):
        text = base64.b64decode(value, validate=True).decode()
        if value.endswith("=") or all(c.isprintable() or c.isspace() for c in text):
            return text
    return value


def _parse_bool(value: Any) -> bool:
    if value not in (True, False, "true", "false"):
        raise ValueError(f"{value!r} is not true or false")
    return value in (True, "true")


def _parse_list(record: Mapping[str, Any]) -> list[Any]:
    kinds = [kind for kind in record if kind in _PARSERS and kind != "list"]
    return [_PARSERS[kind](item) for kind in kinds for item in record[kind] or ()]


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "s": _parse_text,
    "i": whole_number,
    "f": float,
    "b": _parse_bool,
    "type": parse_dtype,
    "shape": parse_shape,
    "func": lambda record: FunctionName(str(record["name"])),
    "list": _parse_list,
}


def parse_attributes(record: Mapping[str, Any]) -> Attributes:
    """Unknown ranks, unknown dtypes and the converter's own notes are left out."""
    attributes = Attributes()
    for name, attribute in record.items():
        for kind, value in () if name.startswith("_") else attribute.items():
            if kind in _PARSERS and value is not None:
                try:
                    parsed = _PARSERS[kind](value)
                except (ValueError, TypeError, AttributeError) as error:
                    raise ValueError(f"the attribute {name!r}: {error}") from None
                if parsed is not None:
                    attributes[name] = parsed
    return attributes
