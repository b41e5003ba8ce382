"""Case files: kernel calls and what they should give, one JSON object to a line.

docs/conformance.md describes the format. Fields that a reader does not know are ignored, so a
change that an older reader must not overlook needs a higher `_VERSION`.
"""

import base64
import contextlib
import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np

from texelflow._base.arrays import frozen_copy
from texelflow._base.dtypes import (
    BASIC,
    DTYPES,
    KEPT_DTYPES,
    NUMPY_DTYPES,
    DType,
    exact_dtype,
    is_kept,
)
from texelflow._base.kernel import Kernel
from texelflow._base.spec import Array, Spec
from texelflow._base.writing import write_file
from texelflow._runtime.tensor import TensorLike, as_tensor
from texelflow._tools.json_lines import read_lines, zipped

#: 2 added the dtypes beyond the basic ones. A line gets the lowest version that holds it.
_VERSION = 2

#: Arrays by input name. An input that is a list of tensors has a list.
Named: TypeAlias = Mapping[str, Array | list[Array]]
FilePath: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Tolerance:
    """A float may be off by `atol + rtol * abs(expected)`.

    `atol` is one number, or an array for each expected tensor. None stands for 1e-5 times the
    largest finite expected magnitude, with that magnitude kept between 1 and 100.
    """

    rtol: float = 1e-4
    atol: float | Sequence[Array] | None = None
    signed_zeros: bool = False

    def allowed(self, want: Array, position: int = 0) -> Array:
        """The largest error for each element of the expected tensor at this position."""
        size = np.abs(np.where(np.isfinite(want), want, 0)).astype(np.float64)
        atol = self.atol[position] if isinstance(self.atol, Sequence) else self.atol
        if atol is None:
            atol = 1e-5 * min(max(size.max(initial=0), 1), 100)
        return np.asarray(atol + self.rtol * size)


@dataclass(frozen=True, eq=False, kw_only=True)
class SavedCase:
    """One line of a case file. It has `outputs`, or `error`, or `dy` and `grads`."""

    id: str
    #: A name and plain attributes, since an error case may hold some that no kernel accepts.
    kernel: str
    attrs: Mapping[str, Any]
    inputs: Named
    outputs: Sequence[Array] | None = None
    error: bool = False
    dy: Sequence[Array] = ()
    grads: Named | None = None
    tolerance: Tolerance = field(default_factory=Tolerance)
    #: How the suite makes the call, such as "jit". Empty for a plain call.
    check: str = ""
    #: The inputs, counted in order, that reach the kernel as the backend's own results.
    computed: Sequence[int] = ()

    @classmethod
    def of(cls, kernel: Kernel, inputs: Sequence[Array], **fields: Any) -> Self:
        """From a kernel and its inputs in positional order."""
        named: dict[str, Any] = {}
        for name, x in zip(kernel.input_names(len(inputs)), inputs, strict=True):
            if name.endswith("[]"):
                named.setdefault(name[:-2], []).append(x)
            else:
                named[name.rstrip("?")] = x
        attrs = {name: value for name, value in kernel.attributes.items() if value is not None}
        return cls(kernel=kernel.name, attrs=attrs, inputs=named, **fields)


def save_case(
    path: FilePath,
    kernel: Kernel,
    inputs: Sequence[TensorLike],
    outputs: Sequence[TensorLike],
    *,
    id: str | None = None,
    tolerance: Tolerance | None = None,
) -> None:
    """Write one call and its right outputs, for `texelflow conformance --cases` to replay."""
    given, wanted = ([_kept(as_tensor(x).numpy()) for x in group] for group in (inputs, outputs))
    case = SavedCase.of(
        kernel, given, id=id or kernel.name, outputs=wanted, tolerance=tolerance or Tolerance()
    )
    write_cases(path, [case])


def write_cases(path: FilePath, cases: Iterable[SavedCase]) -> None:
    """Write a case file, compressed if its name ends in .gz. Missing folders are made.

    Outside `all_dtypes`, arrays are narrowed as by `tx.tensor`, but for those from `read_cases`.
    """
    data, file = "".join(f"{_line(case)}\n" for case in cases).encode(), Path(path)
    if not data:
        raise ValueError(f"there are no cases to write to {path}")
    file.parent.mkdir(parents=True, exist_ok=True)
    write_file(file, zipped(data) if file.suffix.lower() == ".gz" else data)


def read_cases(path: FilePath) -> list[SavedCase]:
    """The cases in a plain or gzipped file. Raises ValueError, naming the line, if it is bad."""
    cases, file = [], Path(path)
    with contextlib.closing(read_lines(file)) as lines:
        for number, record in lines:
            try:
                cases.append(_case(record, f"{file.name}:{number}"))
            except (ValueError, TypeError, OverflowError, RecursionError) as error:
                raise ValueError(f"{path}, line {number}: {error}") from None
    if not cases:
        raise ValueError(f"{path} holds no cases")
    return cases


def _flat(named: Named) -> list[Array]:
    return [x for value in named.values() for x in (value if isinstance(value, list) else [value])]


def _kept(array: Array) -> Array:
    return (
        array.view(KEPT_DTYPES[name]) if (name := exact_dtype(array.dtype)) not in BASIC else array
    )


def _stored_dtype(array: Array) -> DType:
    return (Spec.exactly if is_kept(array.dtype) else Spec.of)(array).dtype


def _version(case: SavedCase) -> int:
    arrays = [*_flat(case.inputs), *(case.outputs or ()), *case.dy, *_flat(case.grads or {})]
    named = [x for x in case.attrs.values() if isinstance(x, str) and x in DTYPES]
    stored = [_stored_dtype(x) for x in arrays if isinstance(x, np.ndarray)]
    return 1 if BASIC.issuperset([*named, *stored]) else 2


def _line(case: SavedCase) -> str:
    try:
        line = json.dumps(_record(case), separators=(",", ":"), allow_nan=False)
        _case(json.loads(line), case.id)  # Nothing is written that could not be read.
    except (ValueError, TypeError) as error:
        raise ValueError(f"cannot save the case {case.id!r}: {error}") from None
    return line


def _record(case: SavedCase) -> dict[str, Any]:
    record: dict[str, Any] = {"version": _version(case), "id": case.id, "kernel": case.kernel}
    record |= {"inputs": case.inputs, "attrs": case.attrs}
    if case.error:
        record["error"] = True
    else:
        graded = case.grads is not None
        record |= {"dy": case.dy, "grads": case.grads} if graded else {"outputs": case.outputs}
        record["tolerance"] = dict(vars(case.tolerance))
        if isinstance(atol := case.tolerance.atol, Sequence):
            dtype: DType = "float32" if record["version"] == 1 else "float64"
            record["tolerance"]["atol"] = [_kept(frozen_copy(x, dtype)) for x in atol]
    record |= {name: v for name, v in (("check", case.check), ("computed", case.computed)) if v}
    return {name: _encoded(value) for name, value in record.items()}


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _encoded(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        shape, dtype = value.shape, _stored_dtype(value)
        value = frozen_copy(value, dtype)
        if dtype == "string":
            return {"dtype": dtype, "shape": shape, "data": list(map(_base64, value.flat))}
        data = value.astype(value.dtype.newbyteorder("<")).tobytes()
        return {"dtype": dtype, "shape": shape, "data": _base64(data)}
    if isinstance(value, np.generic):
        return _encoded(value.item())
    if isinstance(value, Mapping):
        return {name: _encoded(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_encoded, value))
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, complex):
        return {"complex": _encoded([value.real, value.imag])}
    return {"bytes": _base64(value)} if isinstance(value, bytes) else value


_JSON_NAMES = {dict: "an object", list: "a list", str: "a string", bool: "true or false"}


def _field(record: Any, name: str, kind: type, default: Any = None) -> Any:
    if not isinstance(record, dict):
        raise ValueError(f"expected an object with {name!r}, got {record!r:.40}")
    value = record.get(name, default)
    if not isinstance(value, kind):
        problem = f"must be {_JSON_NAMES[kind]}" if name in record else "is missing"
        raise ValueError(f"{name!r} {problem}")
    return value


def _bytes(text: Any) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except (ValueError, TypeError):
        raise ValueError(f"{text!r:.40} is not base64") from None


def _array(record: Any) -> Array:
    dtype, shape = _field(record, "dtype", str), _field(record, "shape", list)
    if dtype not in NUMPY_DTYPES:
        raise ValueError(f"dtype {dtype!r:.40} is not one of {', '.join(NUMPY_DTYPES)}")
    if not all(type(length) is int and length >= 0 for length in shape):
        raise ValueError(f"{shape!r:.40} is not a shape")
    spec, kind = Spec(tuple(shape), dtype), NUMPY_DTYPES[dtype]
    if dtype == "string":
        items = list(map(_bytes, _field(record, "data", list)))
        if len(items) != spec.size:
            raise ValueError(f"{spec} takes {spec.size} strings, but 'data' has {len(items)}")
        return np.array(items, object).reshape(shape)
    data, needed = _bytes(_field(record, "data", str)), spec.size * kind.itemsize
    if len(data) != needed:
        raise ValueError(f"{spec} takes {needed} bytes, but 'data' has {len(data)}")
    stored = np.uint8 if dtype == "bool" else kind.newbyteorder("<")
    return _kept(np.frombuffer(data, stored).astype(kind).reshape(shape))


def _named(records: dict[str, Any]) -> Named:
    return {
        n: list(map(_array, r)) if isinstance(r, list) else _array(r) for n, r in records.items()
    }


def _attribute(value: Any) -> Any:
    match value:
        case list():
            return list(map(_attribute, value))
        case {"float": text}:
            return float(text)
        case {"complex": [real, imaginary]}:
            return complex(_attribute(real), _attribute(imaginary))
        case {"bytes": text}:
            return _bytes(text)
    return value


def _bound(value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value < math.inf:
        raise ValueError(f"a tolerance must be a finite number of at least 0, got {value!r:.40}")
    return float(value)


def _tolerance(record: dict[str, Any], expected: Sequence[Array]) -> Tolerance:
    atol = record.get("atol")
    if isinstance(atol, list):
        atol = list(map(_array, atol))
        if [x.shape for x in atol] != [x.shape for x in expected]:
            raise ValueError("'atol' must hold one tensor of the shape of each expected one")
    elif atol is not None:
        atol = _bound(atol)
    rtol = _bound(record.get("rtol", Tolerance.rtol))
    return Tolerance(rtol, atol, _field(record, "signed_zeros", bool, False))


def _require_known_version(record: Any) -> None:
    version = record.get("version", 1) if isinstance(record, dict) else 1
    if type(version) is not int or version < 1:
        raise ValueError(f"'version' must be a whole number of at least 1, got {version!r:.40}")
    if version > _VERSION:
        raise ValueError(
            f"the case has format version {version}, and this texelflow reads up to {_VERSION}; "
            "upgrade texelflow to open it"
        )


def _case(record: Any, default_id: str) -> SavedCase:
    _require_known_version(record)
    kernel, inputs = _field(record, "kernel", str), _named(_field(record, "inputs", dict))
    error, outputs, dy, grads = _field(record, "error", bool, False), None, [], None
    if "grads" in record:
        dy = list(map(_array, _field(record, "dy", list)))
        grads = _named(_field(record, "grads", dict))
        if not grads or not grads.keys() <= inputs.keys():
            raise ValueError(f"'grads' must name some of the inputs {list(inputs)}")
    elif not error:
        outputs = list(map(_array, _field(record, "outputs", list)))
    computed = _field(record, "computed", list, [])
    if not all(type(i) is int and 0 <= i < len(_flat(inputs)) for i in computed):
        raise ValueError("'computed' must list positions of inputs")
    expected = outputs or _flat(grads or {})
    return SavedCase(
        id=_field(record, "id", str, default_id),
        kernel=kernel,
        attrs={n: _attribute(value) for n, value in _field(record, "attrs", dict, {}).items()},
        inputs=inputs,
        outputs=outputs,
        error=error,
        dy=dy,
        grads=grads,
        tolerance=_tolerance(_field(record, "tolerance", dict, {}), expected),
        check=_field(record, "check", str, ""),
        computed=computed,
    )
