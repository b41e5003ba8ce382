"""Runs a browser in a new profile, and removes both once standard input ends.

It is a process of its own, so that this happens even if the program that started it is killed.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable


def _kill_with_children(browser: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(browser.pid)], capture_output=True)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(browser.pid, signal.SIGKILL)
    browser.wait()


def keep(command: list[str]) -> None:
    ended = threading.Event()

    def end_after(wait: Callable[[], object]) -> None:
        wait()
        ended.set()

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with contextlib.ExitStack() as afterwards:
        profile = tempfile.mkdtemp(prefix="texelflow-")
        afterwards.callback(_remove, profile)
        browser = subprocess.Popen(
            [*command, f"--user-data-dir={profile}"],
            stdin=subprocess.DEVNULL,
            # It puts a socket in the first of these, and crash reports in the second.
            env=os.environ | {"TMPDIR": profile, "XDG_CONFIG_HOME": profile},
            start_new_session=True,
        )
        afterwards.callback(_kill_with_children, browser)
        for wait in (browser.wait, lambda: os.read(0, 1)):
            threading.Thread(target=end_after, args=(wait,), daemon=True).start()
        ended.wait()


def _remove(folder: str) -> None:
    for _ in range(50):  # Processes that are dying may still hold or add files.
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            return
        time.sleep(0.1)


if __name__ == "__main__":
    keep(sys.argv[1:])
