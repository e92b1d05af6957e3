"""Files such as JSON Lines: plain, gzipped, or `-` for standard input and output."""

import codecs
import gzip
import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO

from models.errors import UserError

_CHUNK = 2048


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


def in_chunks[Line](lines: Iterable[Line]) -> Iterator[list[Line]]:
    """Enough lines at a time to fill the model's batches. Those before a bad one are still given."""
    chunk: list[Line] = []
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
def replacing(path: Path) -> Iterator[BinaryIO | BufferedIOBase]:
    """A file to write. It takes the place of any that is there only once it is whole."""
    if str(path) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    is_special = path.exists() and not path.is_file()  # Such as a pipe.
    draft = path if is_special else path.resolve().with_name(f".{path.name}.{os.getpid()}.new")
    try:
        with gzip.open(draft, "wb") if path.suffix.lower() == ".gz" else draft.open("wb") as file:
            yield file
        if not is_special:
            draft.replace(path.resolve())
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            if not is_special:
                draft.unlink()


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
