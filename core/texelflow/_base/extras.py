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


class LazyExtra:
    """A module that is imported when it is first used, so that its users import without it."""

    def __init__(self, module: str, extra: str, feature: str) -> None:
        self._arguments = module, extra, feature

    def __getattr__(self, name: str) -> Any:
        return getattr(import_extra(*self._arguments), name)
