"""Python's and numpy's values in JSON, for configs that must tell a tuple from a list."""

import base64
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from texelflow._base.dtypes import NUMERIC

_Reader = Callable[[Any], Any]


def to_json(value: Any, other: _Reader = lambda x: x) -> Any:
    """What JSON lacks becomes a dict of one key, which names its kind. `other` gets the rest."""
    if isinstance(value, list):
        return [to_json(item, other) for item in value]
    if isinstance(value, tuple):
        return {"tuple": to_json(list(value), other)}
    if isinstance(value, dict):
        return {"dict": {key: to_json(item, other) for key, item in value.items()}}
    if isinstance(value, slice):
        return {"slice": [value.start, value.stop, value.step]}
    if value is Ellipsis:
        return {"ellipsis": True}
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, np.ndarray | np.generic | complex):
        array = np.asarray(value)
        if array.dtype.name in NUMERIC or array.dtype == bool:
            data = array.astype(array.dtype.newbyteorder("<")).tobytes()
            return {"array": [array.dtype.name, list(array.shape), to_json(data)]}
        return {"array": ["object", list(array.shape), to_json(array.ravel().tolist())]}
    return other(value)


def _array(dtype: str, shape: list[int], data: Any) -> Any:
    if dtype == "object":
        return np.array(data, object).reshape(shape)
    return np.frombuffer(data, np.dtype(dtype).newbyteorder("<")).astype(dtype).reshape(shape)


_READERS: dict[str, _Reader] = {
    "tuple": tuple,
    "slice": lambda ends: slice(*ends),
    "ellipsis": lambda _: Ellipsis,
    "bytes": base64.b64decode,
    "array": lambda parts: _array(*parts),
}


def from_json(value: Any, others: Mapping[str, _Reader] = {}) -> Any:
    if isinstance(value, list):
        return [from_json(item, others) for item in value]
    if not isinstance(value, dict):
        return value
    kind = next(iter(value), "")
    if len(value) == 1 and kind == "dict":
        return {key: from_json(item, others) for key, item in value[kind].items()}
    if len(value) != 1 or (reader := _READERS.get(kind) or others.get(kind)) is None:
        raise ValueError(f"{value!r:.80} is no value that texelflow writes")
    return reader(from_json(value[kind], others))
