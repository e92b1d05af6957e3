"""Examples for training, prediction and evaluation, and the files that hold them."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TypeVar

import msgspec
from msgspec import UNSET, Struct, UnsetType

from models.errors import UserError
from models.jsonl import read_lines
from models.schema import Id, Items, Text


class Query(Struct, frozen=True, gc=False):
    """All that `predict` needs."""

    text: Text
    screen: Items | None = None


class LabelledSpan(Struct, frozen=True, gc=False):
    label: Id
    start: int
    end: int


class Example(Query, frozen=True, gc=False, kw_only=True, omit_defaults=True):
    intent: Id
    slots: tuple[LabelledSpan, ...] | None = None  # None where only the intent is labelled.
    referent: str | UnsetType | None = UNSET  # An item's id; None for no item; unset where unknown.
    contextual: bool | None = None  # Whether the context was present and relevant.
    dialogue: str | int | None = None
    id: object = None  # The user's own, to find a mistake again by.

    def __post_init__(self) -> None:
        spans = sorted((slot.start, slot.end) for slot in self.slots or ())
        for start, end in spans:
            if not 0 <= start < end <= len(self.text):
                raise ValueError(f"slot {start}..{end} is not within the text's {len(self.text)} code points")
        for (_, end), (start, _) in pairwise(spans):
            if start < end:
                raise ValueError(f"two slots overlap at {start}")

    @property
    def is_contextual(self) -> bool:
        return bool(self.screen) if self.contextual is None else self.contextual


Line = TypeVar("Line", bound=Query)


def read(path: str, kind: type[Line]) -> Iterator[Line]:
    return (example for _, example in decode_lines(path, read_lines(path), kind))


def decode_lines(
    path: str, lines: Iterable[tuple[int, bytes]], kind: type[Line]
) -> Iterator[tuple[int, Line]]:
    decode = msgspec.json.Decoder(kind).decode
    for number, line in lines:
        try:
            yield number, decode(line)
        except UnicodeDecodeError:
            raise UserError(f"{path}, line {number}: not UTF-8; save the file as UTF-8") from None
        except RecursionError:
            raise UserError(f"{path}, line {number}: nested too deeply") from None
        except msgspec.DecodeError as error:
            hint = (
                "end lines with LF or CRLF, not CR" if b"\r" in line else "expected one JSON example a line"
            )
            raise UserError(f"{path}, line {number}: {error} ({hint})") from None
