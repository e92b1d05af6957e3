"""One spell of owning partitions, and committing only what is finished.

Work is begun and finished on an assignment in one order. Once it is closed, whatever it still had in flight
is dropped, and the next owner reads it again.
"""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import IllegalStateError, KafkaError

from stream.kafka.logs import REQUEST_TIMEOUT, Chunk, Offsets, Prober
from stream.kafka.records import Record

log = logging.getLogger("deixis.kafka")

# In a handover: for the batches in flight, and then for the one that is being sent and for the samples.
_FINISH_TIMEOUT = 1.0
_SEND_TIMEOUT = 1.0
_SETTLE_TIMEOUT = 5.0  # For a commit in the ordinary way. Past it, a crash may lose samples.


class Assignment:
    def __init__(
        self,
        consumer: AIOKafkaConsumer,
        prober: Prober,
        reread: Callable[[Mapping[TopicPartition, range]], AsyncIterator[Chunk]],
        partitions: Iterable[TopicPartition],
        settled: Callable[[], Awaitable[None]],
    ) -> None:
        """`settled` waits for what follows from the finished work: its samples."""
        self._settled = settled
        self._consumer, self.prober, self.reread = consumer, prober, reread
        self.partitions = sorted(partitions)
        self.is_placed = False  # At its committed offsets, and ready to be read.
        self.is_draining = False  # No more work may begin.
        self.is_open = True  # Work may still be sent.
        self.sending = asyncio.Lock()
        self.finished: dict[TopicPartition, int] = {}
        self.committed: dict[TopicPartition, int] = {}
        self._committing = asyncio.Lock()  # Or an older commit might be retried after a newer one.
        self._in_flight: deque[Offsets] = deque()
        self._idle = asyncio.Event()
        self._idle.set()

    @property
    def is_busy(self) -> bool:
        return bool(self._in_flight)

    def begin(self, offsets: Offsets) -> None:
        self._in_flight.append(offsets)
        self._idle.clear()

    def finish(self, offsets: Offsets) -> None:
        if self._in_flight.popleft() is not offsets:
            self.close()
            raise RuntimeError("an earlier batch was never finished, so no later one may be")
        self.finished.update(offsets)
        if not self._in_flight:
            self._idle.set()

    def close(self) -> None:
        self.is_draining, self.is_open = True, False
        self._idle.set()

    async def hand_over(self) -> None:
        """Commits all that it has sent, so that the next owner repeats nothing."""
        self.is_draining = True
        with suppress(TimeoutError):
            async with asyncio.timeout(_FINISH_TIMEOUT):
                await self._idle.wait()
        self.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(_SEND_TIMEOUT), self.sending:
                await self._settled()
        await self._commit(self.finished)

    async def commit(self) -> None:
        finished = dict(self.finished)
        with suppress(TimeoutError):
            async with asyncio.timeout(_SETTLE_TIMEOUT):
                await self._settled()
        if not self.is_draining:  # Or the handover may have committed later ones.
            await self._commit(finished)

    async def _commit(self, finished: Offsets) -> None:
        try:
            async with asyncio.timeout(REQUEST_TIMEOUT), self._committing:
                if offsets := dict(finished.items() - self.committed.items()):
                    await self._consumer.commit(offsets)
                    self.committed.update(offsets)
        except (KafkaError, TimeoutError) as error:
            log.warning("offsets were not committed (%s): some answers may be repeated", type(error).__name__)

    def every_partition(self, topic: str) -> Collection[int]:
        """Whoever owns them."""
        return self._consumer.partitions_for_topic(topic) or ()

    def seek(self, partition: TopicPartition, offset: int) -> None:
        with suppress(IllegalStateError):  # Revoked meanwhile.
            if self.is_open:
                self._consumer.seek(partition, offset)

    def paused(self) -> set[TopicPartition]:
        return set(self._consumer.paused())

    def pause_only(self, partitions: set[TopicPartition]) -> None:
        with suppress(IllegalStateError):
            if self.is_open:
                paused = self.paused()
                self._consumer.pause(*partitions - paused)
                self._consumer.resume(*paused - partitions)


class Fetch(NamedTuple):
    assignment: Assignment
    records: Mapping[TopicPartition, Sequence[Record]]
    positions: Offsets  # Of every assigned partition: past the records, and any gaps or markers after them.
    ends: Offsets  # As the brokers last reported them, where they have.
    time: int  # In epoch milliseconds.
    compacted: Offsets  # Where it passed records that compaction had removed: an offset after them.
