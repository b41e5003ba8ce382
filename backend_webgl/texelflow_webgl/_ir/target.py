"""All that tells one device, or one backend on it, from another. No kernel knows a driver."""

from contextvars import ContextVar
from typing import NamedTuple


class Target(NamedTuple):
    """The limits default to what OpenGL 3.3 and WebGL 2 guarantee."""

    #: Columns to a texel: 4 packed, 1 unpacked.
    lanes: int
    #: The most rows that one invocation writes.
    largest_tile: int
    #: Whether passes are compute shaders rather than fragment shaders.
    compute: bool = False
    #: Whether the dialect is GLSL ES 3.00 rather than desktop GLSL.
    es: bool = False
    #: Of a texture.
    max_side: int = 1024
    #: Texture units of one shader.
    samplers: int = 16
    #: The vectors of arguments that come from the vertex shader. The others are uniforms.
    passed: int = 15
    #: Whether texels are read by sampling at their centres, rather than with texelFetch.
    sampled: bool = True
    #: Whether the driver silently ends a shader's loops after 65,535 steps, as llvmpipe does.
    caps_loops: bool = False
    #: Whether textures are a few texels wide, so that the fragments which a CPU shades together
    #: are neighbours in the tensor too. A GPU would pad each row.
    narrow: bool = False
    #: The invocations that fill the device. A loop that has fewer is cut into parts.
    threads: int = 1024
    #: The most in one submission, counted in multiply-adds of a texel. This much is about 7 GFLOP,
    #: or 0.2 s on a slow integrated GPU. Windows resets a GPU after 2 s.
    most_work: int = 2**31


#: That of the backend for which kernels are describing their passes.
TARGET: ContextVar[Target] = ContextVar("target")


def lanes() -> int:
    return TARGET.get().lanes


def texel_count(columns: int) -> int:
    return -(-columns // lanes())


def starts_texel(column: int) -> bool:
    return column % lanes() == 0
