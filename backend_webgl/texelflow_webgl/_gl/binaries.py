"""Keeps linked programs on disk, for a driver that has no such cache of its own."""

import contextlib
import ctypes
import hashlib
import re

from texelflow.extend import cache_folder, write_file
from texelflow_webgl._gl.functions import Functions, written_by

MAX_FILES = 2048

_GL_NUM_PROGRAM_BINARY_FORMATS, _GL_PROGRAM_BINARY_LENGTH = 0x87FE, 0x8741
_GL_PROGRAM_BINARY_RETRIEVABLE_HINT = 0x8257
_DIGEST = hashlib.sha256().digest_size


def lacks_cache(gl: Functions, version: int, driver: str) -> bool:
    """Whether it gives binaries out, and is not known to keep them itself."""
    if version < 410 or re.search("Mesa|NVIDIA", driver):
        return False
    return written_by(gl.GetIntegerv, _GL_NUM_PROGRAM_BINARY_FORMATS) > 0


class Binaries:
    """A file holds a checksum, the binary's format and the binary. Any trouble means compiling."""

    def __init__(self, gl: Functions, driver: str) -> None:
        self._gl, self._driver, self._folder = gl, driver, cache_folder() / "programs"
        with contextlib.suppress(OSError):
            files = sorted(self._folder.iterdir(), key=lambda file: -file.stat().st_mtime)
            for file in files[MAX_FILES:]:
                file.unlink()

    def _name(self, sources: object) -> str:
        return hashlib.sha256(repr((self._driver, sources)).encode()).hexdigest()

    def restore(self, program: int, sources: object) -> bool:
        """Whether there was a binary. The driver may still refuse it, and leave it unlinked."""
        self._gl.ProgramParameteri(program, _GL_PROGRAM_BINARY_RETRIEVABLE_HINT, 1)
        try:
            saved = (self._folder / self._name(sources)).read_bytes()
        except OSError:
            return False
        digest, rest = saved[:_DIGEST], saved[_DIGEST:]
        if digest != hashlib.sha256(rest).digest():  # A damaged binary can crash a driver.
            return False
        self._gl.ProgramBinary(program, int.from_bytes(rest[:4]), rest[4:], len(rest) - 4)
        self._gl.GetError()  # A format that it no longer knows is no fault of the next job.
        return True

    def keep(self, program: int, sources: object) -> None:
        length = written_by(self._gl.GetProgramiv, program, _GL_PROGRAM_BINARY_LENGTH)
        binary, format = ctypes.create_string_buffer(length), ctypes.c_uint()
        self._gl.GetProgramBinary(program, length, None, ctypes.byref(format), binary)
        rest = format.value.to_bytes(4) + binary.raw
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            write_file(self._folder / self._name(sources), hashlib.sha256(rest).digest() + rest)
