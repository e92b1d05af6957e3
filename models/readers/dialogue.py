"""What the dialogue formats share: an array of dialogues, each with an id and its turns."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Raw, Struct

from models.examples import LabelledSpan
from models.readers.common import Located, Notes, decoded, validated
from models.schema import Act, Prompt


class Span(Struct):
    slot: str
    start: int
    exclusive_end: int


class UserTurn(Struct):
    index: int  # Among all of the dialogue's turns, from 0.
    text: str
    intent: str
    slots: Sequence[LabelledSpan]
    prompt: Prompt | None


class Dialogue(Struct):
    dialogue_id: str | int
    turns: list[Raw]


Format = Callable[[str, list[Raw], Notes], Iterator[UserTurn]]  # Takes a dialogue's place and its turns.


def to_examples(
    path: str, dialogue: Dialogue, user_turns: Format, ids: Counter[str], notes: Notes
) -> Located:
    """`ids` counts those met so far, so that two dialogues with one id do not share a history."""
    name = str(dialogue.dialogue_id)
    where = f"{path}, dialogue {name}"
    ids[name] += 1
    if ids[name] > 1:
        notes.add("dialogues that repeat an id, kept apart", where)
        name += f"#{ids[name]}"
    turns = list(user_turns(where, dialogue.turns, notes))
    if not turns:
        notes.add("dialogues with no examples", where)
    for turn in turns:
        place, turn_id = _place(where, turn.index), f"{name}:{turn.index}"
        slots = _apart(place, turn.slots, notes)
        example = validated(
            place, turn.text, turn.intent, slots, prompt=turn.prompt, dialogue=name, id=turn_id
        )
        yield place, example


def each_turn[Part](where: str, turns: list[Raw], kind: type[Part]) -> Iterator[tuple[int, str, Part]]:
    """Each turn with its index and its place."""
    for index, raw in enumerate(turns):
        place = _place(where, index)
        yield index, place, decoded(place, raw, kind)


def to_prompt(text: str, acts: Iterable[tuple[str, str | None]]) -> Prompt:
    return Prompt(text, tuple(Act(kind.lower(), slot or None) for kind, slot in acts) or None)


def _place(where: str, index: int) -> str:
    return f"{where}, turn {index}"


def _apart(place: str, slots: Iterable[LabelledSpan], notes: Notes) -> list[LabelledSpan]:
    kept: list[LabelledSpan] = []
    for slot in slots:
        if any(slot.start < other.end and other.start < slot.end for other in kept):
            notes.add("slots that repeat or overlap another, where only the first is kept", place)
        else:
            kept.append(slot)
    return sorted(kept, key=lambda slot: slot.start)
