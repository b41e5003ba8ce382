"""The profile that `texelflow tune` saves, and that later processes follow."""

import functools
import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from texelflow._base.cache import cache_folder
from texelflow._base.version import VERSION
from texelflow._base.writing import write_file
from texelflow._runtime.backend import Backend, Tunable


class _Entry(NamedTuple):
    driver: str
    settings: Mapping[str, int]
    #: What it got wrong with every setting.
    fault: str | None = None


class _Profile(NamedTuple):
    fastest: str | None
    backends: Mapping[str, _Entry]


_NONE = _Profile(None, {})
_ignored: set[Path] = set()


def profile_path() -> Path:
    return cache_folder() / "profile.json"


def save(faults: Mapping[Tunable[Any], str | None], fastest: str) -> None:
    entries = {b.name: _Entry(_driver(b), settings_of(b), faults[b])._asdict() for b in faults}
    document = {"texelflow": VERSION, "fastest": fastest, "backends": entries}
    write_file(profile_path(), json.dumps(document, indent=2).encode() + b"\n")


def settings_of(backend: Tunable[Any]) -> dict[str, int]:
    return {setting: values[0] for setting, values in backend.choices().items()}


def tuned(backend: Backend[Any]) -> Backend[Any]:
    """The backend with the profile's settings, where there are any that still hold."""
    if not isinstance(backend, Tunable) or (entry := _entry(backend)) is None:
        return backend
    variant = backend.variant(entry.settings)
    if variant.accelerated and (fault := variant.self_test()):
        _ignore(profile_path(), f"its settings for {backend.name} fail the self-test ({fault})")
        return backend
    return variant


def fastest(gpu: Backend[Any]) -> str | None:
    """The name of the best default, if this backend's device has been timed."""
    return _read(profile_path()).fastest if isinstance(gpu, Tunable) and _entry(gpu) else None


def holds_for(backend: Backend[Any]) -> bool:
    return not isinstance(backend, Tunable) or _entry(backend) is not None


def recorded_fault(backend: Backend[Any]) -> str | None:
    entry = _entry(backend) if isinstance(backend, Tunable) else None
    return f"in `texelflow tune`, {entry.fault}" if entry and entry.fault else None


def _driver(backend: Backend[Any]) -> str:
    about = backend.describe()
    return f"{about.get('device')}, {about.get('driver')}"


def _entry(backend: Tunable[Any]) -> _Entry | None:
    entry = _read(profile_path()).backends.get(backend.name)
    if entry is None or profile_path() in _ignored:
        return None
    choices = backend.choices()
    if entry.driver != _driver(backend):
        _ignore(profile_path(), f"it is outdated: it was made for {entry.driver!r}")
    elif any(type(x) is not int or x not in choices.get(s, ()) for s, x in entry.settings.items()):
        _ignore(profile_path(), "it is damaged: a setting is not among the choices")
    else:
        return entry
    return None


@functools.cache
def _read(path: Path) -> _Profile:
    try:
        document = json.loads(path.read_bytes())
        if document["texelflow"] != VERSION:
            _ignore(path, f"it is outdated: it is from texelflow {document['texelflow']!r}")
            return _NONE
        entries = document["backends"].items()
        backends = {
            name: _Entry(e["driver"], dict(e["settings"]), e.get("fault")) for name, e in entries
        }
        if document["fastest"] not in ("cpu", *backends):
            raise ValueError(f"its fastest backend, {document['fastest']!r}, was never timed")
        return _Profile(document["fastest"], backends)
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (OSError, ValueError) as error:
        _ignore(path, f"it is damaged or unreadable ({error})")
    except (LookupError, TypeError, AttributeError, RecursionError):
        _ignore(path, "it is damaged: its JSON is not that of a profile")
    return _NONE


def _ignore(path: Path, why: str) -> None:
    _ignored.add(path)
    note = f"ignoring {path}, since {why}; run `texelflow tune` again"
    warnings.warn(note, stacklevel=1)
