"""Which prompt an utterance answers, and which turns came before it.

Stored turns hold words, never a model's state, so any model can go on with a dialogue. An utterance's
earlier turns are those that precede it both in time and in the log. What is stored after it therefore
changes nothing, and neither do batches, restarts or repeats.

A prompt serves only the first utterance after it, unless the two name different sessions or a long silence
lies between. Such a silence, or a change of session, also begins a new dialogue.
"""

from itertools import compress, count
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from models.schema import Turn
from stream.core.events import Utterance
from stream.core.history import FOREVER
from stream.core.join import MAYBE_ASKED, NAMED_REACH, NOT_ASKED, Asked, Context, Joined
from stream.core.turns import Stored, Turns

_IS_PRIVATE = attrgetter("is_private")


class Unbroken(Struct, frozen=True):
    """Every turn in an utterance partition is stored from the offset `since` up to `until`."""

    since: int = 0
    until: int = FOREVER
    mended: int = 0  # No later than this time, in epoch milliseconds, one before those was missed.


class Lane(NamedTuple):
    """Where an utterance came from, and when."""

    partition: int
    unbroken: Unbroken
    now: int = FOREVER  # In epoch milliseconds.
    has_evicted: bool = False  # A history may then have begun again with a turn that came out of order.


class _Past(Struct, gc=False):
    """What is known of a device's turns before an utterance."""

    turns: list[Stored]  # Latest first.
    is_cut: bool  # More were wanted, and those before these have been deleted.
    missed_until: int  # `mended`, by the device's clock.
    lane: Lane

    def may_lack(self, since: int, after: Stored | None) -> bool:
        """Whether a turn that came after this time, and after this stored one, may be missing."""
        if after is None:
            return self.is_cut or since < self.missed_until
        is_before_break = after.partition != self.lane.partition or after.offset < self.lane.unbroken.since
        is_before_eviction = self.lane.has_evicted and after.timestamp < self.missed_until
        return since < self.missed_until and (is_before_break or is_before_eviction)


class Dialogues:
    def __init__(self, silence_ms: int, turns: int) -> None:
        """`turns` counts the one in hand."""
        self._silence_ms, self.most_earlier = silence_ms, turns - 1
        self.wanted = max(1, turns - 1)  # It takes one to show that a prompt is used up.
        self.reach_ms = 2 * turns * silence_ms  # A silence may come before each turn and each prompt.

    def place(
        self, request: Joined, asked: Asked, lane: Lane, known: Turns, widest: bool
    ) -> tuple[Joined, Stored | None] | None:
        """The request in its dialogue, and its turn if that is to be stored.

        None if a wider stretch of history might settle it. `widest` says that there is none.
        """
        said, mended = request.utterance, lane.unbroken.mended
        if (place := known.place(said.timestamp)) is None:
            return None
        turns, own = self._look_back(said, lane.partition, known.stored, place)
        is_short = len(turns) < self.wanted
        may_hide_own = own is None and said.is_timed and known.start == said.timestamp  # Among equal times.
        if known.start and (is_short or may_hide_own) and not widest:
            return None
        is_cut = is_short and (known.start > 0 or said.timestamp < known.deleted_until)
        missed_until = mended and mended + said.clock_lead(lane.now)
        past = _Past(
            turns, is_cut, missed_until if missed_until > said.timestamp - self.reach_ms else 0, lane
        )
        is_forgotten = said.is_forgotten or said.timestamp < known.deleted_until < FOREVER
        is_new = own is None and not is_forgotten
        if own is None:
            asked = self._answered(said, asked, past, known.deleted_until)
            own = Stored(
                *(said.timestamp, lane.partition, said.offset, said.utterance_id, said.session_id),
                *(Turn(said.text, asked.prompt), asked.timestamp, asked.session_id, asked.is_in_doubt),
                said.is_private,
            )
        earlier, may_lack = self._earlier(own, past)
        context = Context(
            request.context.status,
            request.context.screen_id,
            own.prompt_timestamp,
            len(earlier),
            "degraded" if may_lack or own.is_prompt_in_doubt else None,
        )
        joined = Joined(
            *(said, said.text, context, request.screen, request.shown_at, own.turn.prompt, earlier),
            may_lack and not own.is_prompt_in_doubt,
            next(compress(count(1), map(_IS_PRIVATE, turns)), 0),
        )
        return joined, own if is_new else None

    def _look_back(
        self, said: Utterance, partition: int, stored: list[Stored], place: int
    ) -> tuple[list[Stored], Stored | None]:
        """The turns before this one, latest first; and this one, if it is a repeat of one that is stored."""
        own, offset = None, said.offset
        # With no timestamp of its own, a repeat has a later time than its original.
        earliest = said.timestamp - (0 if said.is_timed else self._silence_ms)
        for index in range(
            place - 1, max(-1, place - 1 - (NAMED_REACH if said.is_timed else self.wanted)), -1
        ):
            turn = stored[index]
            if turn.timestamp < earliest:
                break
            if (turn.utterance_id, turn.session_id, turn.turn.text) == (
                said.utterance_id,
                said.session_id,
                said.text,
            ):
                own, partition, offset, place = turn, turn.partition, turn.offset, index
                break
        turns: list[Stored] = []
        while place and (missing := self.wanted - len(turns)):
            nearest, place = stored[max(0, place - missing) : place], max(0, place - missing)
            turns += [
                turn for turn in reversed(nearest) if turn.offset < offset or turn.partition != partition
            ]
        return turns, own

    def _answered(self, said: Utterance, asked: Asked, past: _Past, deleted_until: int) -> Asked:
        """The latest prompt, if it serves this utterance."""
        if asked.timestamp is None:
            return asked
        previous = past.turns[0] if past.turns else None
        if (
            said.timestamp - asked.timestamp > self._silence_ms
            or (previous and previous.timestamp >= asked.timestamp)
            or asked.timestamp < deleted_until <= said.timestamp
            or (asked.session_id and said.session_id not in (None, asked.session_id))
        ):
            return NOT_ASKED
        return MAYBE_ASKED if asked.is_in_doubt or past.may_lack(asked.timestamp, previous) else asked

    def _earlier(self, own: Stored, past: _Past) -> tuple[list[Turn], bool]:
        """The turns of the same dialogue, oldest first; and whether any may be missing."""
        earlier: list[Turn] = []
        silence, session, may_lack = self._silence_ms, own.session_id, False
        silent_since = (own.prompt_timestamp or own.timestamp) - silence
        prompts_session, within = own.prompt_session_id, 0
        for turn in past.turns[: self.most_earlier]:
            if past.missed_until:
                may_lack = may_lack or past.may_lack(silent_since, turn)
            if turn.timestamp < silent_since or turn.session_id != session:
                break
            if turn.prompt_session_id and not session:
                # Only the prompts name sessions. One lasts until the next is named.
                if turn.prompt_session_id != (prompts_session := prompts_session or turn.prompt_session_id):
                    del earlier[within:]
                    break
                within = len(earlier) + 1
            earlier.append(turn.turn)
            silent_since = (turn.prompt_timestamp or turn.timestamp) - silence
        else:
            may_lack = may_lack or (len(earlier) < self.most_earlier and past.may_lack(silent_since, None))
        return earlier[::-1], may_lack


def in_doubt(request: Joined) -> Joined:
    """For when the turns cannot be read."""
    context = Context(request.context.status, request.context.screen_id, dialogue="degraded")
    return Joined(request.utterance, request.text, context, request.screen, request.shown_at)


def within_turns(request: Joined, turns: int) -> Joined:
    """As it would have been joined for a model that reads fewer."""
    earlier = request.earlier[max(0, len(request.earlier) - turns + 1) :]
    is_whole = request.lacks_only_turns and len(earlier) == turns - 1
    dialogue = None if is_whole else request.context.dialogue
    context = replace(request.context, earlier_turns=len(earlier), dialogue=dialogue)
    return replace(request, context=context, earlier=earlier)
