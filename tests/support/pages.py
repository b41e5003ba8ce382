"""Real Chromium, and a static file server for it."""

import contextlib
import functools
import os
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import sync_playwright

import texelflow as tx
from conftest import skip_outside_ci
from texelflow_webgl._web.launch import browser_command


def installed_browser():
    try:
        return browser_command("")[0]
    except tx.BackendError as error:
        skip_outside_ci(str(error))


@pytest.fixture(scope="module")
def chromium():
    renderer = os.environ.get("TEXELFLOW_TEST_ANGLE", "gl-egl" if os.name == "posix" else "default")
    flags = [f"--use-angle={renderer}", "--ignore-gpu-blocklist", "--enable-unsafe-swiftshader"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=installed_browser(),
            args=["--use-gl=angle", *flags],
            env=os.environ | {"EGL_PLATFORM": "surfaceless"},
        )


@pytest.fixture
def page(chromium):
    errors = []
    with contextlib.closing(chromium.new_page()) as page:
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@pytest.fixture
def site(tmp_path):
    """The address under which `tmp_path` is served."""
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(_Quiet, directory=tmp_path)
    ) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{http.server_port}/"
        http.shutdown()


def pretending(renderer=None, minimum=False):
    """A script after which WebGL has another name, or has and enforces WebGL 2's least limits."""
    return f"""
    const proto = WebGL2RenderingContext.prototype, renderer = {renderer!r:}, minimum = {int(minimum)};
    const wrap = (name, change) => {{
      const real = proto[name];
      proto[name] = function (...values) {{ return change.call(this, values, () => real.apply(this, values)); }};
    }};
    window.mostTargets = 0;
    wrap("getParameter", function ([name], real) {{
      const least = {{[this.MAX_DRAW_BUFFERS]: 4, [this.MAX_COLOR_ATTACHMENTS]: 4, [this.MAX_TEXTURE_SIZE]: 2048,
                     [this.MAX_TEXTURE_IMAGE_UNITS]: 16, [this.MAX_VIEWPORT_DIMS]: [2048, 2048]}};
      return (name === 0x9246 && renderer) || (minimum && least[name]) || real();
    }});
    wrap("drawBuffers", ([points], real) => {{ mostTargets = Math.max(mostTargets, points.length); real(); }});
    for (const [name, sides] of [["texStorage3D", 3], ["viewport", 2]]) wrap(name, (values, real) => {{
      if (minimum && Math.max(...values.slice(sides, sides + 2)) > 2048) throw new Error("too wide");
      real();
    }});
    """.replace("= None", "= null")
