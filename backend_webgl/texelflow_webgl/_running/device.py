"""What a backend needs of the place where its draws run."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from texelflow.extend import Array
from texelflow_webgl._ir.hardware import Hardware
from texelflow_webgl._ir.layout import Format
from texelflow_webgl._ir.schedule import Draw, Shader
from texelflow_webgl._running.programs import Programs

#: Callers wait once this many submissions' worth is queued, so that Ctrl-C leaves little behind.
MAX_BACKLOG = 4


@dataclass(eq=False)
class Texture:
    """It is released with its last reference."""

    format: Format

    def __post_init__(self) -> None:
        self.nbytes = self.format.nbytes


class Draws(tuple[Draw, ...]):
    """Those that are handed over together."""

    #: What their device has worked out for them.
    prepared: Any = None

    def __init__(self, draws: Iterable[Draw]) -> None:
        self.passes = sum(len(draw.bands) for draw in self)
        self.load = sum(len(draw.bands) * draw.load for draw in self)
        self.checked = any(draw.checked for draw in self)


_Texture = TypeVar("_Texture", bound=Texture)


class Device(ABC, Generic[_Texture]):
    """Does work in the order in which any thread handed it over.

    Work that fails marks its outputs and all that is computed from them, and reading those raises.
    """

    renderer: str
    driver: str
    hardware: Hardware
    max_side: int
    render_targets: int
    samplers: int
    counters: Counter[str]
    programs: Programs[Any]

    @property
    def caps_loops(self) -> bool:
        return "llvmpipe" in self.renderer

    @property
    @abstractmethod
    def forked(self) -> bool:
        """Whether it belongs to the parent of this process."""

    @abstractmethod
    def require_same_process(self) -> None: ...

    @abstractmethod
    def allocate(self, format: Format) -> _Texture:
        """A refusal raises MemoryError, here or on reading."""

    @abstractmethod
    def compile(self, shaders: Iterable[Shader]) -> None:
        """Ahead of their first draws, and at once where the driver can."""

    @abstractmethod
    def drop_programs(self) -> None: ...

    @abstractmethod
    def write(self, texture: _Texture, parts: Sequence[Array]) -> None:
        """Fill the first rows of the first layer with those of the parts, which must not change."""

    @abstractmethod
    def draw(self, draws: Draws, textures: Sequence[_Texture], first_written: int) -> None:
        """Run passes that only read the textures before `first_written`."""

    @abstractmethod
    def read(self, textures: Sequence[_Texture]) -> list[Array]:
        """All texels of each, as (layers, height, width, lanes)."""

    @abstractmethod
    def finish(self) -> None: ...
