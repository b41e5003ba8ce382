"""Text for the terminal and for JSON."""

import contextlib
import math
import sys
from collections.abc import Iterable, Iterator, Sequence


def printable(text: object) -> str:
    """With control characters spelled out, so that a name from a file cannot steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


@contextlib.contextmanager
def printable_errors() -> Iterator[None]:
    """Around code whose errors may quote a file. A traceback shows their causes too."""
    outer = sys.exception()
    try:
        yield
    except Exception as error:
        link: BaseException | None = error
        seen = {id(outer)}
        while link is not None and id(link) not in seen:
            seen.add(id(link))
            if not isinstance(link, KeyError):  # That one shows its key's repr.
                link.args = tuple(printable(x) if isinstance(x, str) else x for x in link.args)
            link = link.__cause__ or link.__context__
        raise


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def json_number(value: float) -> float | str:
    """JSON has no "inf", "-inf" or "nan", so those are text."""
    return value if math.isfinite(value) else str(value)
