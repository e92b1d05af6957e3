"""A device's events of one kind in time order, and the as-of lookup.

The event as of a time is the latest whose timestamp is at or before it; the later offset wins a tie.

An entry is bytes that sort the same here and in Redis. Big-endian, they are the timestamp in 8, the partition
plus one in 2 (zero if it is not known), the offset plus one in 6, and then the event as sent. A history that
has lost its beginning opens with an origin: 16 zero bytes, then the time before which nothing can be said.
A tombstone's origin goes on with the tombstone's offset plus one, in 6 bytes, and its mark's `reading`.
"""

import struct
from bisect import bisect_left
from typing import Literal, Self

Kind = Literal["screens", "prompts", "turns"]

FOREVER = 1 << 62

_HEAD = struct.Struct(">QQ")
_HEAD_BYTES = _HEAD.size
_ORIGIN = bytes(_HEAD_BYTES)
_OFFSET_BITS = 48
_SLACK = 8  # Entries that a local copy gains before it is cut back.
_ENTRY_OVERHEAD = 48  # Bytes of memory beside the contents.
_DEVICE_OVERHEAD = 300


def entry(timestamp: int, offset: int, event: bytes, partition: int = -1) -> bytes:
    return _HEAD.pack(timestamp, (partition + 1 << _OFFSET_BITS) + offset + 1) + event


def source(entry: bytes) -> tuple[int, int]:
    """The partition and the offset. Both are -1 where they are not known, as for an origin."""
    partition, offset = divmod(_HEAD.unpack_from(entry)[1], 1 << _OFFSET_BITS)
    return partition - 1, offset - 1


def contents(entry: bytes) -> bytes:
    return entry[_HEAD_BYTES:]


def is_event(entry: bytes) -> bool:
    """False for an origin, and for a record that could not be read."""
    return len(entry) > _HEAD_BYTES and entry[:_HEAD_BYTES] != _ORIGIN


def origin(unknown_before: int) -> bytes:
    return _ORIGIN + unknown_before.to_bytes(8)


def tombstone(timestamp: int, offset: int, reading: str) -> bytes:
    return origin(timestamp) + (offset + 1).to_bytes(_OFFSET_BITS // 8) + reading.encode()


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
        if not self.start <= timestamp < self.end:
            return None
        return bisect_left(self.entries, bound_after(timestamp))

    def latest(self, place: int, timestamp: int) -> bytes | Literal["none", "degraded"]:
        """The event as of a time, given its place, or why there is none."""
        if not place:
            return "none"
        if is_event(entry := self.entries[place - 1]):
            return entry
        return "none" if entry.startswith(_ORIGIN) and timestamp >= self.deleted_until() else "degraded"

    def deleted_until(self) -> int:
        """The time before which the entries were deleted, if the stretch opens with an origin."""
        first = self.entries[0] if self.entries else b""
        return entry_time(contents(first)) if first.startswith(_ORIGIN) else 0

    def add(self, new: bytes) -> int:
        entries = self.entries
        place = bisect_left(entries, new)
        if place == 1 and entries[0] == TRIMMED:
            self.end = 0  # Redis says whether it counts, among events that are missing.
        elif self.start <= entry_time(new) < self.end:
            entries.insert(place, new)
        return len(new) + _ENTRY_OVERHEAD

    def forget_until(self, time: int) -> None:
        self.entries = [each for each in self.entries if each.startswith(_ORIGIN) or entry_time(each) > time]

    def keep_last(self, count: int) -> None:
        if len(self.entries) > count + _SLACK:
            del self.entries[:-count]
            self.start = entry_time(self.entries[0])

    def size(self) -> int:
        return _DEVICE_OVERHEAD + sum(map(len, self.entries)) + _ENTRY_OVERHEAD * len(self.entries)
