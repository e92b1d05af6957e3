"""Label Studio's tasks, its labelling config, and its JSON export."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any
from xml.etree import ElementTree
from xml.etree.ElementTree import SubElement

import msgspec
from msgspec import UNSET, Meta, Struct

from models.bundle import Spec
from models.errors import UserError
from models.examples import LabelledSpan
from models.readers.common import Notes, decode_document, read_text
from models.schema import OUT_OF_SCOPE, Id
from stream.labelling import context
from stream.labelling.context import NO_ITEM, checked_label
from stream.quality.records import Label, Sample

_INTENT_ONLY = "The slots are not labelled"


def config(spec: Spec) -> str:
    """Label Studio refuses a lone `Choice` in the same `View` as the items."""
    page = ElementTree.Element("View", style="display: flex; gap: 2em")
    said, meant = SubElement(page, "View", style="flex: 2"), SubElement(page, "View", style="flex: 1")
    for title, name in (
        ("Earlier turns", "earlier"),
        ("The assistant said", "prompt"),
        ("The screen showed", "screen"),
    ):
        SubElement(said, "Header", value=title, size="5")
        SubElement(said, "Text", name=name, value=f"${name}")
    SubElement(said, "Header", value="The user said", size="3")
    SubElement(said, "Text", name="text", value="$text")
    if spec.slots:
        slots = SubElement(said, "Labels", name="slots", toName="text")
        for label in spec.slots:
            SubElement(slots, "Label", value=label)
        skip = SubElement(said, "Choices", name="intent_only", toName="text", choice="multiple")
        SubElement(skip, "Choice", value=_INTENT_ONLY)
    SubElement(meant, "Header", value="Intent", size="5")
    intents = SubElement(meant, "Choices", name="intent", toName="text", layout="select")
    for intent in sorted({*spec.intents, OUT_OF_SCOPE}):
        SubElement(intents, "Choice", value=intent)
    hint = "Or type an intent that is not in the list"
    SubElement(
        meant, "TextArea", name="new_intent", toName="text", placeholder=hint, rows="1", maxSubmissions="1"
    )
    SubElement(meant, "Header", value="The item that was meant", size="5")
    SubElement(meant, "Choices", name="referent", toName="text", value="$items")
    ElementTree.indent(page)
    return ElementTree.tostring(page, encoding="unicode") + "\n"


def task(sample: Sample) -> dict[str, Any]:
    lines, answer = context.item_lines(sample), sample.prediction
    items = [
        line.replace("$", "\N{FULLWIDTH DOLLAR SIGN}") for line in lines
    ]  # In a choice it begins a variable.

    def result(name: str, kind: str, **value: object) -> dict[str, Any]:
        return {"from_name": name, "to_name": "text", "type": kind, "value": value}

    results = [result("intent", "choices", choices=[answer.intent])]
    results += [
        result("slots", "labels", start=slot.start, end=slot.end, text=slot.value, labels=[slot.label])
        | {"id": f"s{n}"}
        for n, slot in enumerate(answer.slots)
    ]
    if items:
        meant = items[answer.referent.position - 1] if answer.referent else NO_ITEM
        results.append(result("referent", "choices", choices=[meant]))
    return {
        "data": {
            "utterance_id": sample.utterance_id,
            "device_id": sample.device_id,
            "text": sample.text,
            "screen": "\n".join(lines) or "(nothing)",
            "prompt": context.prompt_line(sample) or "(nothing)",
            "earlier": "\n".join(context.earlier_lines(sample)) or "(none)",
            "items": [{"value": choice} for choice in (*items, NO_ITEM)],
            "item_ids": [item.id for item in sample.screen],
        },
        "predictions": [{"model_version": sample.model, "score": answer.confidence, "result": results}],
    }


class _Value(Struct):
    choices: list[str] = []
    labels: list[str] = []
    text: str | list[str] | None = None
    start: int = 0
    end: int = 0


class _Result(Struct):
    from_name: str = ""
    value: _Value = msgspec.field(default_factory=_Value)


class _Annotation(Struct):
    result: list[_Result]
    was_cancelled: bool = False
    updated_at: Annotated[datetime, Meta(tz=True)] | None = None

    def values(self, name: str) -> list[_Value]:
        return [result.value for result in self.result if result.from_name == name]

    @property
    def time(self) -> int:
        return int(1000 * self.updated_at.timestamp()) if self.updated_at else 0


class _Data(Struct):
    utterance_id: Id
    device_id: Id
    text: str
    item_ids: list[str] = []


class _Task(Struct):
    data: _Data
    id: int | None = None
    annotations: list[_Annotation] = []


def read(path: str, notes: Notes) -> Iterator[Label]:
    """Each task's latest annotation. A file with no span at all labels intents alone."""
    wrong = "is not Label Studio's JSON export (not JSON-MIN) of these tasks"
    tasks = decode_document(path, read_text(path).encode(), list[_Task], wrong)
    has_slots = any(annotation.values("slots") for task in tasks for annotation in task.annotations)
    for number, task in enumerate(tasks, start=1):
        place = f"{path}, task #{task.id or number} (utterance {task.data.utterance_id!r})"
        done = [each for each in task.annotations if not each.was_cancelled]
        latest = max(reversed(done), key=lambda annotation: annotation.time, default=None)
        if not latest or not (intent := _intent(latest)):
            notes.add("tasks with no intent, skipped", place)
            continue
        try:
            spans = [_span(task.data.text, value) for value in latest.values("slots")]
            is_intent_only = not has_slots or any(value.choices for value in latest.values("intent_only"))
            choices = [choice for value in latest.values("referent") for choice in value.choices]
            yield checked_label(
                task.data.text,
                utterance_id=task.data.utterance_id,
                device_id=task.data.device_id,
                intent=intent,
                slots=UNSET if is_intent_only else spans,
                referent=context.chosen_item(choices[0], task.data.item_ids) if choices else UNSET,
                labelled_at=latest.time or UNSET,
            )
        except ValueError as error:
            raise UserError(f"{place}: {error}") from None


def _intent(annotation: _Annotation) -> str | None:
    typed = [
        line
        for value in annotation.values("new_intent")
        if isinstance(value.text, list)
        for line in value.text
    ]
    chosen = [choice for value in annotation.values("intent") for choice in value.choices]
    return next(filter(None, map(str.strip, typed + chosen)), None)


def _span(text: str, value: _Value) -> LabelledSpan:
    """Some versions of Label Studio count UTF-16 units, not code points. The span's words settle it."""
    if len(value.labels) != 1:
        raise ValueError(f"the span {value.start}..{value.end} needs one label")
    units = text.encode("utf-16-le")
    from_units = [len(units[: 2 * at].decode("utf-16-le", "ignore")) for at in (value.start, value.end)]
    for start, end in ((value.start, value.end), from_units):
        words = text[start:end]
        if 0 <= start < end <= len(text) and value.text in (None, words, words.replace("\n", "\\n")):
            return context.trimmed(text, LabelledSpan(value.labels[0], start, end))
    raise ValueError(f"the span {value.start}..{value.end} does not match its words in the text")
