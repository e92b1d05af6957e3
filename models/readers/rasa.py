"""Rasa's entities as slots, for both of its formats."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from models.examples import Example, LabelledSpan
from models.readers.common import Notes, validated

UNUSED = "Rasa synonyms, regexes and lookup tables, not used"


class Entity(Struct, frozen=True):
    entity: str
    value: Any = None
    role: str | None = None
    group: str | int | None = None


def to_example(
    place: str, text: str, intent: str, entities: Iterable[tuple[Entity, int, int]], notes: Notes
) -> Example:
    slots: dict[tuple[int, int], LabelledSpan] = {}
    for entity, start, end in entities:
        if (start, end) in slots:
            notes.add("further entities on the same span, where only the first is kept", place)
            continue
        slots[start, end] = LabelledSpan(entity.entity.strip(), start, end)
        if entity.value is not None and str(entity.value).casefold() != text[start:end].casefold():
            notes.add("entities whose value is not their span's text, read as the span", place)
        if entity.role or entity.group is not None:
            notes.add("entities with a role or group, read as the entity alone", place)
    return validated(place, text, intent, list(slots.values()))
