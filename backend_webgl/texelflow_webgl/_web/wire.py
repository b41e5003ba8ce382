"""What Python and the JavaScript runtime agree on: a browser's Target, and draws as JSON."""

from importlib import resources
from typing import Any

import numpy as np

from texelflow_webgl._ir.layout import Format
from texelflow_webgl._ir.schedule import Draw
from texelflow_webgl._ir.target import Target

#: WebGL 2 promises 15 varying vectors, of which gl_FragCoord may take one.
STYLE = Target(lanes=4, largest_tile=8, es=True, max_side=2048, passed=14)
#: A browser does not say what its driver has. No GPU that is older than this is still let in.
GL_VERSION = 400


def shipped(name: str) -> str:
    return resources.files(__package__).joinpath("js", name).read_text("utf-8")


def plain_format(format: Format) -> tuple[Any, ...]:
    """Without `small`, since a browser's textures all hold 32 bits."""
    return format[:-1]


def plain_draw(draw: Draw, program: str | int) -> dict[str, Any]:
    optional = {"bands": len(draw.bands) > 1 and draw.bands, "checked": draw.checked}
    return {
        "program": program,
        "words": np.frombuffer(draw.arguments, np.int32).tolist(),
        "inputs": draw.inputs,
        "output": draw.output,
        "extent": draw.extent,
        "load": round(draw.load, 3),
        **{name: value for name, value in optional.items() if value},
    }
