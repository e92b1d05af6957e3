"""A device's events of one kind in time order, and the as-of lookup.

The event as of a time is the latest whose timestamp is at or before it; the later offset wins a tie.

An entry is bytes that sort the same here and in Redis: the timestamp and the offset plus one, each
8 bytes big-endian, then the event as sent. A history that has lost its beginning opens with an origin:
16 zero bytes, then the time before which nothing can be said.
"""

import struct
from bisect import bisect_left
from typing import Literal, Self

Kind = Literal["screens", "prompts", "turns"]

FOREVER = 1 << 62

_HEAD = struct.Struct(">QQ")
_ORIGIN = bytes(_HEAD.size)
_SLACK = 8  # Entries that a local copy gains before it is cut back.
_ENTRY_OVERHEAD = 48  # Bytes of memory beside the contents.
_DEVICE_OVERHEAD = 300


def entry(timestamp: int, offset: int, event: bytes) -> bytes:
    return _HEAD.pack(timestamp, offset + 1) + event


def contents(entry: bytes) -> bytes:
    return entry[_HEAD.size :]


def is_event(entry: bytes) -> bool:
    """False for an origin, and for a record that could not be read."""
    return len(entry) > _HEAD.size and not entry.startswith(_ORIGIN)


def origin(unknown_before: int) -> bytes:
    return _ORIGIN + unknown_before.to_bytes(8)


def bound_after(timestamp: int) -> bytes:
    """Sorts after every entry at or before this time, and before the rest."""
    return (timestamp + 1).to_bytes(8)


def entry_time(entry: bytes) -> int:
    return int.from_bytes(entry[:8])


TRIMMED = origin(FOREVER)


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

    def place(self, timestamp: int) -> int | None:
        """How many entries are at or before this time; None if it is outside the stretch."""
        return (
            bisect_left(self.entries, bound_after(timestamp)) if self.start <= timestamp < self.end else None
        )

    def latest(self, place: int, timestamp: int) -> bytes | Literal["none", "degraded"]:
        """The event as of a time, given its place, or why there is none."""
        if not place:
            return "none"
        if is_event(entry := self.entries[place - 1]):
            return entry
        return (
            "none" if entry.startswith(_ORIGIN) and timestamp >= entry_time(contents(entry)) else "degraded"
        )

    def forgotten_until(self) -> int:
        """The time before which the entries were deleted, if the stretch opens with an origin."""
        first = self.entries[0] if self.entries else b""
        return entry_time(contents(first)) if first.startswith(_ORIGIN) else 0

    def add(self, new: bytes) -> None:
        entries = self.entries
        place = bisect_left(entries, new)
        # Between TRIMMED and the next entry, events are missing: a late one there might not be the latest.
        if self.start <= entry_time(new) < self.end and not (place == 1 and entries[0] == TRIMMED):
            entries.insert(place, new)

    def keep_last(self, count: int) -> None:
        del self.entries[:-count]
        self.start = entry_time(self.entries[0])

    def size(self) -> int:
        return _DEVICE_OVERHEAD + sum(map(len, self.entries)) + _ENTRY_OVERHEAD * len(self.entries)


class LocalHistories:
    """Copies of recently used histories, in bounded memory.

    They are kept in two generations. When the young one has taken in half of the budget it becomes the
    old one, and whatever was not used since is dropped.
    """

    def __init__(self, budget_bytes: int, entries: int) -> None:
        """A history that grows keeps its last few `entries`."""
        self._generation_bytes, self._entries = budget_bytes // 2, entries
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
            if len(history.entries) > self._entries + _SLACK:
                history.keep_last(self._entries)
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
