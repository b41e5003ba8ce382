"""What the namespace says of itself."""

from typing import Any

from texelflow._base.dtypes import DOUBLES, KEPT_DTYPES, NUMERIC, DType
from texelflow._runtime.backend import BackendError
from texelflow._runtime.context import get_backend
from texelflow._runtime.registry import list_backends, load_backend, load_quietly, started_backends
from texelflow.array_api._dtypes import DataType, Kinds, isdtype

_STANDARD: tuple[DType, ...] = ("bool", *(name for name in NUMERIC if name != "float16"))


def _starts(name: str) -> bool:
    try:
        load_quietly(name)
    except BackendError:
        return False
    return True


class Info:
    """The standard's inspection functions."""

    def capabilities(self) -> dict[str, Any]:
        """As they are outside `jit`. The limit on axes is numpy's."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> str:
        """The active backend."""
        return get_backend()

    def devices(self) -> tuple[str, ...]:
        """The backends that start, which this tries. `browser` is listed once it is running."""
        return tuple(filter(_starts, sorted({*list_backends(automatic=True), *started_backends()})))

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DataType]:
        """The same on every device."""
        if device is not None:
            load_backend(device)
        return {
            "real floating": KEPT_DTYPES["float32"],
            "complex floating": KEPT_DTYPES["complex64"],
            "integral": KEPT_DTYPES["int32"],
            "indexing": KEPT_DTYPES["int32"],
        }

    def dtypes(
        self, *, device: str | None = None, kind: Kinds | None = None
    ) -> dict[str, DataType]:
        """Those of the standard that a device has. float16 is not among the standard's."""
        lacking = DOUBLES.difference(load_backend(device or get_backend()).dtypes)
        found: dict[str, DataType] = {n: KEPT_DTYPES[n] for n in _STANDARD if n not in lacking}
        return {name: x for name, x in found.items() if kind is None or isdtype(x, kind)}
