"""The join, for one assignment: fetches in, batches of joined utterances out."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import NamedTuple

from aiokafka import TopicPartition
from redis.exceptions import RedisError

from stream.core import dialogue, events
from stream.core.copies import Copies
from stream.core.events import FEEDS, BadRecord, Feed, Utterance
from stream.core.gate import Gate, Passed, Slice
from stream.core.history import History
from stream.core.join import NAMED_REACH, NOT_ASKED, Found, Joined, Lookup, PromptLookup, ScreenLookup
from stream.settings import Settings
from stream.worker.dead_letters import DeadLetter
from stream.worker.feed import ContextFeed
from stream.worker.source import Assignment, Fetch, Offsets
from stream.worker.store import HistoryStore, spans_of
from stream.worker.topics import Topics
from stream.worker.turn_log import TurnLog

log = logging.getLogger("deixis.redis")

BATCH = 2048  # Utterances. A batch takes what is ready, up to about this many, and never waits to fill.
MOST_HELD = 50_000
LOCAL_BYTES = 96 << 20  # For each feed.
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
        store: HistoryStore,
        model_turns: int,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`model_turns` is how many the model reads."""
        self.assignment, self._topics, self._store, self._clock = assignment, topics, store, clock
        self._max_age_ms = settings.screen_max_age_s * 1000
        self._partitions = {p.partition: p for p in assignment.partitions if p.topic == topics.utterances}
        self._gate = Gate(self._partitions, settings.join_wait_ms / 1000, settings.join_timeout_ms / 1000)
        self._local = {feed: Copies[History](LOCAL_BYTES, _USUAL_REACH) for feed in FEEDS}
        dialogues = settings.dialogues(model_turns)
        offsets = {number: assignment.committed[partition] for number, partition in self._partitions.items()}
        self._turns, self._reads_turns = TurnLog(dialogues, store, offsets), dialogues.most_earlier > 0
        self._feed = ContextFeed(assignment, topics, store, self._local, self._turns.local)
        self._positions = dict(assignment.committed)
        self._next_attach = 0.0
        self.redis_is_up = True

    @property
    def is_holding(self) -> bool:
        """Whether it needs another step soon, even if nothing more is fetched."""
        return bool(self._gate.held())

    @property
    def _needs_turns(self) -> bool:
        return self._reads_turns or self._feed.has_prompts

    async def step(self, fetch: Fetch) -> AsyncIterator[Batch]:
        refused = self._hold_utterances(fetch)
        _, refused_context = await asyncio.gather(self._fence(), self._store_context(fetch))
        handled = {p: offset for p, offset in self._feed.handled.items() if offset != self._positions[p]}
        self._positions.update(handled)
        # Dead letters go in the first batch, ahead of any offset that is past them.
        pending = Batch(self.assignment, (), (), refused + refused_context, handled)
        for passed in _in_batches(self._gate.passing(self._feed.progress, self._clock())):
            slices = [held for held, _ in passed]
            if self._needs_turns and not self._feed.is_attached and not any(s.utterances for s in slices):
                break  # Nobody waits for these, and passing them unrecorded would look like lost turns.
            try:
                requests = await self._join(passed, fetch.time)
            except (RedisError, OSError) as error:
                self._lose_redis(error)
                break
            self._gate.release(passed)
            self._turns.advance(slices)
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
        if slices and (ends := await self._feed.ends()):
            self._gate.set_fence(slices, ends)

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
                if not self.redis_is_up:
                    log.info("Redis answers again")
                self.redis_is_up = True
                return refused
            if self._clock() >= self._next_attach:
                await self._feed.attach()
                self._turns.attached_at = fetch.time
        except (RedisError, OSError) as error:
            self._lose_redis(error)
        return []

    def _lose_redis(self, error: Exception) -> None:
        if self.redis_is_up:
            log.warning("lost the context in Redis (%r): answers wait briefly, then use none", error)
        else:
            self._next_attach = self._clock() + _RETRY_REDIS
        self.redis_is_up = False
        self._feed.detach()

    async def _join(self, passed: Sequence[Passed], now: int) -> list[Joined]:
        requests = await self._as_of("screens", ScreenLookup(self._max_age_ms), passed)
        if not self._feed.is_attached:
            return list(map(dialogue.in_doubt, requests)) if self._needs_turns else requests
        if not self._needs_turns:
            await self._turns.excuse()
            return requests
        asked = [NOT_ASKED] * len(requests)
        if self._feed.has_prompts:
            asked = await self._as_of("prompts", PromptLookup(), passed)
        needed_since = self._feed.progress.needed_since(self._partitions)
        await self._turns.join([held for held, _ in passed], requests, asked, needed_since, now)
        return requests

    async def _as_of(self, feed: Feed, lookup: Lookup[Found], passed: Sequence[Passed]) -> list[Found]:
        """From the local copies where they settle it, then from more and more of the history in Redis."""
        local = self._local[feed]
        results: list[Found] = []
        unsettled: dict[int, Utterance] = {}
        for held, covered in passed:
            covered_until = covered[feed]
            for utterance in held.utterances:
                found = None
                if utterance.record_time <= covered_until:
                    history = local.get(utterance.device_id)
                    if not (history and (found := lookup.find(utterance, history, widest=False))):
                        unsettled[len(results)] = utterance
                results.append(found or lookup.in_doubt(utterance))
        for reach in (_USUAL_REACH, NAMED_REACH):
            if not unsettled:
                break
            histories = await self._store.read(feed, spans_of(unsettled.values()), reach)
            for index, utterance in list(unsettled.items()):
                if found := lookup.find(utterance, histories[utterance.device_id], reach == NAMED_REACH):
                    results[index] = found
                    del unsettled[index]
            for device, history in histories.items():
                local.put(device, history)
        return results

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
