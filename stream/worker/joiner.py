"""The join, for one assignment: fetches in, batches of joined utterances out."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import NamedTuple

from aiokafka import TopicPartition
from redis.exceptions import RedisError

from stream.core import events
from stream.core.events import BadRecord, Utterance
from stream.core.gate import Gate, Passed, Slice
from stream.core.history import NAMED_REACH, Joined, LocalHistories, Lookup, without_screen
from stream.settings import Settings
from stream.worker.dead_letters import DeadLetter
from stream.worker.screen_feed import ScreenFeed
from stream.worker.screen_store import ScreenStore
from stream.worker.source import Assignment, Fetch, Offsets
from stream.worker.topics import Topics

log = logging.getLogger("deixis.redis")

BATCH = 2048  # Utterances. A batch takes what is ready, up to about this many, and never waits to fill.
MOST_HELD = 50_000
LOCAL_BYTES = 96 << 20
_USUAL_REACH = 8
_RETRY_REDIS = 0.5


class Batch(NamedTuple):
    assignment: Assignment
    slices: Sequence[Slice]
    requests: Sequence[Joined]  # The slices' utterances, in order.
    dead_letters: Sequence[DeadLetter]
    offsets: Offsets  # May be committed once everything above is delivered.


class Joiner:
    def __init__(
        self,
        assignment: Assignment,
        settings: Settings,
        topics: Topics,
        store: ScreenStore,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.assignment, self._topics, self._store, self._clock = assignment, topics, store, clock
        self._max_age_ms = settings.screen_max_age_s * 1000
        self._partitions = {p.partition: p for p in assignment.partitions if p.topic == topics.utterances}
        self._gate = Gate(self._partitions, settings.join_wait_ms / 1000, settings.join_timeout_ms / 1000)
        self._local = LocalHistories(LOCAL_BYTES)
        self._feed = ScreenFeed(assignment, topics, store, self._local)
        self._positions = dict(assignment.committed)
        self._next_attach = 0.0
        self.redis_is_up = True

    @property
    def is_holding(self) -> bool:
        """Whether it needs another step soon, even if nothing more is fetched."""
        return bool(self._gate.held())

    async def step(self, fetch: Fetch) -> AsyncIterator[Batch]:
        refused = self._hold_utterances(fetch)
        _, refused_screens = await asyncio.gather(self._fence(), self._store_screens(fetch))
        handled = {p: offset for p, offset in self._feed.handled.items() if offset != self._positions[p]}
        self._positions.update(handled)
        # Dead letters go in the first batch, ahead of any offset that is past them.
        pending = Batch(self.assignment, (), (), refused + refused_screens, handled)
        for passed in _in_batches(self._gate.passing(self._feed.progress, self._clock())):
            try:
                requests = await self._join(passed)
            except (RedisError, OSError) as error:
                self._lose_redis(error)
                break
            self._gate.release(passed)
            slices = [held for held, _ in passed]
            offsets = {**pending.offsets, **{self._partitions[s.partition]: s.next_offset for s in slices}}
            yield Batch(self.assignment, slices, requests, pending.dead_letters, offsets)
            pending = Batch(self.assignment, (), (), (), {})
        if pending.dead_letters or pending.offsets:
            yield pending
        self.assignment.pause_only(self._feed.paused() | self._overfull())

    def _hold_utterances(self, fetch: Fetch) -> list[DeadLetter]:
        refused = []
        for number, partition in self._partitions.items():
            if fetch.positions[partition] == self._positions[partition]:
                continue
            utterances = []
            for record in fetch.records.get(partition, ()):
                try:
                    if utterance := events.decode_utterance(record.value, record.offset, record.timestamp):
                        utterances.append(utterance)
                except BadRecord as error:
                    refused.append(DeadLetter(record, error.cause, str(error)))
            self._positions[partition] = fetch.positions[partition]
            self._gate.hold(number, utterances, fetch.positions[partition], self._clock(), fetch.time)
        return refused

    async def _fence(self) -> None:
        slices = self._gate.wanting_fence(self._clock())
        if slices and (ends := await self.assignment.end_offsets(self._topics.screens)):
            self._gate.set_fence(slices, ends)

    async def _store_screens(self, fetch: Fetch) -> list[DeadLetter]:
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
                if not self.redis_is_up:
                    log.info("Redis answers again")
                self.redis_is_up = True
                return refused
            if self._clock() >= self._next_attach:
                await self._feed.attach()
        except (RedisError, OSError) as error:
            self._lose_redis(error)
        return []

    def _lose_redis(self, error: Exception) -> None:
        if self.redis_is_up:
            log.warning("lost the screens in Redis (%r): answers wait briefly, then use none", error)
        else:
            self._next_attach = self._clock() + _RETRY_REDIS
        self.redis_is_up = False
        self._feed.detach()

    async def _join(self, passed: Sequence[Passed]) -> list[Joined]:
        """From the local copies where they settle it, then from more and more of the history in Redis."""
        lookup, local = Lookup(self._max_age_ms), self._local.get
        joined: list[Joined] = []
        unsettled: dict[int, Utterance] = {}
        for held, covered_until in passed:
            for utterance in held.utterances:
                found = None
                if utterance.record_time <= covered_until:
                    history = local(utterance.device_id)
                    if not (history and (found := lookup.join(utterance, history, widest=False))):
                        unsettled[len(joined)] = utterance
                joined.append(found or without_screen(utterance, "degraded"))
        for reach in (_USUAL_REACH, NAMED_REACH):
            if not unsettled:
                break
            spans: dict[str, tuple[int, int]] = {}
            for utterance in unsettled.values():
                since, until = spans.get(utterance.device_id, (utterance.timestamp,) * 2)
                spans[utterance.device_id] = min(since, utterance.timestamp), max(until, utterance.timestamp)
            histories = await self._store.read(spans, reach)
            for index, utterance in list(unsettled.items()):
                if found := lookup.join(
                    utterance, histories[utterance.device_id], widest=reach == NAMED_REACH
                ):
                    joined[index] = found
                    del unsettled[index]
            for device, history in histories.items():
                self._local.put(device, history)
        return joined

    def _overfull(self) -> set[TopicPartition]:
        held = self._gate.held()
        return {self._partitions[number] for number in held} if sum(held.values()) > MOST_HELD else set()


def _in_batches(passed: Sequence[Passed]) -> Iterator[list[Passed]]:
    batch: list[Passed] = []
    size = 0
    for part in passed:
        batch.append(part)
        size += len(part.slice.utterances)
        if size >= BATCH:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
