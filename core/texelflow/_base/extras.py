"""Packages that only some features need."""

import importlib
from typing import Any


class MissingExtraError(ImportError):
    """A feature needs a package that comes with one of texelflow's extras."""


def import_extra(module: str, extra: str, feature: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        message = f"{feature} needs the extra {extra!r}: pip install 'texelflow[{extra}]'"
        raise MissingExtraError(message, name=module) from error
