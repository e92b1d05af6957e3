"""Holds utterances until every screen and prompt that could be theirs is stored.

After utterances are fetched, the broker is asked where each of their partitions ends: that is their fence.
They pass once every partition's mark has reached it, whichever worker reads that partition, so it does
not matter how producers partition their keys. A paced partition lets them pass once it is a margin ahead
of them. One that stops advancing lets them pass after a timeout, with none of its kind.

A partition's utterances leave in the order that they came. Times passed in are monotonic seconds.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from stream.core.events import FEEDS, Feed, Utterance
from stream.core.history import FOREVER
from stream.core.progress import MARGIN_MS, UNKNOWN_DEMAND, Demand, Mark, Part, Progress, without_outliers

OUTAGE_TIMEOUT = 2.0  # The wait for a Redis that is down or being refilled.
_OVERDUE_MS = 60_000  # Nobody is still waiting for an answer this late, so it may as well be right.
LEAST_WEIGHT = 256  # An utterance weighs its bytes, or this. Weight stands for both memory and work.
_SLICE_WEIGHT = 1024 * LEAST_WEIGHT
_LONGEST_TICK = 1.0  # A longer gap is this process being paused, which is no fault of the feeds.
_UNFENCED: Part = "screens", -1  # Stands for the broker among the things that a slice can wait for.
_NOTHING = -FOREVER


@dataclass(slots=True)
class Slice:
    """Consecutive utterances of one partition, which wait and pass together."""

    partition: int
    utterances: Sequence[Utterance]
    start: int  # The offset after the slice before it.
    next_offset: int  # What may be committed once they are answered.
    arrived: float
    demand: Demand
    fence: Mapping[Part, int] | None
    weight: int = 0


class Passed(NamedTuple):
    slice: Slice
    # An utterance with a later record time may lack some of that feed, and must use none.
    covered_until: Mapping[Feed, int]

    @property
    def has_timed_out(self) -> bool:
        return _NOTHING in self.covered_until.values()


@dataclass(slots=True)
class _Stall:
    offset: int  # What was first waited for.
    seconds: float = 0.0
    still: float = 0.0  # Of those, since the mark last moved at all, as it does in a rebuild.
    outage: float = 0.0  # Of those, with Redis down or being refilled.


class _Lane:
    def __init__(self) -> None:
        self.waiting: deque[Slice] = deque()
        self.uncommitted: deque[tuple[int, int]] = deque()  # A next offset, and its slice's `since`.
        self.last = UNKNOWN_DEMAND
        self.is_overdue = False  # Even its newest utterances.


class Gate:
    def __init__(self, partitions: Iterable[int], wait: float, timeout: float) -> None:
        """`wait` delays each fence, for screens and prompts that are sent late. `timeout` ends a stall."""
        self._lanes = {partition: _Lane() for partition in partitions}
        self._wait, self._timeout = wait, timeout
        self._stalls: dict[Part, _Stall] = {}
        self._furthest: dict[Part, int] = {}
        self._last_tick, self._last_progress = 0.0, Progress()

    def hold(
        self, partition: int, utterances: Sequence[Utterance], offsets: range, now: float, epoch_ms: int
    ) -> None:
        lane, after = self._lanes[partition], offsets.start
        if not utterances:
            lane.waiting.append(Slice(partition, (), offsets.start, offsets.stop, now, lane.last, fence={}))
        for start, end, weight in _cuts(utterances):
            part = utterances[start:end]
            since = without_outliers({u.device_id: u.timestamp for u in reversed(part)})[0]
            until = without_outliers({u.device_id: u.record_time for u in part})[-1]
            lane.last, lane.is_overdue = Demand(since, until), until < epoch_ms - _OVERDUE_MS
            before, after = after, utterances[end].offset if end < len(utterances) else offsets.stop
            lane.waiting.append(Slice(partition, part, before, after, now, lane.last, None, weight))
            lane.uncommitted.append((after, since))

    def held(self) -> dict[int, int]:
        """The weight that waits in each partition that has a slice waiting."""
        return {p: sum(s.weight for s in lane.waiting) for p, lane in self._lanes.items() if lane.waiting}

    def is_overdue(self, held: Slice) -> bool:
        """Whether it is in a backlog so old that nobody is waiting for its answers or those behind it."""
        return self._lanes[held.partition].is_overdue

    def wanting_fence(self, now: float) -> list[Slice]:
        slices = (held for lane in self._lanes.values() for held in lane.waiting)
        return [held for held in slices if held.fence is None and now >= held.arrived + self._wait]

    def set_fence(self, slices: Iterable[Slice], ends: Mapping[Part, int]) -> None:
        """`ends` must have been asked for after these slices were fetched."""
        self._stalls.pop(_UNFENCED, None)
        for held in slices:
            held.fence = ends

    def demand(self, partition: int, committed: int, caught_up: bool) -> Demand:
        lane = self._lanes[partition]
        while lane.uncommitted and lane.uncommitted[0][0] <= committed:
            lane.uncommitted.popleft()
        upcoming = lane.waiting[0].demand if lane.waiting else Demand() if caught_up else lane.last
        return Demand(
            min(upcoming.since, lane.uncommitted[0][1]) if lane.uncommitted else upcoming.since,
            upcoming.until,
        )

    def divide(self, most: int) -> None:
        """Cuts up any slice that has more utterances than this."""
        for lane in self._lanes.values():
            if any(len(held.utterances) > most for held in lane.waiting):
                lane.waiting = deque(part for held in lane.waiting for part in _divided(held, most))

    def passing(self, progress: Progress, now: float) -> list[Passed]:
        """The slices that may go now, oldest first. They stay held until they are released."""
        self._time_stalls(progress, now)
        passed = []
        for lane in self._lanes.values():
            for held in lane.waiting:
                if now < held.arrived + self._wait:
                    break
                awaited, covered_until = _awaited(held, progress)
                for source, offset in awaited.items():
                    self._stalls.setdefault(source, _Stall(offset))
                if not all(self._has_timed_out(held, source, progress) for source in awaited):
                    break
                passed.append(Passed(held, covered_until))
        return sorted(passed, key=lambda each: each.slice.arrived)

    def given_up(self) -> set[Part | None]:
        """What is no longer waited for. None stands for the brokers."""
        timed_out = (source for source, stall in self._stalls.items() if stall.seconds >= self._timeout)
        return {None if source == _UNFENCED else source for source in timed_out}

    def release(self, passed: Iterable[Passed]) -> None:
        for held, _ in passed:
            self._lanes[held.partition].waiting.popleft()

    def _time_stalls(self, progress: Progress, now: float) -> None:
        """A stall runs from when a source is first awaited until it makes headway."""
        tick, before = min(now - self._last_tick, _LONGEST_TICK), self._last_progress
        self._last_tick, self._last_progress = now, progress
        for source, stall in self._stalls.items():
            stall.seconds += tick
            stall.outage += tick if _is_out(source, progress) and _is_out(source, before) else 0
            stall.still = stall.still + tick if progress.marks.get(source) == before.marks.get(source) else 0
        for partition, mark in progress.marks.items():
            furthest = self._furthest.get(partition, -1)
            self._furthest[partition] = max(furthest, mark.offset)
            if partition in self._stalls and (
                mark.offset >= self._stalls[partition].offset
                or (mark.offset > furthest and not mark.rebuilding)
                # It is being paced for slower utterances, and those are moving.
                or (progress.is_far_ahead(mark) and progress.wanted_until() != before.wanted_until())
            ):
                del self._stalls[partition]

    def _has_timed_out(self, held: Slice, source: Part, progress: Progress) -> bool:
        stall, mark = self._stalls[source], progress.marks.get(source)
        if mark and self.is_overdue(held):
            return stall.still >= self._timeout
        return stall.seconds >= self._timeout or (
            stall.outage >= OUTAGE_TIMEOUT and _is_out(source, progress)
        )


def _is_out(source: Part, progress: Progress) -> bool:
    mark = progress.marks.get(source)
    return mark.rebuilding if mark else not progress.marks


def _cuts(utterances: Sequence[Utterance]) -> Iterator[tuple[int, int, int]]:
    """Each slice's start, end and weight."""
    start = weight = 0
    for end, utterance in enumerate(utterances, 1):
        weight += utterance.size if utterance.size > LEAST_WEIGHT else LEAST_WEIGHT
        if weight >= _SLICE_WEIGHT:
            yield start, end, weight
            start, weight = end, 0
    if weight:
        yield start, len(utterances), weight


def _divided(held: Slice, most: int) -> Iterator[Slice]:
    utterances, start = held.utterances, held.start
    for first in range(0, len(utterances) or 1, most):
        part, end = utterances[first : first + most], first + most
        after = utterances[end].offset if end < len(utterances) else held.next_offset
        weight = held.weight * len(part) // (len(utterances) or 1)
        yield replace(held, utterances=part, start=start, next_offset=after, weight=weight)
        start = after


def _awaited(held: Slice, progress: Progress) -> tuple[dict[Part, int], dict[Feed, int]]:
    """The part of its fence that a slice still waits for, and how far each feed covers the slice."""
    if held.fence is None:
        return {_UNFENCED: 0}, dict.fromkeys(FEEDS, _NOTHING)
    awaited, covered_until = {}, dict.fromkeys(FEEDS, FOREVER)
    for partition, end in held.fence.items():
        feed, mark = partition[0], progress.marks.get(partition, Mark(-1))
        if mark.offset >= end:
            continue
        if mark.clock is not None and mark.clock >= held.demand.until + MARGIN_MS:
            covered_until[feed] = min(covered_until[feed], mark.clock - MARGIN_MS // 2)
        else:
            awaited[partition], covered_until[feed] = end, _NOTHING
    return awaited, covered_until
