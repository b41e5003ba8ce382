"""Rewrites every list that follows from the code: `python scripts/update_lists.py`.

Run it after adding a kernel, an op, or anything else that is public.
"""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
EVERY_OP = ROOT / "core" / "texelflow" / "_ops" / "every.py"
PINNED = ROOT / "tests" / "public_surface.txt"
KERNEL_PAGE = ROOT / "docs" / "kernels.md"
PRIMITIVE_PAGE = ROOT / "docs" / "primitives.md"
MANUAL = ROOT / "docs" / "ops.md"


def with_every_module(source: str) -> str:
    """The imports are spelled out, since type checkers and editors would not follow a loop."""
    modules = sorted(path.stem for path in EVERY_OP.parent.glob("[!_]*.py") if path != EVERY_OP)
    lines = "".join(f"from texelflow._ops.{module} import *\n" for module in modules)
    return re.sub(r"(from texelflow\._ops\.\w+ import \*\n)+", lines, source)


def _write(path: Path, text: str) -> None:
    if path.read_text("utf-8") != text:
        path.write_text(text, "utf-8", newline="\n")
        print(f"Updated {path}")


def main() -> None:
    _write(EVERY_OP, with_every_module(EVERY_OP.read_text("utf-8")))
    # These import texelflow, which needs that file first.
    from kernel_page import page
    from op_table import with_every_op
    from primitive_page import contracts
    from public_surface import lost, surface

    lines, pinned = list(surface()), PINNED.read_text("utf-8").splitlines()
    if gone := lost(pinned, lines):
        sys.exit(
            f"{PINNED.name} may only grow, and these lines no longer hold:\n  "
            + "\n  ".join(gone)
            + "\nRestore them. Delete a line by hand only if it was never released."
        )
    lines += sorted(set(pinned).difference(lines))  # Signatures as they were before they grew.
    _write(PINNED, "".join(f"{line}\n" for line in lines))
    _write(MANUAL, with_every_op(MANUAL.read_text("utf-8")))
    _write(KERNEL_PAGE, page())
    _write(PRIMITIVE_PAGE, contracts())


if __name__ == "__main__":
    main()
