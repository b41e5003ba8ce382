"""The GLSL library of the GPU backends, and the linker that picks what a program needs from it.

Every top-level function, `const` and `#define` in the `.glsl` files is found by its name, so the
files include nothing. Constants and macros are in upper case. The code keeps to what both
GLSL 3.30 and GLSL ES 3.00 accept. A user's own GLSL joins it as a Snippet.
"""

from texelflow_shaders._linker import defines, definition, holds_loop, link, return_type, template
from texelflow_shaders._snippet import Snippet, in_users_terms, link_snippets

__all__ = [
    "Snippet",
    "defines",
    "definition",
    "holds_loop",
    "in_users_terms",
    "link",
    "link_snippets",
    "return_type",
    "template",
]
