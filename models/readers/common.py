"""What the readers share: text from a file, validation, and notes on what was not kept as written."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec

from models.errors import UserError
from models.examples import Example, LabelledSpan
from models.files import opened

log = logging.getLogger("deixis.train")

Located = Iterator[tuple[str, Example]]  # Each with its place, such as "nlu.yml, line 7".


_SIGNATURES = {
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16: save it as UTF-8",
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a spreadsheet or an archive: save it as text, in UTF-8",
    (b"\x1f\x8b",): "is gzipped: unpack it, or add .gz to its name",
}


class Notes:
    """How often each adjustment was made, and where first."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._firsts: dict[str, str] = {}

    def add(self, what: str, place: str, count: int = 1) -> None:
        self._counts[what] += count
        self._firsts.setdefault(what, place)

    def warn(self) -> None:
        lines = [f"{what}: {count} (first: {self._firsts[what]})" for what, count in self._counts.items()]
        if lines:
            log.warning("%s", "\n".join(lines))


def validated(
    place: str, text: str, intent: str, slots: Sequence[LabelledSpan] | None, **more: object
) -> Example:
    """An example, held to the same limits as one in JSON Lines."""
    if not intent.strip():
        raise UserError(f"{place}: the intent is empty")
    fields = {"text": text, "intent": intent.strip(), "slots": slots, **more}
    try:
        return msgspec.json.decode(msgspec.json.encode(fields), type=Example)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise UserError(f"{place}: {error}") from None


def decode_document[Document](path: str, source: bytes, kind: type[Document], wrong: str) -> Document:
    """A file that is one JSON value. `wrong` follows the path where it is JSON of another kind."""
    try:
        return msgspec.json.decode(source, type=kind)
    except RecursionError:
        raise UserError(f"{path}: nested too deeply") from None
    except msgspec.ValidationError as error:
        raise UserError(f"{path} {wrong}: {error}") from None
    except msgspec.DecodeError as error:
        byte = re.search(r"\(byte (\d+)\)", str(error))  # Absent where the file stops short.
        line = source.count(b"\n", 0, int(byte[1]) if byte else len(source.rstrip())) + 1
        raise UserError(f"{path}, line {line}: {error}") from None


def read_bytes(path: str) -> bytes:
    with opened(path) as file:
        return file.read()


def read_text(path: str) -> str:
    return as_text(path, read_bytes(path))


def as_text(path: str, data: bytes) -> str:
    """UTF-8 as text whose lines end in a line feed."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        for signatures, cause in _SIGNATURES.items():
            if data.startswith(signatures):
                raise UserError(f"{path} {cause}") from None
        line = len(error.object[: error.start + 1].splitlines())
        raise UserError(f"{path}, line {line}: not UTF-8; save the file as UTF-8") from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise UserError(f"{path}, line {line}: a NUL byte, as in UTF-16; save the file as UTF-8")
    return text


def decoded[Part](place: str, raw: msgspec.Raw, kind: type[Part]) -> Part:
    try:
        return msgspec.json.decode(raw, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(f"{place}: {error}") from None
