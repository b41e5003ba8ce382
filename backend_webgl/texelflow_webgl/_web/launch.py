"""Finds an installed Chromium, Chrome or Edge, and has it open a link's page without a window."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from typing import Any

from texelflow.extend import BackendError, printable
from texelflow_webgl._web import keeper
from texelflow_webgl._web.link import Link

_START_SECONDS = 60
_COMMANDS = ("chromium", "chromium-browser", "google-chrome", "chrome", "microsoft-edge", "msedge")
_MAC_NAMES = ("Chromium", "Google Chrome", "Microsoft Edge")
_WINDOWS_FOLDERS = ("%ProgramFiles%", "%ProgramFiles(x86)%", "%LocalAppData%")
_WINDOWS_FILES = (r"Google\Chrome\Application\chrome.exe", r"Microsoft\Edge\Application\msedge.exe")
_FLAGS = """
    --headless --enable-gpu --ignore-gpu-blocklist --enable-unsafe-swiftshader
    --disable-gpu-watchdog --disable-background-timer-throttling --disable-dev-shm-usage
    --no-first-run --no-proxy-server --disable-extensions --disable-breakpad --disable-sync
    --disable-background-networking --disable-component-update --disable-quic
    --password-store=basic --use-mock-keychain
"""
# The GPU, and else the browser's own software. On Linux only EGL needs no display.
_RENDERERS = ("gl-egl" if sys.platform == "linux" else "default", "swiftshader")


def browser_command(chosen: str) -> list[str]:
    """`chosen` is empty, a program, or a program and its flags."""
    if chosen:
        words = [chosen] if shutil.which(chosen) else shlex.split(chosen, posix=os.name == "posix")
        if found := words and shutil.which(words[0].strip('"')):
            return [found, *words[1:]]
        raise BackendError(f"TEXELFLOW_BROWSER is {chosen!r}, which is no program and not 'wait'")
    places = [
        *_COMMANDS,
        *(f"/Applications/{name}.app/Contents/MacOS/{name}" for name in _MAC_NAMES),
        *(os.path.expandvars(rf"{a}\{b}") for b in _WINDOWS_FILES for a in _WINDOWS_FOLDERS),
    ]
    for found in filter(None, map(shutil.which, places)):
        return [found]
    raise BackendError(
        "found no Chromium, Chrome or Edge; install one, set TEXELFLOW_BROWSER to its path, or set "
        "that to 'wait' and open the printed address in any browser"
    )


class Browser:
    """A running browser whose page has a working WebGL 2."""

    def __init__(self, command: Sequence[str], link: Link) -> None:
        for renderer in _RENDERERS:
            self._start(command, renderer, link.url)
            try:
                self.greeting = self._greeting(command[0], link)
            except BaseException:
                self.close()
                raise
            if "error" not in self.greeting:
                return
            self.close()
        raise BackendError(f"in {command[0]}, {self.greeting['error']}")

    def _start(self, command: Sequence[str], renderer: str, url: str) -> None:
        flags = [*_FLAGS.split(), "--use-gl=angle", f"--use-angle={renderer}"]
        if sys.platform == "linux" and os.geteuid() == 0:
            flags.append("--no-sandbox")  # Chromium refuses root otherwise. It opens only our page.
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._keeper = subprocess.Popen(
            [sys.executable, "-I", "-S", keeper.__file__, command[0], *flags, *command[1:], url],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            env={"EGL_PLATFORM": "surfaceless", **os.environ},
            # Out of Ctrl-C's reach, which the program may survive.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        if sys.platform != "win32" and (pipe := self._keeper.stdin):
            os.register_at_fork(after_in_child=pipe.close)  # Else a child would keep it alive.

    def _greeting(self, program: str, link: Link) -> dict[str, Any]:
        deadline = time.monotonic() + _START_SECONDS
        while (greeting := link.greeting(0.2)) is None:
            if self._keeper.poll() is not None or time.monotonic() > deadline:
                self._log.seek(0)
                lines = self._log.read().decode(errors="replace").splitlines()[-5:]
                how = "ended" if self._keeper.poll() is not None else f"ran for {_START_SECONDS} s"
                raise BackendError(
                    "\n".join(map(printable, [f"{program} {how} and opened no page", *lines]))
                )
        return greeting

    def close(self) -> None:
        self._keeper.communicate()
        self._log.close()
