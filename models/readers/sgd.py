"""Schema-Guided Dialogue. A turn is one speaker's, with a frame for each service that it touches."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Raw, Struct

from models.errors import UserError
from models.examples import LabelledSpan
from models.readers.common import Notes
from models.readers.dialogue import Span, UserTurn, each_turn, to_prompt

KEYS = {"speaker", "frames"}  # Any of these marks a turn as this format's.


class _Action(Struct):
    act: str
    slot: str | None = None


class _State(Struct):
    active_intent: str


class _Frame(Struct):
    service: str
    actions: list[_Action] = []
    slots: list[Span] = []
    state: _State | None = None  # Only in a user's turn.


class _Turn(Struct):
    speaker: Literal["USER", "SYSTEM"]
    utterance: str
    frames: list[_Frame]


def user_turns(where: str, turns: list[Raw], notes: Notes) -> Iterator[UserTurn]:
    prompt = None
    services: set[str] = set()  # Those of the turn before.
    for index, place, turn in each_turn(where, turns, _Turn):
        frames = turn.frames
        if turn.speaker == "SYSTEM":
            if prompt is not None:
                notes.add("system turns in a row, where only the last is the prompt", place)
            prompt = to_prompt(turn.utterance, ((a.act, a.slot) for frame in frames for a in frame.actions))
        else:
            if len(frames) > 1:
                notes.add("turns about several services, given the intent of the one moved to", place)
            slots = [LabelledSpan(s.slot, s.start, s.exclusive_end) for frame in frames for s in frame.slots]
            yield UserTurn(index, turn.utterance, _intent(place, frames, services), slots, prompt)
            prompt = None
        services = {frame.service for frame in frames}


def _intent(place: str, frames: list[_Frame], services_before: set[str]) -> str:
    """In "Thanks. Now find me a cab", one frame closes a service and one opens the next, in either order."""

    def moved_to(frame: _Frame) -> tuple[bool, bool]:
        states_intent = any(action.act == "INFORM_INTENT" for action in frame.actions)
        return states_intent, frame.service not in services_before

    frame = max(frames, key=moved_to, default=None)
    if frame is None or frame.state is None:
        raise UserError(f"{place}: a user's turn needs a frame with `state.active_intent`")
    return frame.state.active_intent
