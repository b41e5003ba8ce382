"""Where texelflow keeps what it has found out about this machine."""

import os
import sys
from pathlib import Path


def cache_folder() -> Path:
    """`TEXELFLOW_CACHE`, or else a folder among the user's caches. It may not exist yet."""
    if chosen := os.environ.get("TEXELFLOW_CACHE"):
        return Path(os.path.expanduser(chosen))
    usual = {
        "win32": os.environ.get("LOCALAPPDATA") or "~/AppData/Local",
        "darwin": "~/Library/Caches",
    }.get(sys.platform, "~/.cache")
    return Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or usual), "texelflow")
