"""How far the workers have got, as they tell one another, and what follows from it.

Normally screens and prompts are read to their end before the utterances behind them are answered. A
partition with a long backlog is paced instead: it is read only a margin ahead of the waiting utterances,
by record time, so that Redis need not hold the whole backlog. Every time here is a statistic over
devices, which one device's clock cannot move.
"""

import statistics
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping

from msgspec import Struct

from stream.core.events import Feed
from stream.core.history import FOREVER

LONG_BACKLOG = 50_000  # Unread records in one partition.
MARGIN_MS = 10 * 60 * 1000
_CLOCK_DEVICES = 64
_FEWEST_DEVICES = 3  # With fewer, nothing shows which one has the wrong time.


Part = tuple[Feed, int]  # A partition of the screens or the prompts.


class Mark(Struct, frozen=True, omit_defaults=True):
    """Of a `Part`."""

    offset: int  # Every record before this is in Redis.
    clock: int | None = None  # The record time at `offset`, only in a long backlog.
    rebuilding: bool = False  # Redis lost records that it had, and they are being read again.
    usual_bytes: int = 0  # The mean size of its recent records.
    reading: str = ""  # Names one pass through the partition. Offsets compare only within one.
    deleted_before: int = 0  # Kafka deleted records before this offset, and they were never read.
    compacted_before: int = 0  # Likewise, but only records that a later one of their device replaced.
    replaced_before: int = 0  # Those later ones lie before this offset.
    unread_until: int = 0  # The record time of the first record after some that were never read.


class Demand(Struct, frozen=True):
    """Of an utterance partition: the times for which it still needs context. The default is idle."""

    since: int = FOREVER  # The event time that a restart would go back to.
    until: int = FOREVER  # The record time that it is waiting for.


UNKNOWN_DEMAND = Demand(since=0)


class Progress(Struct, frozen=True):
    marks: Mapping[Part, Mark] = {}
    demands: Mapping[int, Demand] = {}
    # What was stored before these times, in epoch milliseconds, may be gone.
    expired_until: int = 0
    evicted_until: int = 0

    def needed_since(self, utterance_partitions: Iterable[int]) -> int:
        return min((self.demands.get(p, UNKNOWN_DEMAND).since for p in utterance_partitions), default=0)

    def wanted_until(self) -> int:
        """The record time that the slowest utterance partition is waiting for."""
        return min((demand.until for demand in self.demands.values()), default=FOREVER)

    def is_far_ahead(self, mark: Mark) -> bool:
        """Whether this partition should wait for the utterances."""
        return mark.clock is not None and mark.clock >= self.wanted_until() + 2 * MARGIN_MS

    def usual_bytes(self) -> int:
        return max((mark.usual_bytes for mark in self.marks.values()), default=0)

    def has_lost_since(self, earlier: Progress) -> bool:
        return any(p not in self.marks or self.marks[p].offset < m.offset for p, m in earlier.marks.items())


class PartitionClock:
    """The record time at a place in a partition: the median over the devices last seen there."""

    def __init__(self) -> None:
        self._times: dict[str, int] = {}

    def advance(self, seen: Iterable[tuple[str, int]]) -> None:
        for device, time in seen:
            self._times.pop(device, None)
            self._times[device] = time
        self._times = dict(list(self._times.items())[-_CLOCK_DEVICES:])

    def read(self) -> int | None:
        return statistics.median_low(self._times.values()) if len(self._times) >= _FEWEST_DEVICES else None


def without_outliers(time_by_device: Mapping[str, int]) -> list[int]:
    """The times in order, less any that lie further outside the middle four fifths than those span."""
    times = sorted(time_by_device.values())
    cut = max(1, len(times) // 10) if len(times) >= _FEWEST_DEVICES else 0
    low, high = times[cut], times[-1 - cut]
    reach = high - low + MARGIN_MS
    return times[bisect_left(times, low - reach) : bisect_right(times, high + reach)]
