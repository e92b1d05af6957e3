"""A device's turns, decoded: a stretch of its history that is read again with every utterance."""

from bisect import bisect_right, insort
from operator import attrgetter
from typing import Self

import msgspec
from msgspec import Struct

from models.schema import Turn
from stream.core import history
from stream.core.history import FOREVER, History

_TURN_BYTES = 550  # Of memory, beside the texts.
_ACT_BYTES, _DEVICE_BYTES = 40, 300
_TIME, _ORDER = attrgetter("timestamp"), attrgetter("timestamp", "offset")


class Stored(Struct, frozen=True, gc=False, array_like=True):
    """A turn. Its entry holds this in MessagePack."""

    timestamp: int
    partition: int
    offset: int
    utterance_id: str
    session_id: str | None
    turn: Turn
    prompt_timestamp: int | None
    prompt_session_id: str | None
    is_prompt_in_doubt: bool
    is_private: bool = False

    def entry(self) -> bytes:
        return history.entry(self.timestamp, self.offset, _encode(self))


_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Stored).decode


class Turns:
    """Settles every time from `start` up to `end`. Those before `deleted_until` are gone."""

    __slots__ = ("deleted_until", "end", "start", "stored")

    def __init__(
        self, stored: list[Stored], start: int = 0, end: int = FOREVER, deleted_until: int = 0
    ) -> None:
        self.stored, self.start, self.end, self.deleted_until = stored, start, end, deleted_until

    @classmethod
    def of(cls, read: History) -> Self:
        decoded = map(_decode, map(history.contents, filter(history.is_event, read.entries)))
        # A worker that was being replaced may have stored a turn too.
        distinct = {(turn.partition, turn.offset, turn.timestamp): turn for turn in decoded}
        return cls(list(distinct.values()), read.start, read.end, read.deleted_until())

    def place(self, timestamp: int) -> int | None:
        """How many turns are at or before this time; None if it is outside the stretch."""
        if not self.start <= timestamp < self.end:
            return None
        if self.stored and self.stored[-1].timestamp <= timestamp:
            return len(self.stored)
        return bisect_right(self.stored, timestamp, key=_TIME)

    def add(self, new: Stored) -> int:
        if self.stored and self.stored[-1].timestamp < new.timestamp < self.end:
            self.stored.append(new)
        elif self.start <= new.timestamp < self.end:
            insort(self.stored, new, key=_ORDER)
        return _size(new)

    def keep_last(self, count: int) -> None:
        if len(self.stored) > count:
            del self.stored[:-count]
            self.start = self.stored[0].timestamp

    def size(self) -> int:
        return _DEVICE_BYTES + sum(map(_size, self.stored))


def _size(stored: Stored) -> int:
    prompt = stored.turn.prompt
    return (
        _TURN_BYTES
        + len(stored.turn.text)
        + (len(prompt.text) + _ACT_BYTES * len(prompt.acts or ()) if prompt else 0)
    )
