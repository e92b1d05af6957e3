"""Stretches of a feed that Redis never had or has let go of, and the lookups that they put in doubt."""

from collections.abc import Mapping
from typing import Self

from msgspec import Struct

from stream.core.events import Feed, Utterance
from stream.core.history import History, is_event, source
from stream.core.progress import Progress


class Holes(Struct, frozen=True):
    deleted: Mapping[int, int]  # By partition, as in a Mark.
    compacted: Mapping[int, int]
    until: int  # Before this record time, a device with no event may have had one that still counts.

    @classmethod
    def of(cls, progress: Progress, feed: Feed, lifetime_ms: int) -> Self | None:
        """None for a feed that is whole. An event counts for `lifetime_ms`."""
        marks = {partition: mark for (kind, partition), mark in progress.marks.items() if kind == feed}
        deleted = {p: mark.deleted_before for p, mark in marks.items() if mark.deleted_before}
        compacted = {p: mark.compacted_before for p, mark in marks.items() if mark.compacted_before}
        lost_at = max([progress.evicted_at, *(mark.unread_until for mark in marks.values())])
        return cls(deleted, compacted, lost_at and lost_at + lifetime_ms) if lost_at or compacted else None

    def may_hide(self, utterance: Utterance, history: History, place: int) -> bool:
        """Whether the event that is needed may be missing. `place` is the utterance's in the history."""
        is_replaced = place < len(history.entries)  # Compaction spares a device's last record.
        if not place or not is_event(found := history.entries[place - 1]):
            return utterance.record_time < self.until or (is_replaced and bool(self.compacted))
        return _precedes(found, self.deleted) or (is_replaced and _precedes(found, self.compacted))


def _precedes(entry: bytes, ends: Mapping[int, int]) -> bool:
    if not ends:
        return False
    partition, offset = source(entry)
    return partition < 0 or offset < ends.get(partition, 0)
