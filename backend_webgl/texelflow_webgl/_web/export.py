"""Writes the folder of `tx.export`."""

import json
import re
import string
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from texelflow import TracingError
from texelflow.extend import DTYPES, Array, DType, Frozen, Spec, freeze, write_file
from texelflow_webgl._ir.hardware import SOFTWARE
from texelflow_webgl._ir.values import webgl
from texelflow_webgl._web.blobs import blob, halved
from texelflow_webgl._web.variants import Variants, value_range
from texelflow_webgl._web.wire import STYLE, shipped

_MARK = "Written by texelflow export."
_BLOB_NAME = re.compile(r"(weights|recorded)-[0-9a-f]{16}\.bin")
#: The seed of the recorded call. model.js gives the nth random op the key (seed, n).
_SEED = 1
#: The share of an output's largest magnitude that rounded weights may cost without a warning.
_HALF_TOLERANCE = 0.02


def _json(value: object) -> str:
    """ASCII that is inert within a script, whatever names it holds."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _joined(*names: str) -> str:
    """Modules as one, without their comments and their imports of each other."""
    text = re.sub(r"/\*\*.*?\*/ ?", "", "".join(map(shipped, names)), flags=re.DOTALL)
    lines = (line.strip().removeprefix("export ") for line in text.splitlines())
    return "".join(f"{line}\n" for line in lines if line and not line.startswith(("//", "import ")))


def _filled(name: str, **values: str) -> bytes:
    return string.Template(shipped(name)).substitute(values, mark=_MARK).encode()


def _with_constants(frozen: Frozen, arrays: Sequence[Array]) -> Frozen:
    pairs = zip(frozen.graph.constants.items(), arrays, strict=True)
    constants = {slot: (spec, x.astype(old.dtype)) for (slot, (spec, old)), x in pairs}
    return replace(frozen, graph=replace(frozen.graph, constants=constants))


def _warn_of_rounding(frozen: Frozen, exact: Sequence[Array], rounded: Sequence[Array]) -> None:
    for name, want, got in zip(frozen.outputs, exact, rounded, strict=True):
        if want.dtype.kind in "fc":
            allowed = _HALF_TOLERANCE * np.abs(want).max(initial=0, where=np.isfinite(want))
            close = np.allclose(got, want, 0, allowed, equal_nan=True)
        else:
            close = np.array_equal(got, want)
        if not close:
            warnings.warn(
                f"float16 weights change the output {name!r} by more than {_HALF_TOLERANCE:.0%} of "
                "its largest value on these inputs; consider float32",
                stacklevel=5,
            )
            return


def _typed_array(dtype: DType) -> str:
    info = DTYPES[dtype]
    if info.kind == "integer":
        return f"{'Big' * (info.bits == 64)}{'Int' if info.signed else 'Uint'}{info.bits}Array"
    return "Uint8Array" if info.kind == "bool" else "Float32Array"


def _types(frozen: Frozen, results: Sequence[Array]) -> bytes:
    def spec(name: str, x: Array) -> str:
        shape, dtype = Spec.exactly(x)
        return f"name: {_json(name)}; shape: {_json(shape)}; dtype: {_json(dtype)}"

    inputs = {x.name: "Values | Picture" if x.picture else "Values" for x in frozen.inputs}
    outputs = zip(frozen.outputs, results, strict=True)
    return _filled(
        "model.d.ts.in",
        optional="?" * (not inputs),
        lone=" | Picture" * ([*inputs.values()] == ["Values | Picture"]),
        listed=", ".join(inputs.values()),
        named="; ".join(f"{_json(name)}: {kind}" for name, kind in inputs.items()),
        inputs=", ".join(f"{{ {spec(x.name, x.example)} }}" for x in frozen.inputs),
        outputs=", ".join(
            f"{{ {spec(name, y)}; data: {_typed_array(Spec.exactly(y).dtype)} }}"
            for name, y in outputs
        ),
    )


def _files(
    frozen: Frozen, title: str, half: bool, image_range: Sequence[float] | None
) -> dict[str, bytes]:
    """Those that name others come after them."""
    variants = Variants(frozen, image_range)
    if variants.side > STYLE.max_side:
        warnings.warn(
            f"a tensor is so large that this model needs textures {variants.side} wide, and "
            f"WebGL 2 promises {STYLE.max_side}; a browser with less will refuse it",
            stacklevel=4,
        )
    seeds = [np.array([_SEED, i], np.int32) for i in range(frozen.seeds)]
    constants, results = [x for _, x in frozen.graph.constants.values()], frozen.on_cpu(seeds)
    if half:
        constants, exact = list(map(halved, constants)), results
        results = _with_constants(frozen, constants).on_cpu(seeds)
        _warn_of_rounding(frozen, exact, results)

    files: dict[str, bytes] = {}
    inputs = [
        {
            "name": x.name,
            **Spec.exactly(x.example)._asdict(),
            "limits": x.limits,
            "picture": x.picture and [*x.picture, *value_range(x, image_range)],
        }
        for x in frozen.inputs
    ]
    outputs = zip(frozen.outputs, results, strict=True)
    description = {
        "inputs": inputs,
        "outputs": [{"name": name, **Spec.exactly(y)._asdict()} for name, y in outputs],
        "seeds": frozen.seeds,
        "weights": blob("weights", [*constants, *frozen.state], files),
        "software": SOFTWARE,
        **variants.plain(),
    }
    recorded = blob("recorded", [*(x.example for x in frozen.inputs), *results], files)
    files["model.d.ts"] = _types(frozen, results)
    files["model.js"] = (
        f"// {_MARK} model.d.ts describes its use.\n"
        f"{_joined('runtime.js', 'tensors.js', 'blobs.js', 'inputs.js', 'model.js')}"
        f"const DESCRIPTION = {_json(description)};\n"
        "export const load = ({ base = import.meta.url } = {}) => loadModel(DESCRIPTION, base);\n"
    ).encode()
    record = {"title": title, "seed": _SEED, "half": half, "inputs": inputs, "recorded": recorded}
    files["index.html"] = _filled(
        "index.html.in",
        style=shipped("page.css"),
        script=_joined("blobs.js", "views.js", "page.js"),
        record=_json(record),
    )
    return files


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    for file in (folder / name for name in files if not _BLOB_NAME.fullmatch(name)):
        if file.exists() and _MARK.encode() not in file.read_bytes()[:200]:
            raise FileExistsError(f"{file} is not from an export; move it, or use another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        write_file(folder / name, data)
    for file in list(folder.iterdir()):
        if _BLOB_NAME.fullmatch(file.name) and file.name not in files:
            file.unlink()


def export(
    function: Callable[..., Any],
    inputs: Sequence[Any],
    folder: Path,
    half: bool,
    image_range: Sequence[float] | None,
) -> None:
    try:
        frozen = freeze(function, inputs, webgl)
    except TracingError as error:
        message = f"only what `jit` can trace whole can be exported, and {error}"
        raise TracingError(message).with_traceback(error.__traceback__) from None
    title = getattr(function, "name", None) or getattr(function, "__name__", "")
    if not isinstance(title, str) or title in ("", "<lambda>"):
        title = "Exported model"
    _write(folder, _files(frozen, title, half, image_range))
