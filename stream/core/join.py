"""An utterance with its context, and the screen's and the prompt's part in it.

Both are the latest of their kind when speech began. An utterance with a `screen_id` gets the screen of that
name instead, and one that brings its own screen gets that. A screen older than the maximum age is stale.
Whenever the right one is in doubt, none is used.
"""

import functools
from collections.abc import Sequence
from typing import Literal, Protocol, get_args

from msgspec import Struct

from models.schema import Act, Alternative, Item, Prompt, Speech, Turn
from stream.core.events import Utterance, prompt_events, screen_events
from stream.core.history import FOREVER, History, contents, entry_time, is_event
from stream.core.holes import Holes

Status = Literal["joined", "blank", "none", "stale", "degraded"]
STATUSES: tuple[Status, ...] = get_args(Status)

NAMED_REACH = 128  # A named screen is sought this many screens either side of the utterance.


class Context(Struct, frozen=True, gc=False, omit_defaults=True):
    status: Status  # Of the screen.
    screen_id: str | None
    prompt_timestamp: int | None = None
    earlier_turns: int = 0
    dialogue: Literal["degraded"] | None = None  # A prompt or a turn may be missing.


_NO_SCREEN, _STALE, _DEGRADED = Context("none", None), Context("stale", None), Context("degraded", None)
_Shown = tuple[int, Context, Sequence[Item]]  # A screen, and since when.


class Joined(Struct, frozen=True, gc=False):
    """A request to the model."""

    utterance: Utterance
    text: str
    context: Context
    screen: Sequence[Item] = ()
    shown_at: int = FOREVER  # Where time chose the screen: a later one, up to the utterance, would have won.
    prompt: Prompt | None = None
    earlier: Sequence[Turn] = ()
    lacks_only_turns: bool = False  # Its dialogue is degraded, but its prompt is sure.
    private_turns_ago: int = 0  # Of the nearest that opted out of sampling, if any did.

    @property
    def is_private(self) -> bool:
        return self.utterance.is_private or 0 < self.private_turns_ago <= len(self.earlier)

    @property
    def confidence(self) -> float | None:
        return self.utterance.confidence

    @property
    def alternatives(self) -> Sequence[Alternative] | None:
        return self.utterance.alternatives

    @property
    def speech(self) -> Speech | None:
        return self.utterance.speech


def unjoined(utterance: Utterance) -> Joined:
    """With the screen that it brought; otherwise in doubt."""
    if utterance.screen is None:
        return Joined(utterance, utterance.text, _DEGRADED)
    context = Context("joined" if utterance.screen else "blank", utterance.screen_id)
    return Joined(utterance, utterance.text, context, utterance.screen)


class Lookup[Found](Protocol):
    def find(self, utterance: Utterance, history: History, widest: bool) -> Found | None:
        """None if a wider stretch of history might settle it. `widest` says that there is none."""

    def in_doubt(self, utterance: Utterance) -> Found: ...


class ScreenLookup:
    """For one batch of utterances. A screen that several of them share is decoded once."""

    def __init__(self, max_age_ms: int, holes: Holes | None = None) -> None:
        self._max_age_ms, self._holes = max_age_ms, holes
        self._decoded: dict[bytes, _Shown] = {}

    def find(self, utterance: Utterance, history: History, widest: bool) -> Joined | None:
        if utterance.screen is not None:
            return unjoined(utterance)
        if (place := history.place(utterance.timestamp)) is None:
            return None
        if utterance.screen_id is None:
            shown = history.latest(place, utterance.timestamp)
            if self._holes and self._holes.may_hide(utterance, history, place):
                return self.in_doubt(utterance)
            if isinstance(shown, bytes):
                return self._with(utterance, shown)
            return (
                Joined(utterance, utterance.text, _NO_SCREEN, (), -1)
                if shown == "none"
                else self.in_doubt(utterance)
            )
        # A name may be used again: take its last showing before speech, or else its first after.
        nearby = history.entries[max(0, place - NAMED_REACH) : place][::-1]
        if widest:
            nearby += history.entries[place : place + NAMED_REACH]
        for candidate in nearby:
            if is_event(candidate) and self._screen_id(candidate) == utterance.screen_id:
                return self._with(utterance, candidate)
        return self.in_doubt(utterance) if widest else None

    def in_doubt(self, utterance: Utterance) -> Joined:
        return unjoined(utterance)

    def _with(self, utterance: Utterance, entry: bytes) -> Joined:
        time, context, items = self._decoded.get(entry) or self._decode(entry)
        shown_at = FOREVER if utterance.screen_id else time
        if utterance.timestamp - time > self._max_age_ms:
            context, items = _STALE, ()
        return Joined(utterance, utterance.text, context, items, shown_at)

    def _screen_id(self, entry: bytes) -> str | None:
        return (self._decoded.get(entry) or self._decode(entry))[1].screen_id

    def _decode(self, entry: bytes) -> _Shown:
        screen = screen_events.decode(contents(entry))
        context = Context("joined" if screen.items else "blank", screen.screen_id)
        self._decoded[entry] = shown = entry_time(entry), context, screen.items
        return shown


class Asked(Struct, frozen=True, gc=False):
    """What the assistant last said, if anything."""

    prompt: Prompt | None = None
    timestamp: int | None = None
    session_id: str | None = None
    is_in_doubt: bool = False


NOT_ASKED, MAYBE_ASKED = Asked(), Asked(is_in_doubt=True)


@functools.lru_cache(2048)
def _shared(acts: tuple[Act, ...] | None) -> tuple[Act, ...] | None:
    """Prompts are kept with their turns, and most have the same acts as others."""
    return acts


class PromptLookup:
    """Whether this is the utterance that the prompt serves is for `dialogue` to say."""

    def __init__(self, holes: Holes | None = None) -> None:
        self._holes = holes

    def find(self, utterance: Utterance, history: History, widest: bool) -> Asked | None:
        if (place := history.place(utterance.timestamp)) is None:
            return None
        if self._holes and self._holes.may_hide(utterance, history, place):
            return MAYBE_ASKED
        said = history.latest(place, utterance.timestamp)
        if said == "none":
            return NOT_ASKED
        if isinstance(said, str):  # One that could not be read still has a time; an origin has none.
            return Asked(timestamp=entry_time(history.entries[place - 1]) or None, is_in_doubt=True)
        event = prompt_events.decode(contents(said))
        return Asked(Prompt(event.text, _shared(event.acts)), entry_time(said), event.session_id)

    def in_doubt(self, utterance: Utterance) -> Asked:
        return MAYBE_ASKED
