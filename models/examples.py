"""Examples for training, prediction and evaluation, and the files that hold them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Annotated

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace

from models.errors import UserError
from models.files import read_lines
from models.schema import TURNS, Alternative, Id, Items, Prompt, Speech, Text, Turn


class Query(Struct, frozen=True, gc=False):
    """All that `predict` needs."""

    text: Text
    screen: Items | None = None
    prompt: Prompt | None = None
    dialogue: str | int | None = None  # Those that share it are one dialogue's turns, in order.
    earlier: tuple[Turn, ...] | None = None  # By default, from `dialogue`.
    confidence: float | None = None
    alternatives: tuple[Alternative, ...] | None = None
    speech: Speech | None = None


class LabelledSpan(Struct, frozen=True, gc=False):
    label: Id
    start: int
    end: int


class Example(Query, frozen=True, gc=False, kw_only=True, omit_defaults=True):
    intent: Id
    slots: tuple[LabelledSpan, ...] | None = None  # None where only the intent is labelled.
    referent: str | UnsetType | None = UNSET  # An item's id; None for no item; unset where unknown.
    contextual: bool | None = None  # Whether the context was present and relevant.
    id: object = None  # The user's own, to find a mistake again by.
    inclusion_probability: Annotated[float, Meta(ge=1e-12, le=1)] | None = None  # Of one that was a sample.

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
        return bool(self.screen or self.prompt) if self.contextual is None else self.contextual


def in_dialogues[Line: Query](
    lines: Iterable[Line], turns: int = TURNS, dialogues: dict[str | int, tuple[Turn, ...]] | None = None
) -> Iterator[Line]:
    """Gives each line the turns before it in its dialogue, so that no more than `turns` count.

    They are kept in `dialogues`, which must give no turns for one that it lacks.
    """
    dialogues = defaultdict(tuple) if dialogues is None else dialogues
    for line in lines:
        earlier = line.earlier
        if line.dialogue is not None:
            earlier = dialogues[line.dialogue] if earlier is None else earlier
            dialogues[line.dialogue] = (*earlier, Turn(line.text, line.prompt))[-turns:]
        yield replace(line, earlier=earlier[max(0, len(earlier) - turns + 1) :]) if earlier else line


def read[Line: Query](path: str, kind: type[Line]) -> Iterator[Line]:
    return (example for _, example in decode_lines(path, read_lines(path), kind))


def decode_lines[Line: Query](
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
            is_field = " at `$." in str(error)
            raise UserError(f"{path}, line {number}: {error}{'' if is_field else f' ({hint})'}") from None
