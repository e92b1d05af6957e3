"""Questions about Kafka's logs, and reading a stretch of one, outside the consumer group."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Coroutine, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError, KafkaTimeoutError

from stream.kafka.aiokafka_support import poll, read_carefully, stop_consumer
from stream.kafka.connection import client_options
from stream.kafka.records import Record
from stream.settings import Settings

Offsets = Mapping[TopicPartition, int]

REQUEST_TIMEOUT = 2.0
_CHUNK_BYTES = 1 << 20
_closing: set[asyncio.Task[None]] = set()


def close_soon(closing: Coroutine[Any, Any, None]) -> None:
    """For a client that has failed. Nothing waits for it, and its errors are of no interest."""

    async def close() -> None:
        with suppress(Exception):
            await closing

    _closing.add(task := asyncio.create_task(close()))
    task.add_done_callback(_closing.discard)


class Found(NamedTuple):
    offset: int
    timestamp: int


class Prober:
    """Each answer is None if the brokers do not give it promptly. The next question then connects anew.

    It has connections of its own: a broker answers in order, so questions would wait behind a fetch.
    """

    def __init__(self, settings: Settings, isolation: Literal["read_committed", "read_uncommitted"]) -> None:
        self._options = {**client_options(settings), "isolation_level": isolation}
        self._consumer: AIOKafkaConsumer | None = None
        self._turn = asyncio.Lock()

    async def beginnings(self, partitions: Collection[TopicPartition]) -> Offsets | None:
        return await self._ask(lambda consumer: consumer.beginning_offsets(partitions))

    async def ends(self, partitions: Collection[TopicPartition]) -> Offsets | None:
        return await self._ask(lambda consumer: consumer.end_offsets(partitions))

    async def first_since(
        self, times: Mapping[TopicPartition, int]
    ) -> Mapping[TopicPartition, Found | None] | None:
        """Each partition's first record with this time or a later one."""
        return await self._ask(lambda consumer: consumer.offsets_for_times(dict(times)))

    async def aclose(self) -> None:
        if self._consumer:
            await stop_consumer(self._consumer)

    async def _ask[Answer](self, question: Callable[[AIOKafkaConsumer], Awaitable[Answer]]) -> Answer | None:
        async with self._turn:
            consumer = self._consumer or AIOKafkaConsumer(**self._options)
            try:
                async with asyncio.timeout(REQUEST_TIMEOUT):
                    if not self._consumer:
                        await consumer.start()
                        self._consumer = consumer
                    return await question(consumer)
            except KafkaError, TimeoutError:
                self._consumer = None
                close_soon(stop_consumer(consumer))
                return None


class Chunk(NamedTuple):
    partition: TopicPartition
    records: list[Record]
    start: int
    next_offset: int


async def read_spans(
    settings: Settings, spans: Mapping[TopicPartition, range], patience: float
) -> AsyncGenerator[Chunk]:
    """The committed records at these offsets. It fails after `patience` seconds with none."""
    read_carefully()
    options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest", "fetch_max_wait_ms": 20}
    consumer = AIOKafkaConsumer(**client_options(settings), **options)
    reached = {partition: span.start for partition, span in spans.items() if span}
    try:
        async with asyncio.timeout(patience):
            await consumer.start()
        for partition, offset in reached.items():
            consumer.assign([partition])
            consumer.seek(partition, offset)
            while offset < (end := spans[partition].stop):
                async with asyncio.timeout(patience):
                    records, position = await _next_after(consumer, partition, offset)
                yield Chunk(partition, [r for r in records if r.offset < end], offset, min(position, end))
                offset = position
    except TimeoutError:
        raise KafkaTimeoutError from None
    finally:
        await stop_consumer(consumer)


async def _next_after(
    consumer: AIOKafkaConsumer, partition: TopicPartition, offset: int
) -> tuple[list[Record], int]:
    """Records, of which there are none if it only passed markers, and the position after them."""
    while True:
        polled = await poll(consumer, 0.05, _CHUNK_BYTES)
        if (position := await consumer.position(partition)) != offset:
            return polled.records.get(partition, []), position
