"""The GL functions that moderngl lacks, or wraps in work that a draw can do without."""

import ctypes
from collections.abc import Callable
from typing import Any

#: These may take long, so other threads run meanwhile. Letting go of the GIL would slow the rest.
_LONG = {"CompileShader", "LinkProgram", "GetProgramiv", "ProgramBinary"}


class Functions:
    """`gl.UseProgram` is glUseProgram. A Python int is passed as a 32-bit one."""

    def __init__(self, load: Callable[[str], int]) -> None:
        self._load = load

    def __getattr__(self, name: str) -> Any:
        if not (address := self._load(f"gl{name}")):
            raise RuntimeError(f"the driver lacks gl{name}")
        prototype = ctypes.CFUNCTYPE if name in _LONG else ctypes.PYFUNCTYPE
        function = self.__dict__[name] = prototype(ctypes.c_int)(address)
        return function


def written_by(function: Callable[..., object], *arguments: int) -> int:
    """The number that a function writes through its last argument."""
    result = ctypes.c_int()
    function(*arguments, ctypes.byref(result))
    return result.value
