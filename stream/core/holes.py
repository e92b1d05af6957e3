"""Stretches of a feed that Redis never had or has let go of, and the lookups that they put in doubt."""

from collections.abc import Mapping
from typing import Self

from msgspec import Struct

from stream.core.events import LONGEST_SPEECH_MS, Feed, Utterance
from stream.core.history import History, entry_time, is_event, source
from stream.core.progress import Progress


class Holes(Struct, frozen=True):
    deleted: Mapping[int, int]  # These three are by partition, as in a Mark.
    compacted: Mapping[int, int]
    replaced: Mapping[int, int]
    until: int  # Before this record time, a device with no event may have had one that still counts.
    evicted_until: int
    now: int

    @classmethod
    def of(cls, progress: Progress, feed: Feed, lifetime_ms: int, now: int) -> Self | None:
        """None for a feed that is whole. An event counts for `lifetime_ms`."""
        marks = {partition: mark for (kind, partition), mark in progress.marks.items() if kind == feed}
        deleted = {p: mark.deleted_before for p, mark in marks.items() if mark.deleted_before}
        compacted = {p: mark.compacted_before for p, mark in marks.items() if mark.compacted_before}
        replaced = {p: marks[p].replaced_before for p in compacted}
        lost_at = max(
            progress.expired_until, progress.evicted_until, *(m.unread_until for m in marks.values())
        )
        if not (lost_at or compacted):
            return None
        return cls(
            deleted, compacted, replaced, lost_at and lost_at + lifetime_ms, progress.evicted_until, now
        )

    def may_hide(self, utterance: Utterance, history: History, place: int) -> bool:
        """Whether the event that is needed may be missing. `place` is the utterance's in the history."""
        entries = history.entries
        # Compaction spares a device's last record, so only a later one shows that one may be missing.
        is_replaced = self.replaced and place < len(entries) and _precedes(entries[place], self.replaced)
        if not place or not is_event(found := entries[place - 1]):
            return bool(is_replaced) or min(utterance.record_time, self.now) < self.until
        # A history that was evicted may have begun again with an event that came out of order.
        if self.evicted_until and entry_time(found) < self.evicted_until + max(
            LONGEST_SPEECH_MS, utterance.clock_lead(self.now)
        ):
            return True
        return _precedes(found, self.deleted) or bool(is_replaced and _precedes(found, self.compacted))


def _precedes(entry: bytes, ends: Mapping[int, int]) -> bool:
    if not ends:
        return False
    partition, offset = source(entry)
    return partition < 0 or offset < ends.get(partition, 0)
