"""Our own format: one JSON example a line."""

import codecs
from collections.abc import Iterable

import msgspec

from models.examples import Example, decode_lines
from models.files import numbered, opened
from models.readers.common import Located


def read(path: str) -> Located:
    with opened(path) as file:
        yield from parse(path, file)


def parse(path: str, lines: Iterable[bytes]) -> Located:
    for number, example in decode_lines(path, numbered(path, lines), Example):
        yield f"{path}, line {number}", example


def holds_them(data: bytes) -> bool:
    """Whether a .json file is JSON Lines, as opposed to one document."""
    first, _, rest = data.removeprefix(codecs.BOM_UTF8).strip().partition(b"\n")
    try:
        fields = msgspec.json.decode(first, type=dict[str, msgspec.Raw])
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        return not first
    return "rasa_nlu_data" not in fields and ("text" in fields or bool(rest))
