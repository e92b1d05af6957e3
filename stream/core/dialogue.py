"""Which prompt an utterance answers, and which turns came before it.

A device's turns are a history like its screens. They hold words, never a model's state, so any model can
go on with a dialogue. An utterance's earlier turns are those that precede it both in time and in the log;
what is stored after it therefore changes nothing, and neither do batches, restarts or repeats.

A prompt serves only the first utterance after it, unless the two name different sessions or a long silence
lies between. Such a silence, or a change of session, also begins a new dialogue.
"""

from typing import NamedTuple

import msgspec
from msgspec import Struct

from models.schema import Turn
from stream.core import history as histories
from stream.core.events import Utterance
from stream.core.history import FOREVER, History, contents, is_event
from stream.core.join import MAYBE_ASKED, NAMED_REACH, NOT_ASKED, Asked, Context, Joined


class Stored(Struct, frozen=True, gc=False, array_like=True):
    """A turn as its entry holds it, in MessagePack."""

    timestamp: int
    partition: int
    offset: int
    utterance_id: str
    session_id: str | None
    text: str
    asked: Asked


class Unbroken(Struct, frozen=True):
    """Every turn in an utterance partition is stored from the offset `since` up to `until`."""

    since: int = 0
    until: int = FOREVER
    mended: int = 0  # When those before were last missed, in epoch milliseconds.


class Placed(NamedTuple):
    request: Joined
    entry: bytes | None  # To add to the history; None if the turn is there already, or has no place.


_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Stored).decode


class _Past(NamedTuple):
    """What is known of a device's turns before an utterance."""

    turns: list[Stored]  # Latest first.
    deleted_until: int  # By a tombstone; FOREVER if they were trimmed.
    is_cut: bool  # The turns that are wanted reach into those that were trimmed, or deleted since.
    missed_until: int  # Up to this time by the device's clock, some may never have been stored,
    whole_since: tuple[int, int]  # but none after this partition and offset.

    def may_lack(self, since: int, after: Stored | None) -> bool:
        """Whether a turn that came after this time, and after this stored one, may be missing."""
        if after is None:
            return self.is_cut or since < self.missed_until
        partition, offset = self.whole_since
        return since < self.missed_until and (after.partition != partition or after.offset < offset)


class Dialogues:
    def __init__(self, silence_ms: int, turns: int) -> None:
        """`turns` counts the one in hand."""
        self._silence_ms, self._most_earlier = silence_ms, turns - 1
        self._wanted = max(1, turns - 1)  # It takes one to show that a prompt is used up.

    def place(
        self,
        request: Joined,
        partition: int,
        asked: Asked,
        history: History,
        unbroken: Unbroken,
        widest: bool,
    ) -> Placed | None:
        """None if a wider stretch of history might settle it. `widest` says that there is none."""
        said = request.utterance
        if (place := history.place(said.timestamp)) is None:
            return None
        turns, own = self._look_back(said, partition, history.entries, place)
        is_short = len(turns) < self._wanted
        if is_short and history.start and not widest:
            return None
        deleted_until, entry = history.forgotten_until(), None
        is_cut = is_short and (history.start > 0 or said.timestamp < deleted_until)
        missed_until = unbroken.mended and unbroken.mended + max(0, said.timestamp - said.record_time)
        past = _Past(turns, deleted_until, is_cut, missed_until, (partition, unbroken.since))
        if own is None:
            asked = self._answered(said, asked, past)
            own = Stored(
                said.timestamp, partition, said.offset, said.utterance_id, said.session_id, said.text, asked
            )
            if turns or not is_cut:
                entry = histories.entry(said.timestamp, said.offset, _encode(own))
        earlier, may_lack = self._earlier(own, past)
        context = Context(
            request.context.status,
            request.context.screen_id,
            own.asked.timestamp,
            len(earlier),
            "degraded" if may_lack or own.asked.is_in_doubt else None,
        )
        return Placed(Joined(said, said.text, context, request.screen, own.asked.prompt, earlier), entry)

    def _look_back(
        self, said: Utterance, partition: int, entries: list[bytes], place: int
    ) -> tuple[list[Stored], Stored | None]:
        """The turns before this one, latest first; and this one, if it is a repeat of one that is stored."""
        turns: list[Stored] = []
        own, timestamp, offset = None, said.timestamp, said.offset
        earliest = timestamp - (0 if said.is_timed else self._silence_ms)  # That an original may have.
        for index in range(place - 1, -1, -1):
            if not is_event(entries[index]):
                break
            turn = _decode(contents(entries[index]))
            if (
                turn.utterance_id == said.utterance_id
                and turn.timestamp >= earliest
                and (turn.text, turn.session_id) == (said.text, said.session_id)
            ):
                own, timestamp, partition, offset = turn, turn.timestamp, turn.partition, turn.offset
                turns.clear()
            elif len(turns) == self._wanted:
                if turn.timestamp < timestamp or place - index > NAMED_REACH:
                    break
            elif turn.partition == partition and turn.offset >= offset:
                continue
            elif not turns or turn.offset != turns[-1].offset:  # A replaced worker may have stored it too.
                turns.append(turn)
        return turns, own

    def _answered(self, said: Utterance, asked: Asked, past: _Past) -> Asked:
        """The latest prompt, if it serves this utterance."""
        if asked.timestamp is None:
            return asked
        previous = past.turns[0] if past.turns else None
        if (
            said.timestamp - asked.timestamp > self._silence_ms
            or (previous and previous.timestamp >= asked.timestamp)
            or asked.timestamp < past.deleted_until <= said.timestamp
            or (asked.session_id and said.session_id not in (None, asked.session_id))
        ):
            return NOT_ASKED
        return MAYBE_ASKED if asked.is_in_doubt or past.may_lack(asked.timestamp, previous) else asked

    def _earlier(self, own: Stored, past: _Past) -> tuple[list[Turn], bool]:
        """The turns of the same dialogue, oldest first; and whether any may be missing."""
        earlier: list[Turn] = []
        later, session, within, may_lack = own, own.asked.session_id, 0, False
        for turn in [*past.turns, None][: self._most_earlier]:
            silent_since = (later.asked.timestamp or later.timestamp) - self._silence_ms
            if turn is None or past.missed_until:
                may_lack = may_lack or past.may_lack(silent_since, turn)
            if turn is None or turn.timestamp < silent_since or turn.session_id != own.session_id:
                break
            if own.session_id is None and (named := turn.asked.session_id):
                # Only the prompts name sessions. One lasts until the next is named.
                if named != (session := session or named):
                    del earlier[within:]
                    break
                within = len(earlier) + 1
            earlier.append(Turn(turn.text, turn.asked.prompt))
            later = turn
        return earlier[::-1], may_lack


def in_doubt(request: Joined) -> Joined:
    """For when the turns cannot be read."""
    context = Context(request.context.status, request.context.screen_id, dialogue="degraded")
    return Joined(request.utterance, request.text, context, request.screen)
