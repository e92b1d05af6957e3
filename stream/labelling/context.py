"""What every labelling tool needs: a sample's context in plain words, and checks on what comes back."""

import re
from collections.abc import Sequence

import msgspec
from msgspec import UNSET

from models.examples import Example, LabelledSpan
from stream.core.events import BadRecord
from stream.quality import records
from stream.quality.records import Label, Sample

NO_ITEM = "none"


def item_lines(sample: Sample) -> list[str]:
    return [
        f"{position}. {' '.join(item.name.split())} ({item.type}{', focused' if item.focused else ''})"
        for position, item in enumerate(sample.screen, start=1)
    ]


def earlier_lines(sample: Sample) -> list[str]:
    return [
        line
        for turn in sample.earlier
        for line in ([f"Assistant: {turn.prompt.text}"] if turn.prompt else []) + [f"User: {turn.text}"]
    ]


def prompt_line(sample: Sample) -> str:
    """Its acts stand in for a prompt with no words."""
    if not (prompt := sample.prompt):
        return ""
    return prompt.text or ", ".join(f"{act.type} {act.slot or ''}".strip() for act in prompt.acts or ())


def chosen_item(choice: str, item_ids: Sequence[str]) -> str | None:
    """The id at the position that `choice` begins with. Raises ValueError."""
    if choice.casefold() == NO_ITEM:
        return None
    position = re.match(r"([0-9]{1,4})(\. |\.0*$|$)", choice)
    if not position or not 1 <= int(position[1]) <= len(item_ids):
        raise ValueError(
            f"the referent must be {NO_ITEM}, or the position of one of the {len(item_ids)} items"
        )
    return item_ids[int(position[1]) - 1]


def trimmed(text: str, span: LabelledSpan) -> LabelledSpan:
    """Without the spaces that a selection takes in, since slots count only with their exact span."""
    words = text[span.start : span.end]
    start = span.start + len(words) - len(words.lstrip())
    return LabelledSpan(span.label, start, start + len(words.strip()))


def checked_label(text: str | None, **fields: object) -> Label:
    """Held to the limits of a label on the topic, and of an example of this text. Raises ValueError."""
    try:
        given = {name: value for name, value in fields.items() if value is not UNSET}
        label = records.decode(Label, msgspec.json.encode(given))
    except BadRecord as error:
        raise ValueError(str(error)) from None
    if text is not None:
        Example(text, intent=label.intent, slots=label.spans)
    return label
