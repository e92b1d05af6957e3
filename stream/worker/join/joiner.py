"""The join, for one assignment: fetches in, batches of joined utterances out."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from aiokafka import TopicPartition

from stream.core import events
from stream.core.events import BadRecord, Feed
from stream.core.forgetting import Forgotten
from stream.core.gate import LEAST_WEIGHT, OUTAGE_TIMEOUT, Gate, Passed, Slice
from stream.core.join import Joined
from stream.core.latecomers import RecentAnswers
from stream.core.progress import Part
from stream.kafka.dead_letters import DeadLetter
from stream.kafka.logs import Offsets
from stream.kafka.topics import Topics
from stream.redis.board import News
from stream.redis.client import FAILURES
from stream.redis.store import HistoryStore
from stream.settings import Settings
from stream.worker.assignment import Assignment, Fetch
from stream.worker.join.feed import ContextFeed
from stream.worker.join.finder import ContextFinder
from stream.worker.join.link import RedisLink
from stream.worker.join.refusals import Refusals

log = logging.getLogger("deixis.redis")

BATCH = 2048 * LEAST_WEIGHT  # A batch takes what is ready, up to about this weight, and never waits to fill.
# The weight that may wait at the gate before reading pauses. It grows with the join wait.
_LEAST_HELD, _HELD_A_SECOND, _MOST_HELD = (count * LEAST_WEIGHT for count in (10_000, 20_000, 50_000))
_CONTEXT_BYTES = 2 << 20  # Of the screens in a batch, if they are of the usual size.
_LONGEST_STEP = 1.0  # Other workers may be waiting for the screens in the next fetch.
IDLE_PATIENCE, _FETCH_PATIENCE, _HOLDING_PATIENCE = 0.1, 0.02, 0.002
_SLOW_PATIENCE = 5.0  # How long an utterance waits for a Redis that is slow.


class Batch(NamedTuple):
    assignment: Assignment
    slices: Sequence[Slice]
    requests: Sequence[Joined]  # The slices' utterances, in order.
    dead_letters: Sequence[DeadLetter]
    offsets: Offsets  # May be committed once everything above is delivered.

    @property
    def weight(self) -> int:
        return sum(held.weight for held in self.slices)


class Joiner:
    def __init__(
        self,
        assignment: Assignment,
        settings: Settings,
        topics: Topics,
        store: HistoryStore,
        model_turns: int,
        forgotten: Forgotten,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`model_turns` is how many the model reads."""
        self.assignment, self._store, self._clock = assignment, store, clock
        self._forgotten, self._forgotten_changes = forgotten, forgotten.changes
        self._partitions = {p.partition: p for p in assignment.partitions if p.topic == topics.utterances}
        self._positions = dict(assignment.committed)
        self._gate = Gate(self._partitions, settings.join_wait_ms / 1000, settings.join_timeout_ms / 1000)
        self._most_held = min(_MOST_HELD, _LEAST_HELD + _HELD_A_SECOND * settings.join_wait_ms / 1000)
        self._refusals = Refusals(self._partitions, forgotten)
        self.finder = finder = ContextFinder(
            assignment, self._partitions, settings, store, model_turns, forgotten
        )
        self._feed = ContextFeed(
            assignment, topics, store, finder.local, finder.lifetime_ms, forgotten, self._count_late
        )
        self._answered = RecentAnswers()
        self.redis = RedisLink(self._feed, store, clock)
        self._failing_since: float | None = None  # Of the lookups.
        self._last_fence: dict[Part, int] = {}
        self._given_up: set[Part | None] = set()
        self.too_late = Counter[Feed]()  # For the caller to take.

    @property
    def patience(self) -> float:
        """How long its next step may wait for records, in seconds."""
        if not self._gate.held():
            return IDLE_PATIENCE
        # Records that it knows to be in Kafka are on their way, and a step without them would be wasted.
        return _FETCH_PATIENCE if self._feed.has_yet_to_read(self._last_fence) else _HOLDING_PATIENCE

    async def step(self, fetch: Fetch) -> AsyncIterator[Batch]:
        self._hold_utterances(fetch)
        _, refused = await asyncio.gather(self._fence(), self._store_context(fetch))
        handled = {p: offset for p, offset in self._feed.handled.items() if offset != self._positions[p]}
        self._positions.update(handled)
        deadline = self._clock() + _LONGEST_STEP
        most = max(1, _CONTEXT_BYTES // (self._feed.progress.usual_bytes() or 1))
        self._gate.divide(most)
        for passed in _in_batches(self._gate.passing(self._feed.progress, self._clock()), most):
            if self._forgotten:
                self._refuse_the_forgotten(passed)
            if (requests := await self._find(passed, fetch.time)) is None:
                break
            self._gate.release(passed)
            self._answered.note(requests)
            slices = [held for held, _ in passed]
            offsets = handled | {self._partitions[held.partition]: held.next_offset for held in slices}
            yield Batch(self.assignment, slices, requests, self._refusals.take(slices, refused), offsets)
            refused, handled = [], {}
            if self._clock() > deadline:
                break
        self._report_stalls()
        if refused or handled:
            yield Batch(self.assignment, (), (), self._refusals.take((), refused), handled)
        self.assignment.pause_only(self._feed.paused() | self._overfull())

    def _hold_utterances(self, fetch: Fetch) -> None:
        for number, partition in self._partitions.items():
            span = range(self._positions[partition], fetch.positions[partition])
            if not span:
                continue
            utterances = []
            for record in fetch.records.get(partition, ()):
                try:
                    if said := events.decode_utterance(
                        record.value, record.offset, record.timestamp, record.size, record
                    ):
                        utterances.append(said)
                except BadRecord as error:
                    self._refusals.add(DeadLetter(record, error.cause, str(error)))
            self._positions[partition] = span.stop
            self._gate.hold(number, utterances, span, self._clock(), fetch.time)

    def _refuse_the_forgotten(self, passed: Sequence[Passed]) -> None:
        """As late as can be, since a device may be forgotten while its utterances wait."""
        if self._forgotten_changes != self._forgotten.changes:
            self._forgotten_changes = self._forgotten.changes
            self.finder.local.clear()
        for held, _ in passed:
            self._refusals.refuse_the_forgotten(held)

    def _overfull(self) -> set[TopicPartition]:
        held = self._gate.held()
        is_over = sum(held.values()) + self._refusals.weight() > self._most_held
        return {self._partitions[n] for n in held} if is_over else set()

    async def _fence(self) -> None:
        slices = self._gate.wanting_fence(self._clock())
        if slices and (ends := await self._feed.ends()):
            self._gate.set_fence(slices, ends)
            self._last_fence = ends

    async def _store_context(self, fetch: Fetch) -> list[DeadLetter]:
        try:
            if self._feed.is_attached:
                demands = {
                    number: self._gate.demand(
                        number,
                        self.assignment.committed[p],
                        p in fetch.ends and fetch.positions[p] >= fetch.ends[p],
                    )
                    for number, p in self._partitions.items()
                }
                refused = await self._feed.store(fetch, demands)
                self.redis.worked()
                return refused
            await self.redis.mend(fetch.time)
        except FAILURES as error:
            self.redis.failed(error)
        return []

    async def _find(self, passed: Sequence[Passed], now: int) -> list[Joined] | None:
        """None if they are to be tried again."""
        oldest = passed[0].slice
        waited = self._clock() - oldest.arrived
        is_kept_waiting = waited > _SLOW_PATIENCE and not self._gate.is_overdue(oldest)
        if self._feed.is_attached and not (is_kept_waiting and self._store.board.is_slow):
            try:
                requests = await self.finder.find(passed, self._feed.has_prompts, now)
            except FAILURES as error:
                self.redis.failed(error)
                if self._failing_since is None:
                    self._failing_since = self._clock()
                if self._clock() - self._failing_since < OUTAGE_TIMEOUT:
                    return None
            else:
                self._failing_since = None
                return requests
        return self.finder.in_doubt(passed, self._feed.has_prompts)

    def _report_stalls(self) -> None:
        before, self._given_up = self._given_up, self._gate.given_up() if self._feed.is_attached else set()
        for part in self._given_up - before:
            if part:
                log.warning("answers are degraded: nobody is storing %s[%d]. Is a transaction open?", *part)
            else:
                log.warning("answers are degraded: Kafka does not say where the screens and prompts end")

    def _count_late(self, news: Iterable[News]) -> None:
        for kind, device, timestamp in news:
            if kind != "turns" and self._answered.would_have_used(kind, device, timestamp):
                self.too_late[kind] += 1


def _in_batches(passed: Sequence[Passed], most_utterances: int) -> Iterator[list[Passed]]:
    batch: list[Passed] = []
    weight = count = 0
    for part in passed:
        batch.append(part)
        weight += part.slice.weight
        count += len(part.slice.utterances)
        if weight >= BATCH or count >= most_utterances:
            yield batch
            batch, weight, count = [], 0, 0
    if batch:
        yield batch
