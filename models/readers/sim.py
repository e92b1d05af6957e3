"""Sim-M and Sim-R. A turn holds what the system said and the user's answer; spans count tokens."""

from collections.abc import Iterator

from msgspec import Raw, Struct

from models.errors import UserError
from models.examples import LabelledSpan
from models.readers.common import Notes
from models.readers.dialogue import Span, UserTurn, each_turn, to_prompt
from models.schema import Prompt

KEYS = {"user_utterance", "user_intents", "system_utterance"}  # Any of these marks a turn as this format's.


class _Act(Struct):
    type: str
    slot: str | None = None


class _System(Struct):
    text: str


class _User(Struct):
    text: str
    tokens: list[str]
    slots: list[Span] = []


class _Turn(Struct):
    user_utterance: _User
    user_intents: list[str] = []
    system_utterance: _System | None = None
    system_acts: list[_Act] = []


def user_turns(where: str, turns: list[Raw], notes: Notes) -> Iterator[UserTurn]:
    intents: list[str] = []
    for index, place, turn in each_turn(where, turns, _Turn):
        if len(turn.user_intents) > 1:
            notes.add("turns with several intents, where only the first is kept", place)
        intents = turn.user_intents or intents  # Only the turn that states an intent is labelled with it.
        if intents:
            user = turn.user_utterance
            yield UserTurn(index, user.text, intents[0], list(_slots(place, user)), _prompt(turn))
        else:
            notes.add("turns before their dialogue's first intent, skipped", place)


def _prompt(turn: _Turn) -> Prompt | None:
    said, acts = turn.system_utterance, turn.system_acts
    if said is None and not acts:
        return None
    return to_prompt(said.text if said else "", ((act.type, act.slot) for act in acts))


def _slots(place: str, user: _User) -> Iterator[LabelledSpan]:
    offsets = list(_offsets(place, user)) if user.slots else []
    for span in user.slots:
        first, end = span.start, span.exclusive_end
        if not 0 <= first < end <= len(offsets):
            raise UserError(
                f"{place}: slot {span.slot} {first}..{end} is not within the {len(offsets)} tokens"
            )
        yield LabelledSpan(span.slot, offsets[first][0], offsets[end - 1][1])


def _offsets(place: str, user: _User) -> Iterator[tuple[int, int]]:
    """Where each token starts and ends in the text."""
    end = 0
    for index, token in enumerate(user.tokens):
        start = user.text.find(token, end)
        if start < 0 or user.text[end:start].strip():
            raise UserError(f"{place}: token {index}, {token!r}, is not what comes next in the text")
        end = start + len(token)
        yield start, end
