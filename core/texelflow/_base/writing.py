"""The one way in which texelflow writes a file: whole, or not at all."""

import contextlib
import errno
import os
import stat
import sys
from pathlib import Path

from texelflow._base.sharing import when_free

# The file may be writable all the same: its folder is not, or it is a mount, as in a container.
_CANNOT_RENAME = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)


def write_file(path: str | os.PathLike[str], data: bytes) -> None:
    """Write a file so that a reader, a full disk or a kill finds the earlier one or the new one.

    A link is followed, and an earlier file hands on its permissions. What no rename can replace is
    written in place: a pipe, a device, /dev/stdout, a file in a folder that is not writable, or
    on Windows one that another program keeps open.
    """
    path = Path(path)
    try:
        if (descriptor := _descriptor_named(path)) is not None:
            _write_to_descriptor(descriptor, data)
        elif not path.exists():
            replace_file(Path(os.path.realpath(path)), data)
        elif not (path.is_file() and _replaced(path.resolve(), data)):
            path.write_bytes(data)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def replace_file(path: Path, data: bytes, *, via: str = "", like: Path | None = None) -> None:
    """Rename a finished file to `path`, in place of whatever has that name, even a link.

    Until then it is named `via`, which only one writer at a time may use. It gets the owner and the
    permissions of `like`, or else of the file that it replaces.
    """
    unfinished = path.with_name(via or f".texelflow-{os.urandom(8).hex()}.unfinished")
    try:
        unfinished.unlink(missing_ok=True)
        # Unbuffered, since a child that is forked meanwhile would write out its copy of a buffer.
        with unfinished.open("xb", buffering=0) as file:
            _copy_access(like or path, unfinished)
            _write_all(file.fileno(), data)
            os.fsync(file.fileno())
        when_free(lambda: os.replace(unfinished, path))
    except BaseException:
        with contextlib.suppress(OSError):
            unfinished.unlink()
        raise
    _sync_folder(path.parent)


def _replaced(file: Path, data: bytes) -> bool:
    os.close(os.open(file, os.O_WRONLY))  # A rename would pass over its write protection.
    try:
        replace_file(file, data)
    except OSError as error:
        if error.errno not in _CANNOT_RENAME:
            raise
        return False
    return True


def _descriptor_named(path: Path) -> int | None:
    """1 for /dev/stdout, and so on. They lead on to a file if the shell has redirected them."""
    for _ in range(40):  # As many links as Linux follows.
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            return None
        path = path.parent / path.readlink()
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))


def _write_to_descriptor(descriptor: int, data: bytes) -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    _write_all(descriptor, data)


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def _copy_access(source: Path, target: Path) -> None:
    # There may be no source, and some file systems keep no owners or permissions.
    with contextlib.suppress(OSError):
        status = source.stat()
        if sys.platform != "win32":
            for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
                with contextlib.suppress(OSError):  # Only root may give a file away.
                    os.chown(target, owner, group)
            target.chmod(stat.S_IMODE(status.st_mode) & 0o777)


def _sync_folder(folder: Path) -> None:
    with contextlib.suppress(OSError):  # Windows and some file systems cannot.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
