"""Rasa's JSON: `{"rasa_nlu_data": {"common_examples": [...]}}`."""

from msgspec import Raw, Struct

from models.readers.common import Located, Notes, decode_document, decoded
from models.readers.rasa import UNUSED, Entity, to_example

_NEITHER = (
    'is neither Rasa\'s JSON, {"rasa_nlu_data": {"common_examples": [...]}}, '
    "nor JSON Lines, one example a line"
)


class _Entity(Entity, frozen=True, kw_only=True):
    start: int
    end: int


class _Example(Struct):
    text: str
    intent: str
    entities: list[_Entity] | None = None


class _Data(Struct):
    common_examples: list[Raw] = []
    intent_examples: list[Raw] = []  # This and the next are from Rasa's first versions.
    entity_examples: list[Raw] = []
    entity_synonyms: list[Raw] | None = None
    regex_features: list[Raw] | None = None
    lookup_tables: list[Raw] | None = None


class _File(Struct):
    rasa_nlu_data: _Data


def parse(path: str, text: str, notes: Notes) -> Located:
    source = text.encode()
    data = decode_document(path, source, _File, _NEITHER).rasa_nlu_data
    if unused := sum(len(x or ()) for x in (data.entity_synonyms, data.regex_features, data.lookup_tables)):
        notes.add(UNUSED, path, unused)
    for examples in (data.common_examples, data.intent_examples, data.entity_examples):
        line, at, after = 1, 0, 0
        for number, raw in enumerate(examples, start=1):
            start = source.index(bytes(raw), after)  # A Raw is a verbatim piece of the file.
            line, at, after = line + source.count(b"\n", at, start), start, start + len(raw)
            place = f"{path}, line {line}, example {number}"
            found = decoded(place, raw, _Example)
            entities = [(entity, entity.start, entity.end) for entity in found.entities or ()]
            yield place, to_example(place, found.text, found.intent, entities, notes)
