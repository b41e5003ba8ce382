"""One run of the default level on the real code: what each case reaches, and what it gives."""

import functools
import hashlib
import re
import sys
import threading
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import texelflow as tx
from mutation.sites import NUMPY, SHADERS, edited, folder_of, glsl_sites
from texelflow_conformance import Case, run_case
from texelflow_conformance._checks import CALLS
from texelflow_conformance._trial import Trial

#: Lines as (file, number): all that a shader holds, or one of Python.
Piece = frozenset[tuple[str, int]]


class Record(NamedTuple):
    case_id: str
    digest: str
    seconds: float
    pieces: frozenset[Piece]


def digest_of(case: Case, backend: str) -> str:
    """Stands for the bits of the result. Most checks give it without their costly reference."""
    if case.check in ("error", "gradient"):
        result = run_case(case, backend)
        return f"{result.status} {result.error}"
    example, digest = case.example, hashlib.sha1()
    trial = Trial(example.kernel, example.inputs, case.check, example.computed)
    try:
        with tx.backend(backend):
            outputs = CALLS[case.check](trial)
    except Exception as error:
        return f"raised {type(error).__name__}"
    for y in outputs:
        bits = np.where(np.isnan(y), np.nan, y) if y.dtype.kind == "f" else y
        digest.update(f"{y.dtype}{y.shape}".encode())
        digest.update(repr(y.tolist()).encode() if y.dtype == object else bits.tobytes())
    return digest.hexdigest()


def _records(
    cases: Sequence[Case], backend: str, reached: set[Piece], forget: Callable[[], None]
) -> list[Record]:
    records = []
    for case in cases:
        reached.clear()
        forget()
        start = time.process_time()
        digest = digest_of(case, backend)
        records.append(Record(case.id, digest, time.process_time() - start, frozenset(reached)))
    return records


def _numpy_records(cases: Sequence[Case]) -> list[Record]:
    import texelflow_cpu  # noqa: F401

    folder, reached = folder_of(NUMPY), set[Piece]()
    prefix = str(folder)
    caches = [
        value
        for name, module in sys.modules.items()
        if name.startswith(NUMPY)
        for value in vars(module).values()
        if hasattr(value, "cache_info") and value.cache_info().maxsize
    ]

    @functools.cache
    def piece(path: str, line: int) -> Piece:
        return frozenset([(Path(path).relative_to(folder.parent).as_posix(), line)])

    def trace(frame, event, argument):
        if not frame.f_code.co_filename.startswith(prefix):
            return None
        reached.add(piece(frame.f_code.co_filename, frame.f_lineno))
        return trace

    def forget() -> None:
        for cache in caches:
            cache.cache_clear()

    threading.settrace(trace)
    sys.settrace(trace)
    return _records(cases, "cpu", reached, forget)


def _shader_records(
    cases: Sequence[Case], backend: str, sources: Mapping[str, str]
) -> list[Record]:
    """Each line with a site gets a comment, which linking and renaming carry into the programs."""
    marked = {file: source for file, source in sources.items() if file.startswith(SHADERS)}
    lines, reached = [], set[Piece]()
    for file, source in marked.items():
        starts = {site.lines[0]: site.start for site in glsl_sites(file, source)}
        for line, start in sorted(starts.items(), reverse=True):
            marked[file] = f"{marked[file][:start]} /*{len(lines)}*/{marked[file][start:]}"
            lines.append((file, line))

    @functools.cache
    def piece(shader) -> Piece:
        marks = re.findall(r"/\*(\d+)\*/", f"{shader.vertex}{shader.source}")
        return frozenset(
            [("program", zlib.crc32(shader.source.encode())), *(lines[int(mark)] for mark in marks)]
        )

    with edited(SHADERS, marked):
        from texelflow_webgl._gl.device import GlDevice

        draw = GlDevice.draw

        def watched(device, draws, *others):
            reached.update(piece(each.shader) for each in draws)
            draw(device, draws, *others)

        GlDevice.draw = watched
        return _records(cases, backend, reached, lambda: None)


def record(cases: Sequence[Case], backend: str, sources: Mapping[str, str]) -> list[Record]:
    """Leaves its probes in place, so it needs a process of its own."""
    return _numpy_records(cases) if backend == "cpu" else _shader_records(cases, backend, sources)
