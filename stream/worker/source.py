"""Reading Kafka a fetch at a time, and committing only what is finished.

Each spell of group membership is an `Assignment`. Work is begun and finished on it in one order, and only
finished work's offsets are committed. Once it is closed, whatever it still had in flight is dropped and
the next owner reads it again.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.errors import ConsumerStoppedError, IllegalStateError, KafkaError

from stream.core.events import Feed
from stream.core.progress import Part
from stream.settings import Settings
from stream.worker.header_names import tolerate_bad_header_names
from stream.worker.topics import Topics

log = logging.getLogger("deixis.kafka")

Offsets = Mapping[TopicPartition, int]

_MOST_RECORDS = 20_000
_REQUEST_TIMEOUT = 2.0
_DRAIN_TIMEOUT = 3.0


class Assignment:
    def __init__(
        self, consumer: AIOKafkaConsumer, prober: AIOKafkaConsumer, partitions: Iterable[TopicPartition]
    ) -> None:
        self._consumer, self._prober = consumer, prober
        self.partitions = sorted(partitions)
        self.is_open = True
        self.is_draining = False  # No more work may begin.
        self.finished: dict[TopicPartition, int] = {}
        self.committed: dict[TopicPartition, int] = {}
        self._in_flight: deque[tuple[Offsets, float]] = deque()
        self.idle = asyncio.Event()
        self.idle.set()

    def begin(self, offsets: Offsets) -> None:
        self._in_flight.append((offsets, time.monotonic()))
        self.idle.clear()

    def finish(self, offsets: Offsets) -> None:
        if self._in_flight.popleft()[0] is not offsets:
            self.is_open = False
            raise RuntimeError("an earlier batch was never finished, so nothing more may be committed")
        self.finished.update(offsets)
        if not self._in_flight:
            self.idle.set()

    def waiting_since(self) -> float:
        """When the oldest unfinished work began."""
        return self._in_flight[0][1] if self._in_flight else time.monotonic()

    async def commit(self) -> None:
        if self.is_open and (offsets := dict(self.finished.items() - self.committed.items())):
            try:
                async with asyncio.timeout(_REQUEST_TIMEOUT):
                    await self._consumer.commit(offsets)
                self.committed.update(offsets)
            except (KafkaError, TimeoutError) as error:
                log.warning(
                    "offsets were not committed (%s): some answers may be repeated", type(error).__name__
                )

    def every_partition(self, topic: str) -> Collection[int]:
        """Whoever owns them."""
        return self._consumer.partitions_for_topic(topic) or ()

    async def end_offsets(self, feeds: Mapping[str, Feed]) -> dict[Part, int] | None:
        """Where every partition of these topics ends now; None if the brokers do not say."""
        if not all(map(self.every_partition, feeds)):
            return None
        partitions = [TopicPartition(topic, n) for topic in feeds for n in self.every_partition(topic)]
        try:
            async with asyncio.timeout(_REQUEST_TIMEOUT):
                ends = await self._prober.end_offsets(partitions)
        except (KafkaError, TimeoutError):
            return None
        return {(feeds[topic], number): end for (topic, number), end in ends.items()}

    def seek(self, partition: TopicPartition, offset: int) -> None:
        with suppress(IllegalStateError):  # Revoked meanwhile.
            if self.is_open:
                self._consumer.seek(partition, offset)

    def pause_only(self, partitions: set[TopicPartition]) -> None:
        with suppress(IllegalStateError):
            if self.is_open:
                paused = self._consumer.paused()
                self._consumer.pause(*partitions - paused)
                self._consumer.resume(*paused - partitions)


class Fetch(NamedTuple):
    assignment: Assignment
    records: Mapping[TopicPartition, Sequence[ConsumerRecord]]
    positions: Offsets  # Of every assigned partition: past the records, and any gaps or markers after them.
    ends: Offsets  # As the brokers last reported them, where they have.
    time: int  # In epoch milliseconds.


class Source(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, settings: Settings, topics: Topics) -> None:
        tolerate_bad_header_names()
        client = settings.kafka_client()
        self._consumer = AIOKafkaConsumer(
            **client,
            group_id=settings.qualified("deixis"),
            isolation_level="read_committed",
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            session_timeout_ms=10_000,
            heartbeat_interval_ms=1000,
            rebalance_timeout_ms=30_000,
            metadata_max_age_ms=1000,  # Added partitions are noticed this soon.
            fetch_max_wait_ms=100,
            fetch_max_bytes=8 << 20,
        )
        # A broker answers a connection's requests in order, so the consumer's would wait behind its fetches.
        # It counts open transactions, since screens that are already acknowledged may lie behind one.
        self._prober = AIOKafkaConsumer(**client, isolation_level="read_uncommitted")
        self._inputs = topics.inputs
        self.assignment: Assignment | None = None

    async def start(self) -> None:
        await asyncio.gather(self._consumer.start(), self._prober.start())
        self._consumer.subscribe(self._inputs, listener=self)

    async def stop(self) -> None:
        await asyncio.gather(self._consumer.stop(), self._prober.stop())

    async def fetch(self, wait: float) -> Fetch | None:
        """None while there is no assignment."""
        try:
            records = await self._consumer.getmany(timeout_ms=wait * 1000, max_records=_MOST_RECORDS)
            if not (assignment := self.assignment):
                return None
            positions = {
                partition: await self._consumer.position(partition) for partition in assignment.partitions
            }
        except (IllegalStateError, ConsumerStoppedError):
            return None
        if assignment is not self.assignment:
            return None
        for partition in positions.keys() - assignment.committed.keys():
            first = records[partition][0].offset if partition in records else positions[partition]
            assignment.committed[partition] = first
        ends = {p: end for p in positions if (end := self._consumer.last_stable_offset(p)) is not None}
        return Fetch(assignment, records, positions, ends, time.time_ns() // 1_000_000)

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        log.info("assigned %d partitions", len(assigned))
        self.assignment = Assignment(self._consumer, self._prober, assigned)

    async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        await self.drain()

    async def drain(self) -> None:
        """Finishes and commits what is in flight, so that a planned handover repeats nothing."""
        assignment, self.assignment = self.assignment, None
        if assignment:
            assignment.is_draining = True
            with suppress(TimeoutError):
                async with asyncio.timeout(_DRAIN_TIMEOUT):
                    await assignment.idle.wait()
            await assignment.commit()
            assignment.is_open = False
