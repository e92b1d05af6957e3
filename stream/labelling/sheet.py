"""Samples as CSV for a spreadsheet, and the filled-in sheet back as labels.

A cell that a spreadsheet would take for a formula, a number or a date begins with an apostrophe. Slots are
marked in the text, as in `play [Dune](Movie.name)`, so nobody counts characters.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec
from msgspec import UNSET

from models.errors import UserError
from models.examples import LabelledSpan
from models.readers import table
from models.readers.common import Notes
from models.schema import Slot
from stream.labelling import context
from stream.labelling.context import NO_ITEM
from stream.quality.records import Label, Sample

_TO_FILL = ("intent", "slots", "referent")
_LONGEST_CELL = 32_000
_NOT_TEXT = re.compile(
    r"""[\s=+\-@'"#\uff1d\uff0b\uff0d\uff20].*              # a formula, or what may hide one
    | [\d\s.,:/%$()e+-]*\d[\d\s.,:/%$()e+-]*(?:[ap]m)?     # a number, a date or a time
    | (?:\d+\W?)?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W?\d+ | true | false""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_MARKED = re.compile(r"\[((?:\\.|[^\\\[\]])+)\]\(((?:\\.|[^\\)])+)\)|\\(.)|(.)", re.DOTALL)


def write(samples: Iterable[Sample]) -> bytes:
    """With a byte-order mark, without which Excel misreads UTF-8."""
    rows, sheet = [_row(sample) for sample in samples], io.StringIO()
    writer = csv.writer(sheet, quoting=csv.QUOTE_ALL)  # Or another locale's delimiter could start a cell.
    writer.writerows([rows[0]] if rows else [])
    writer.writerows(map(_as_text, row.values()) for row in rows)
    return sheet.getvalue().encode("utf-8-sig")


def read(path: str, notes: Notes) -> Iterator[Label]:
    needed = [("utterance_id",), ("device_id",), ("intent",)]
    for place, cells in table.read_columns(path, needed, ["text", "slots", "referent", "item_ids"], notes):
        row = {name: _from_text(cell) for name, cell in cells.items()}
        if row["intent"] and "slots" not in row:
            notes.add("labels of the intent alone, since there is no column `slots`", place)
        try:
            if row["intent"]:
                yield _label(row)
            elif any(map(row.get, _TO_FILL)):
                raise ValueError("it has slots or a referent, but no intent")
            else:
                notes.add("rows with no intent, skipped", place)
        except (ValueError, msgspec.DecodeError) as error:
            raise UserError(f"{place}: {error}") from None


def _row(sample: Sample) -> dict[str, str]:
    answer, item_ids = sample.prediction, msgspec.json.encode([item.id for item in sample.screen]).decode()
    return {
        "utterance_id": _escaped_id(sample.utterance_id),
        "device_id": _escaped_id(sample.device_id),
        "earlier": "\n".join(context.earlier_lines(sample))[-_LONGEST_CELL:],
        "prompt": context.prompt_line(sample)[:_LONGEST_CELL],
        "screen": "\n".join(context.item_lines(sample))[:_LONGEST_CELL],
        "text": sample.text,
        "predicted_intent": answer.intent,
        "predicted_slots": _marked(sample.text, answer.slots),
        "predicted_referent": str(answer.referent.position) if answer.referent else NO_ITEM,
        **dict.fromkeys(_TO_FILL, ""),
        "item_ids": item_ids if len(item_ids) <= _LONGEST_CELL else "",
    }


def _label(row: Mapping[str, str]) -> Label:
    text, spans = row.get("text"), None
    if marked := row.get("slots"):
        plain, spans = _unmarked(marked)
        if text is not None and plain.strip() == text.strip():  # It may have lost or gained leading spaces.
            shift = len(text.rstrip()) - len(plain.rstrip())
            spans = [LabelledSpan(span.label, span.start + shift, span.end + shift) for span in spans]
        elif marked.casefold() != NO_ITEM and (text is not None or not spans):
            raise ValueError(
                f"slots must be the text, unchanged but for marks like [words](Label), or {NO_ITEM}"
            )
    choice = row.get("referent")
    return context.checked_label(
        text if text is not None or not marked else plain,
        utterance_id=_unescaped_id(row["utterance_id"]),
        device_id=_unescaped_id(row["device_id"]),
        intent=row["intent"],
        slots=UNSET if spans is None else spans,
        referent=context.chosen_item(choice, msgspec.json.decode(row.get("item_ids") or "[]", type=list[str]))
        if choice
        else UNSET,
    )


def _marked(text: str, slots: Sequence[Slot]) -> str:
    def escaped(words: str, marks: str = r"[\\\[\]]") -> str:
        return re.sub(marks, r"\\\g<0>", words)

    parts: list[str] = []
    at = 0
    for slot in slots:
        label = escaped(slot.label, r"[\\)]")
        parts += escaped(text[at : slot.start]), f"[{escaped(text[slot.start : slot.end])}]({label})"
        at = slot.end
    return "".join([*parts, escaped(text[at:])])


def _unmarked(marked: str) -> tuple[str, list[LabelledSpan]]:
    text, spans = "", []
    for words, label, escaped, character in _MARKED.findall(marked):
        start = len(text)
        text += re.sub(r"(?s)\\(.)", r"\1", words) or escaped or character
        if label:
            name = re.sub(r"(?s)\\(.)", r"\1", label).strip()
            spans.append(context.trimmed(text, LabelledSpan(name, start, len(text))))
    return text, spans


def _as_text(cell: str) -> str:
    """A control character becomes a space, which leaves every span where it was."""
    cell = _CONTROL.sub(" ", cell)
    return f"'{cell}" if _NOT_TEXT.fullmatch(cell) else cell


def _from_text(cell: str) -> str:
    """The reader has stripped the cell, so it may be the apostrophe alone."""
    return cell[1:] if cell.startswith("'") and (cell == "'" or _NOT_TEXT.fullmatch(cell[1:])) else cell


def _escaped_id(name: str) -> str:
    """An id has to come back exactly, whatever happens to white space."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]|\s\Z|\\(?=u)", lambda found: f"\\u{ord(found[0]):04x}", name)


def _unescaped_id(cell: str) -> str:
    return re.sub(r"\\u([0-9a-f]{4})", lambda found: chr(int(found[1], 16)), cell)
