"""Files of one JSON value to a line, plain or gzipped. A small one cannot take much memory."""

import gzip
import io
import json
import zlib
from collections.abc import Generator, Iterable
from functools import partial
from pathlib import Path
from typing import IO, Any

# What a gzipped file may unpack to: a fixed allowance, and so much for each of its own bytes.
MAX_BYTES, BYTES_PER_BYTE = 512 * 2**20, 32
MAX_ITEMS, ITEMS_PER_BYTE = 2**21, 2

_PIECE = 2**20
# Each line, list, object and further element costs far more memory than its characters.
_ITEM_MARKS = b"\n\r,[{"
_OTHER_BYTES = bytes(set(range(256)) - set(_ITEM_MARKS))
# No token but a string is longer, so a fault this far before a cut is not of the cut's making.
_LONGEST_TOKEN = 32


def zipped(data: bytes) -> bytes:
    """As gzip that `read_lines` takes: data that would shrink past the limits is only stored."""
    packed = gzip.compress(data, mtime=0)
    pieces = iter(partial(io.BytesIO(data).read, _PIECE), b"")
    return gzip.compress(data, 0, mtime=0) if _exceeded(pieces, len(packed)) else packed


def read_lines(path: Path) -> Generator[tuple[int, Any], None, None]:
    """The number and the value of each line that is not blank. Raises ValueError on damage."""
    with path.open("rb") as file:
        try:
            stream = _unzipped(file if file.seekable() else io.BytesIO(file.read()), path)
            encoding = json.detect_encoding(stream.read(4))
            stream.seek(0)
            with io.TextIOWrapper(stream, encoding) as text:
                for number, start in enumerate(iter(partial(text.readline, _PIECE), ""), 1):
                    if (line := _whole_line(start, text)) and not line.isspace():
                        yield number, _parsed(line, f"{path}, line {number}")
        except (OSError, EOFError, zlib.error, UnicodeError) as error:
            raise ValueError(f"{path} is damaged, or is not a case file: {error}") from None


def _unzipped(file: IO[bytes], path: Path) -> Any:
    """A gzipped file is measured first, which takes no memory."""
    is_gzip, size = file.read(2) == b"\x1f\x8b", file.seek(0, io.SEEK_END)
    file.seek(0)
    if not is_gzip:
        return file
    stream = gzip.GzipFile(fileobj=file, mode="rb")
    if limit := _exceeded(iter(partial(stream.read, _PIECE), b""), size):
        raise ValueError(
            f"{path} unpacks to more than {limit}, the limit for a gzipped file of its size; "
            "if you trust it, unpack it first"
        )
    stream.seek(0)
    return stream


def _exceeded(pieces: Iterable[bytes], packed_size: int) -> str | None:
    most_bytes = MAX_BYTES + BYTES_PER_BYTE * packed_size
    most_items = MAX_ITEMS + ITEMS_PER_BYTE * packed_size
    size = items = 0
    for piece in pieces:
        size, items = size + len(piece), items + len(piece.translate(None, _OTHER_BYTES))
        if size > most_bytes:
            return f"{most_bytes >> 20:,} MiB"
        if items > most_items:
            return f"{most_items:,} lines and JSON values"
    return None


def _whole_line(start: str, text: IO[str]) -> str:
    """A long line whose start is already bad is read no further."""
    while start.isspace() and not start.endswith("\n"):
        start = text.readline(_PIECE)
    if len(start) < _PIECE or start.endswith("\n"):
        return start
    try:
        json.loads(start)
    except json.JSONDecodeError as error:
        if error.pos < _PIECE - _LONGEST_TOKEN and not error.msg.startswith("Unterminated string"):
            return start
    except (ValueError, RecursionError):
        return start
    return start + text.readline()


def _parsed(line: str, place: str) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        problem = f"expected one whole JSON object on each line ({error.msg})"
        raise ValueError(f"{place}: {problem}") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{place}: {error}") from None
