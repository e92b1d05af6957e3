"""A device's screens in time order, and the as-of lookup.

An utterance gets the latest screen whose timestamp is at or before its own; the later offset wins a tie.
If it has a `screen_id`, it gets the screen of that name instead. A screen older than the maximum age
is stale. Whenever the right screen is in doubt, none is used.

An entry is bytes that sort the same here and in Redis: the timestamp and the offset plus one, each
8 bytes big-endian, then the event as sent. A history that has lost its beginning opens with an origin:
16 zero bytes, then the time before which nothing can be said.
"""

import struct
from bisect import bisect_left
from collections.abc import Sequence
from typing import Literal, Self, get_args

from msgspec import Struct

from models.schema import Item
from stream.core.events import ScreenChange, ScreenEvent, Utterance, screen_events

Status = Literal["joined", "blank", "none", "stale", "degraded"]
STATUSES: tuple[Status, ...] = get_args(Status)

FOREVER = 1 << 62
NAMED_REACH = 128  # A named screen is sought this many screens either side of the utterance.

_HEAD = struct.Struct(">QQ")
_ORIGIN = bytes(_HEAD.size)
_LOCAL_ENTRIES = 16
_ENTRY_OVERHEAD = 48  # Bytes of memory beside the contents.
_DEVICE_OVERHEAD = 300


def entry(change: ScreenChange) -> bytes:
    return _HEAD.pack(change.timestamp, change.offset + 1) + change.event


def origin(unknown_before: int) -> bytes:
    return _ORIGIN + unknown_before.to_bytes(8)


def bound_after(timestamp: int) -> bytes:
    """Sorts after every entry at or before this time, and before the rest."""
    return (timestamp + 1).to_bytes(8)


def entry_time(entry: bytes) -> int:
    return int.from_bytes(entry[:8])


TRIMMED = origin(FOREVER)


class Context(Struct, frozen=True, gc=False):
    status: Status
    screen_id: str | None = None


class Joined(Struct, frozen=True, gc=False):
    """An utterance with its context: a request to the model."""

    utterance: Utterance
    text: str
    context: Context
    screen: Sequence[Item] = ()


def without_screen(utterance: Utterance, status: Status) -> Joined:
    return Joined(utterance, utterance.text, Context(status))


class History:
    """An unbroken stretch of one device's entries, which settles every time from `start` up to `end`."""

    __slots__ = ("end", "entries", "start")

    def __init__(self, entries: list[bytes], start: int = 0, end: int = FOREVER) -> None:
        self.entries, self.start, self.end = entries, start, end

    @classmethod
    def around(cls, entries: list[bytes], since: int, until: int, reach: int) -> Self:
        """From every entry between two times, and up to `reach` more on each side."""
        before = bisect_left(entries, bound_after(since))
        after = len(entries) - bisect_left(entries, bound_after(until))
        return cls(
            entries,
            entry_time(entries[0]) if before == reach else 0,
            entry_time(entries[-1]) if after == reach else FOREVER,
        )

    def add(self, new: bytes) -> None:
        entries = self.entries
        place = bisect_left(entries, new)
        # Between TRIMMED and the next entry, screens are missing: a late one there might not be the latest.
        if self.start <= entry_time(new) < self.end and not (place == 1 and entries[0] == TRIMMED):
            entries.insert(place, new)
            if len(entries) > _LOCAL_ENTRIES:
                del entries[: -_LOCAL_ENTRIES // 2]
                self.start = entry_time(entries[0])

    def size(self) -> int:
        return _DEVICE_OVERHEAD + sum(map(len, self.entries)) + _ENTRY_OVERHEAD * len(self.entries)


class Lookup:
    """Joins one batch of utterances. A screen that several of them share is decoded once."""

    def __init__(self, max_age_ms: int) -> None:
        self._max_age_ms = max_age_ms
        self._decoded: dict[bytes, ScreenEvent] = {}

    def join(self, utterance: Utterance, history: History, widest: bool) -> Joined | None:
        """None if a wider stretch of history might settle it. `widest` says that there is none."""
        if not history.start <= utterance.timestamp < history.end:
            return None
        entries = history.entries
        place = bisect_left(entries, bound_after(utterance.timestamp))
        if utterance.screen_id is not None:
            # A name may be used again: take its last showing before speech, or else its first after.
            nearby = entries[max(0, place - NAMED_REACH) : place][::-1]
            if widest:
                nearby += entries[place : place + NAMED_REACH]
            for candidate in nearby:
                if _is_screen(candidate) and self._screen(candidate).screen_id == utterance.screen_id:
                    return self._with(utterance, candidate)
            return without_screen(utterance, "degraded") if widest else None
        if not place:
            return without_screen(utterance, "none")
        latest = entries[place - 1]
        if _is_screen(latest):
            return self._with(utterance, latest)
        forgotten = latest.startswith(_ORIGIN) and utterance.timestamp >= entry_time(latest[_HEAD.size :])
        return without_screen(utterance, "none" if forgotten else "degraded")

    def _with(self, utterance: Utterance, shown: bytes) -> Joined:
        if utterance.timestamp - entry_time(shown) > self._max_age_ms:
            return without_screen(utterance, "stale")
        screen = self._screen(shown)
        context = Context("joined" if screen.items else "blank", screen.screen_id)
        return Joined(utterance, utterance.text, context, screen.items)

    def _screen(self, shown: bytes) -> ScreenEvent:
        screen = self._decoded.get(shown)
        if screen is None:
            screen = self._decoded[shown] = screen_events.decode(shown[_HEAD.size :])
        return screen


def _is_screen(entry: bytes) -> bool:
    return len(entry) > _HEAD.size and not entry.startswith(_ORIGIN)


class LocalHistories:
    """Copies of recently used histories, in bounded memory.

    They are kept in two generations. When the young one has taken in half of the budget it becomes the
    old one, and whatever was not used since is dropped.
    """

    def __init__(self, budget_bytes: int) -> None:
        self._generation_bytes = budget_bytes // 2
        self._young: dict[str, History] = {}
        self._old: dict[str, History] = {}
        self._taken = 0

    def get(self, device: str) -> History | None:
        history = self._young.get(device)
        if history is None and (history := self._old.get(device)):
            self.put(device, history)
        return history

    def put(self, device: str, history: History) -> None:
        self._old.pop(device, None)
        self._young[device] = history
        self._take(history.size())

    def add(self, device: str, new: bytes) -> None:
        if history := self.get(device):
            history.add(new)
            self._take(len(new) + _ENTRY_OVERHEAD)

    def drop(self, device: str) -> None:
        self._young.pop(device, None)
        self._old.pop(device, None)

    def clear(self) -> None:
        self._young, self._old, self._taken = {}, {}, 0

    def _take(self, size: int) -> None:
        self._taken += size
        if self._taken > self._generation_bytes:
            self._young, self._old, self._taken = {}, self._young, 0
