"""`export`."""

import os
from collections.abc import Callable, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Literal

import numpy as np


def export(
    function: Callable[..., Any],
    /,
    *inputs: Any,
    to: str | os.PathLike[str],
    weights: Literal["float32", "float16"] = "float32",
    image_range: Sequence[float] | None = None,
) -> None:
    """Write a model or a function as a folder that runs in a browser, from any static file server.

    It holds model.js, model.d.ts, the weights and index.html, and runs at the shapes of `inputs`.
    Those are recorded, so that the page can check its result against Python's. Random ops draw
    anew on each call, and variables that are assigned keep their state in the page. What is not
    static raises TracingError, and then nothing is written. It needs no GL and no browser.

    `weights="float16"` halves the download. `image_range` gives the values of black and white for
    a picture in the page: by default 0 and 1, or 0 and 255 for an integer input that holds those.
    """
    if not callable(function):
        raise TypeError(f"export takes a function or a loaded model, got {function!r:.80}")
    if weights not in ("float32", "float16"):
        raise ValueError(f"weights must be 'float32' or 'float16', got {weights!r}")
    if image_range is not None:
        ends = np.asarray(image_range, float)
        if ends.shape != (2,) or not np.isfinite(ends).all():
            raise ValueError(f"image_range must be two numbers, got {image_range!r}")
        image_range = ends.tolist()
    write = entry_points(group="texelflow.exporters")["web"].load()
    write(function, inputs, Path(to), weights == "float16", image_range)
