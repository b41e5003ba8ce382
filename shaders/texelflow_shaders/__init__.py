"""The GLSL library of the GPU backends, and the linker that picks what a program needs from it.

Every top-level function, `const` and `#define` in the `.glsl` files is found by its name, so the
files include nothing. Constants and macros are in upper case. The code keeps to what both
GLSL 3.30 and GLSL ES 3.00 accept.
"""

from texelflow_shaders._linker import (
    defines,
    definition,
    holds_loop,
    isolated,
    link,
    return_type,
    template,
)

__all__ = ["defines", "definition", "holds_loop", "isolated", "link", "return_type", "template"]
