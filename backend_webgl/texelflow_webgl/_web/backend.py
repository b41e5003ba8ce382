"""The `browser` backend: the packed shaders on a real browser's WebGL 2."""

import atexit
import contextlib
import os
import sys
import urllib.parse
from collections.abc import Mapping
from typing import Any

from texelflow.extend import BackendError, import_extra
from texelflow_webgl._running.pool import Pool
from texelflow_webgl._shader_backend import ShaderBackend
from texelflow_webgl._web.wire import GL_VERSION, STYLE

import_extra("websockets.asyncio.server", "browser", "the browser backend")

from texelflow_webgl._web.device import BrowserDevice  # noqa: E402
from texelflow_webgl._web.launch import Browser, browser_command  # noqa: E402
from texelflow_webgl._web.link import Link  # noqa: E402


def _address() -> tuple[str, int]:
    text = os.environ.get("TEXELFLOW_BROWSER_ADDRESS", "")
    with contextlib.suppress(ValueError):
        parts = urllib.parse.urlsplit(f"//{text}")
        if parts.netloc == text:
            return parts.hostname or "127.0.0.1", parts.port or 0
    raise BackendError(f"TEXELFLOW_BROWSER_ADDRESS must be HOST, HOST:PORT or :PORT, got {text!r}")


def _awaited(link: Link) -> dict[str, Any]:
    print(f"Open this address in a browser: {link.url}", file=sys.stderr, flush=True)
    while (greeting := link.greeting(3600)) is None or "error" in greeting:
        if greeting:
            print(
                f"Try another, since in that one {greeting['error']}", file=sys.stderr, flush=True
            )
    return greeting


class BrowserBackend(ShaderBackend):
    _device: BrowserDevice

    def __init__(self) -> None:
        chosen = os.environ.get("TEXELFLOW_BROWSER", "")
        address = _address()
        self.exclusive = chosen == "wait" or address[1] != 0
        with contextlib.ExitStack() as opened:
            link = opened.enter_context(contextlib.closing(Link(*address)))
            if chosen == "wait":
                greeting = _awaited(link)
            else:
                browser = Browser(browser_command(chosen), link)
                greeting = opened.enter_context(contextlib.closing(browser)).greeting
            device = BrowserDevice(link, greeting)
            style = STYLE._replace(largest_tile=8 if device.render_targets >= 8 else 4)
            super().__init__(device, Pool(device), style, GL_VERSION)
            atexit.register(self._close, opened.pop_all())

    def _close(self, opened: contextlib.ExitStack) -> None:
        if not self._device.forked:
            self._device.gone = "the browser was closed for Python's exit"
            opened.close()

    def counters(self) -> Mapping[str, int]:
        return {**super().counters(), "round trips": self._device.counters["round trips"]}

    def show_progress(self, text: str, share: float) -> None:
        self._device.show_progress(text, share)
