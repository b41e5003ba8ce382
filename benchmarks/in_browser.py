"""Times TensorFlow.js, onnxruntime-web and exported models, each in a new headless Chromium."""

import base64
import contextlib
import functools
import gzip
import os
import shutil
import sys
import threading
from collections.abc import Iterator
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
from playwright.sync_api import Page, sync_playwright

import sources
import texelflow as tx
from inputs import Array
from texelflow_webgl._web.launch import browser_command
from timing import PLAN, CannotRun, Timing
from workloads import Job

TFJS = "4.22.0"
ONNXRUNTIME_WEB = "1.30.0"
_FLAGS = [
    "--use-gl=angle",
    # On Linux, EGL reaches the driver that `webgl` uses, and needs no display.
    f"--use-angle={'gl-egl' if sys.platform == 'linux' else 'default'}",
    "--ignore-gpu-blocklist",
    "--disable-gpu-watchdog",
    "--disable-gpu-shader-disk-cache",
]


def tfjs(job: Job, backend: str) -> Timing:
    scripts = [sources.npm(f"@tensorflow/tfjs@{TFJS}", "dist/tf.min.js")]
    if backend == "wasm":
        package = f"@tensorflow/tfjs-backend-wasm@{TFJS}"
        scripts.append(sources.npm(package, "dist/tf-backend-wasm.js"))
    return _time(job, f"tfjs-{backend}", scripts, job.model)


def onnxruntime_web(job: Job) -> Timing:
    script = sources.npm(f"onnxruntime-web@{ONNXRUNTIME_WEB}", "dist/ort.webgl.min.js")
    return _time(job, "onnxruntime-web", [script], job.model)


def export(job: Job) -> Timing:
    with sources.scratch_folder() as folder, tx.backend("cpu"):
        try:
            tx.export(tx.load_model(job.model), job.feeds[0]["x"], to=folder)
        except Exception as error:
            raise CannotRun(f"{type(error).__name__}: {error}") from error
        script = Path(folder, "model.js")
        timing = _time(job, "export", [], script)
        timing.script_bytes = len(gzip.compress(script.read_bytes()))
    return timing


def _time(job: Job, library: str, scripts: list[Path], model: Path | None) -> Timing:
    with sources.scratch_folder() as scratch, _new_page(Path(scratch)) as page:
        for script in scripts:
            page.add_script_tag(url=_url(script))
        order = {
            "library": library,
            "kind": job.kind,
            "model": model and _url(model),
            "steps": [list(step) for step in job.steps],
            "feeds": [_served(feed, Path(scratch, f"feed{n}")) for n, feed in enumerate(job.feeds)],
            "weights": _served(job.weights, Path(scratch, "weights")),
            "plan": PLAN,
        }
        reply = page.evaluate("async order => (await import('./page.js')).race(order)", order)
        setup = {"Chromium": page.context.browser.version, **reply["setup"]}
    if "error" in reply:
        raise CannotRun(reply["error"])
    outputs = [np.frombuffer(base64.b64decode(text), np.float32) for text in reply["outputs"]]
    return Timing(reply["first"], reply["warm"], outputs, setup)


def _url(path: Path) -> str:
    return "/" + path.relative_to(sources.CACHE).as_posix()


def _served(arrays: dict[str, Array], folder: Path) -> list[dict[str, Any]]:
    folder.mkdir()
    for name, array in arrays.items():
        array.tofile(folder / name)
    return [
        {"name": name, "url": _url(folder / name), "dtype": a.dtype.name, "shape": list(a.shape)}
        for name, a in arrays.items()
    ]


class _Handler(SimpleHTTPRequestHandler):
    def end_headers(self) -> None:
        # An isolated page gets wasm threads and a fine clock.
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")
        self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        super().end_headers()

    def log_message(self, *arguments: Any) -> None:
        pass


@contextlib.contextmanager
def _new_page(folder: Path) -> Iterator[Page]:
    shutil.copy(Path(__file__).with_name("page.js"), folder)
    (folder / "index.html").write_text("<!doctype html><meta charset=utf-8>")
    program, *flags = browser_command(os.environ.get("TEXELFLOW_BROWSER", ""))
    handler = functools.partial(_Handler, directory=sources.CACHE)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, sync_playwright() as playwright:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            environment = {"EGL_PLATFORM": "surfaceless", **os.environ}
            browser = playwright.chromium.launch(
                executable_path=program, args=_FLAGS + flags, env=environment
            )
            page = browser.new_page()
            page.goto(f"http://127.0.0.1:{server.server_port}{_url(folder)}/")
            yield page
            browser.close()
        finally:
            server.shutdown()
