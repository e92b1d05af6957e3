"""Reading JSON Lines: plain, gzipped, or `-` for standard input."""

import codecs
import gzip
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO, TypeVar

from models.errors import UserError

_CHUNK = 2048
_Line = TypeVar("_Line")


def read_lines(path: str) -> Iterator[tuple[int, bytes]]:
    """Each line that is not blank, with its number."""
    with opened(path) as file:
        yield from numbered(path, file)


def numbered(path: str, lines: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(lines, start=1):
        if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise UserError(f"{path} is UTF-16: save it as UTF-8")
        if line := line.removeprefix(codecs.BOM_UTF8).strip():
            yield number, line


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


@contextmanager
def opened(path: str) -> Iterator[BinaryIO | BufferedIOBase]:
    """A file's bytes. A failure to open or to read it is a UserError."""
    try:
        if path == "-":
            yield sys.stdin.buffer
        else:
            with gzip.open(path) if path.lower().endswith(".gz") else Path(path).open("rb") as file:
                yield file
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
