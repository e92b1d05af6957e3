"""Reading Kafka a fetch at a time, as a member of the consumer group."""

import asyncio
import functools
import logging
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition, errors

from models.errors import UserError
from stream.clock import now_ms
from stream.kafka.aiokafka_support import (
    Compacted,
    Polled,
    fetch_only_when,
    poll,
    read_carefully,
    stop_consumer,
)
from stream.kafka.connection import REFUSALS, client_options, explain
from stream.kafka.logs import REQUEST_TIMEOUT, Offsets, Prober, read_spans
from stream.kafka.topics import Topics
from stream.settings import Settings
from stream.worker.assignment import Assignment, Fetch
from stream.worker.metrics import Metrics

log = logging.getLogger("deixis.kafka")

_MOST_BYTES = 8 << 20  # In memory, for one fetch.
_WORTH_READING_AHEAD = 256 << 10  # After a smaller fetch, the next is asked for only when it is wanted.


class Source(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self, settings: Settings, topics: Topics, metrics: Metrics, settled: Callable[[], Awaitable[None]]
    ) -> None:
        """A commit waits a while for `settled`."""
        self._settled = settled
        read_carefully()
        self._consumer = AIOKafkaConsumer(
            **client_options(settings),
            group_id=settings.group,
            isolation_level="read_committed",
            enable_auto_commit=False,
            auto_offset_reset="none",  # Or deleted records would be passed over in silence.
            session_timeout_ms=6000,  # The least that a broker allows by default.
            heartbeat_interval_ms=500,
            rebalance_timeout_ms=10_000,
            request_timeout_ms=15_000,
            metadata_max_age_ms=1000,  # Added partitions are noticed this soon.
            fetch_max_wait_ms=100,
            fetch_max_bytes=8 << 20,
        )
        # A fence counts open transactions, since screens that are already acknowledged may lie behind one.
        self._prober, self._lag_prober = (
            Prober(settings, "read_uncommitted"),
            Prober(settings, "read_committed"),
        )
        self._reread = functools.partial(read_spans, settings, patience=REQUEST_TIMEOUT)
        self._inputs, self._metrics = topics.inputs, metrics
        self._refused: dict[TopicPartition, int] = {}  # Offsets that a broker says it does not have.
        self._reported: dict[TopicPartition, int] = {}  # Removals before these offsets are no news.
        self._compacted_topics: set[str] = set()
        self._handing_over, self._wants_records = asyncio.Lock(), asyncio.Event()
        self.assignment: Assignment | None = None

    async def start(self) -> None:
        await self._consumer.start()
        fetch_only_when(self._consumer, self._wants_records)
        self._consumer.subscribe(self._inputs, listener=self)

    async def stop(self) -> None:
        await asyncio.gather(stop_consumer(self._consumer), self._prober.aclose(), self._lag_prober.aclose())

    async def ends(self, partitions: Collection[TopicPartition]) -> Offsets | None:
        """How far they can be read now, even if they are paused."""
        return await self._lag_prober.ends(partitions)

    async def fetch(self, wait: float) -> Fetch | None:
        """None while there is no assignment to read."""
        assignment = self.assignment
        try:
            if assignment and not assignment.is_placed:
                await self._place(assignment)
            polled = await self._poll(wait)
            # Any records that are dropped here are read again once their assignment is placed.
            if not assignment or assignment is not self.assignment or not assignment.is_placed:
                return None
            positions = {p: await self._consumer.position(p) for p in assignment.partitions}
        except errors.IllegalStateError, errors.ConsumerStoppedError:
            return None
        except REFUSALS as error:
            raise UserError(explain(error)) from None
        except errors.OffsetOutOfRangeError as error:
            self._refused |= error.args[0]
            if assignment and assignment.is_placed and assignment is self.assignment:
                await assignment.hand_over()
                if assignment is self.assignment:
                    self._assign(assignment.partitions)
            return None
        for partition, removals in polled.compacted.items():
            self._report_compaction(partition, removals)
        ends = {p: end for p in positions if (end := self._consumer.last_stable_offset(p)) is not None}
        gaps = {partition: removals[-1].before for partition, removals in polled.compacted.items()}
        return Fetch(assignment, polled.records, positions, ends, now_ms(), gaps)

    async def _poll(self, wait: float) -> Polled:
        self._wants_records.set()
        try:
            polled = await poll(self._consumer, wait, _MOST_BYTES)
        except errors.NoOffsetForPartitionError:  # It is yet to be placed.
            return Polled(_MOST_BYTES)
        if _MOST_BYTES - polled.room < _WORTH_READING_AHEAD:
            self._wants_records.clear()
        return polled

    async def _place(self, assignment: Assignment) -> None:
        """Goes to each partition's committed offset, or to its beginning if Kafka does not have that."""
        partitions, consumer = assignment.partitions, self._consumer
        try:
            async with asyncio.timeout(2 * REQUEST_TIMEOUT):
                committed = await asyncio.gather(*map(consumer.committed, partitions))
                beginnings = await self._prober.beginnings(partitions)
                if beginnings is None or assignment is not self.assignment:
                    return
                moved = {
                    partition: offset
                    for partition, offset in zip(partitions, committed, strict=True)
                    if offset is not None
                    and (offset < beginnings[partition] or offset == self._refused.get(partition))
                }
                if moved:
                    await consumer.commit({partition: beginnings[partition] for partition in moved})
        except errors.CommitFailedError, TimeoutError:
            return
        if assignment is not self.assignment:
            return
        for partition, offset in zip(partitions, committed, strict=True):
            if partition in moved:
                self._report_move(partition, offset, beginnings[partition])
            start = beginnings[partition] if offset is None or partition in moved else offset
            consumer.seek(partition, start)
            assignment.committed[partition] = self._reported[partition] = start
        self._refused.clear()
        assignment.is_placed = True

    def _report_move(self, partition: TopicPartition, committed: int, beginning: int) -> None:
        if (missed := beginning - committed) > 0:
            message = "skipped %d records of %s[%d], from offset %d: Kafka deleted them before they were read"
            log.error(message, missed, *partition, committed)
            self._metrics.skipped.labels(partition.topic, "deleted").inc(missed)
        else:
            log.error("%s[%d] was made anew or cut short: reading it again from its beginning", *partition)

    def _report_compaction(self, partition: TopicPartition, removals: Sequence[Compacted]) -> None:
        if missed := sum(count for count, before in removals if before > self._reported[partition]):
            if partition.topic not in self._compacted_topics:
                log.error(
                    "skipping records of %s: Kafka compacted them before they were read", partition.topic
                )
            self._compacted_topics.add(partition.topic)
            self._metrics.skipped.labels(partition.topic, "compacted").inc(missed)
            self._reported[partition] = removals[-1].before

    def _assign(self, partitions: Iterable[TopicPartition]) -> None:
        self.assignment = Assignment(self._consumer, self._prober, self._reread, partitions, self._settled)

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        log.info("assigned %d partitions", len(assigned))
        self._metrics.rebalances.inc()
        self._assign(assigned)

    async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        await self.hand_over()

    async def hand_over(self) -> None:
        async with self._handing_over:  # A worker that is stopped in a rebalance lets that handover finish.
            assignment, self.assignment = self.assignment, None
            if assignment:
                await assignment.hand_over()
