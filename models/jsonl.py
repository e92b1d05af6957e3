"""Reading JSON Lines: plain, gzipped, or `-` for standard input."""

import codecs
import gzip
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO, TypeVar

from models.errors import UserError

_CHUNK = 2048
_Line = TypeVar("_Line")


def read_lines(path: str) -> Iterator[tuple[int, bytes]]:
    """Each line that is not blank, with its number."""
    try:
        with _open(path) as file:
            for number, line in enumerate(file, start=1):
                if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                    raise UserError(f"{path} is UTF-16: save it as UTF-8")
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    yield number, line
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def in_chunks(lines: Iterable[_Line]) -> Iterator[list[_Line]]:
    """Enough lines at a time to fill the model's batches. Those before a bad one are still given."""
    chunk: list[_Line] = []
    try:
        for line in lines:
            chunk.append(line)
            if len(chunk) == _CHUNK:
                yield chunk
                chunk = []
    except UserError:
        yield chunk
        raise
    yield chunk


def _open(path: str) -> AbstractContextManager[BinaryIO | BufferedIOBase]:
    if path == "-":
        return nullcontext(sys.stdin.buffer)
    return gzip.open(path) if path.endswith(".gz") else Path(path).open("rb")
