"""Every use of aiokafka 0.15.0's private parts, and the reason for it.

- Brokers accept a header name that is not UTF-8, but aiokafka raises on it at every attempt, so one would
  stop its partition for good. A batch that raises is read again by aiokafka's Python reader, leniently.
- To a consumer, records removed by compaction look like a transaction's markers. Only the batches tell.
- Several layers of Python run for each record read or written. Here they run for each batch.
- A consumer fetches again as soon as it is polled, so on light traffic each poll gets what is a poll old.
- An idempotent producer retries for ever, and `stop` waits for it.
- Stopping a client can raise the CancelledError of one of its own tasks, and leave its connections open.
- An admin client tells which brokers it knows only by asking one of them, and asking about a topic can
  create it.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.consumer import fetcher
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record.default_records import _DefaultRecordBatchPy
from aiokafka.record.memory_records import _MemoryRecordsPy

from stream.addresses import Server
from stream.kafka.records import Message, Record, size_of_headers

_RECORD_BYTES = 300  # Of memory, beside its contents.
_SIZE = attrgetter("size")


class Compacted(NamedTuple):
    records: int
    before: int  # An offset after them all.


@dataclass
class Polled:
    room: int  # Bytes. A poll stops after the batch that uses them up.
    records: dict[TopicPartition, list[Record]] = field(default_factory=dict)
    compacted: dict[TopicPartition, list[Compacted]] = field(default_factory=lambda: defaultdict(list))


_polled: ContextVar[Polled] = ContextVar("polled")


def read_carefully() -> None:
    """Applies to every consumer in the process. They are then read only through `poll`."""
    fetcher.MemoryRecords, fetcher.PartitionRecords = _Batches, _PartitionRecords
    fetcher.FetchResult = _FetchResult


async def poll(consumer: AIOKafkaConsumer, wait: float, most_bytes: int) -> Polled:
    """What has arrived, up to a size in memory that compression cannot inflate."""
    _polled.set(polled := Polled(most_bytes))
    polled.records = await consumer.getmany(timeout_ms=1000 * wait)
    return polled


def fetch_only_when(consumer: AIOKafkaConsumer, is_wanted: asyncio.Event) -> None:
    """For a consumer that has started."""
    fetch = consumer._fetcher._proc_fetch_request

    async def when_wanted(*request: object) -> object:
        try:
            await is_wanted.wait()
        except asyncio.CancelledError:  # aiokafka expects a fetch to end quietly.
            return False
        return await fetch(*request)

    consumer._fetcher._proc_fetch_request = when_wanted


def fill(batch: BatchBuilder, messages: Iterable[Message]) -> None:
    """For an empty batch. It takes any first message, and then as many as fit."""
    append, count = batch._builder.append, 0
    for key, value, headers, timestamp in messages:
        if append(count, timestamp, key, value, headers) is None:
            break
        count += 1
    batch._relative_offset = count


def known_brokers(admin: AIOKafkaAdminClient) -> list[Server]:
    return [Server(broker.host, broker.port) for broker in admin._client.cluster.brokers()]


async def look_up(admin: AIOKafkaAdminClient, topics: Sequence[str]) -> dict[str, list[dict[str, Any]]]:
    """The partitions of those that exist and that this user may see."""
    found = await admin._send_request(MetadataRequest(list(topics), allow_auto_topic_creation=False))
    return {each["topic"]: each["partitions"] for each in found.to_object()["topics"] if each["partitions"]}


async def abandon(producer: AIOKafkaProducer) -> None:
    """Stops it without sending what it still holds."""
    producer._closed = True
    await asyncio.gather(producer._sender.close(), return_exceptions=True)
    await producer.client.close()


async def stop_consumer(consumer: AIOKafkaConsumer) -> None:
    await asyncio.gather(consumer.stop(), return_exceptions=True)
    await consumer._client.close()


class _FetchResult(fetcher.FetchResult):  # type: ignore[misc]
    _partition_records: Any

    def getall(self, max_records: None = None) -> list[Record]:
        polled, records = _polled.get(), list[Record]()
        if polled.room > 0 and self.check_assignment(self._topic_partition):
            while polled.room > 0 and (batch := next(self._partition_records, None)) is not None:
                records += batch
                polled.room -= _RECORD_BYTES * len(batch) + sum(map(_SIZE, batch))
            self._update_position()
            if polled.room > 0:
                self._partition_records = None
        return records


class _Whole(NamedTuple):
    """All of a batch's records. aiokafka takes it for one, the last."""

    offset: int
    records: list[Any]


class _PartitionRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    def _unpack_records(self) -> Any:
        self._records.partition, self._records.expected = self._tp, self.next_fetch_offset
        return super()._unpack_records()

    def _consumer_record(self, place: TopicPartition, whole: _Whole) -> list[Record]:
        (topic, partition), first = place, self.next_fetch_offset
        return [
            Record(
                topic,
                partition,
                offset,
                record.timestamp,
                key := record.key,
                value := record.value,
                headers := record.headers or (),
                len(key or b"") + len(value or b"") + (size_of_headers(headers) if headers else 0),
            )
            for record in whole.records
            if (offset := record.offset) >= first
        ]


class _Batches(_MemoryRecordsPy):  # type: ignore[misc]
    partition: TopicPartition
    expected: int  # The next offset, if none is missing.

    def next_batch(self) -> _Batch:
        raw = self._next_slice
        batch = _Batch(super().next_batch(), raw, self.partition)
        if batch.base_offset is not None:
            _note(self.partition, batch.base_offset - self.expected, batch.base_offset)
            self.expected = batch.next_offset
        return batch


class _Batch:
    def __init__(self, batch: Any, raw: memoryview, partition: TopicPartition) -> None:
        self._batch, self._raw, self._partition = batch, raw, partition
        self.base_offset = getattr(batch, "base_offset", None)  # Not in the formats from before Kafka 0.11.
        self.next_offset, self.producer_id = batch.next_offset, batch.producer_id
        self.is_control_batch, self.is_transactional = batch.is_control_batch, batch.is_transactional
        self.validate_crc = batch.validate_crc

    def __next__(self) -> Any:
        return next(self._batch)

    def __iter__(self) -> Iterator[_Whole]:
        try:
            records = list(self._batch)
        except UnicodeDecodeError:
            again = _DefaultRecordBatchPy(self._raw)
            again._maybe_uncompress()
            again._buffer = _Lenient(again._buffer)
            records = list(again)
        if self.base_offset is not None:
            _note(self._partition, self.next_offset - self.base_offset - len(records), self.next_offset)
        return iter([_Whole(records[-1].offset, records)] if records else ())


def _note(partition: TopicPartition, missing: int, before: int) -> None:
    if missing > 0:
        _polled.get().compacted[partition].append(Compacted(missing, before))


class _Lenient(bytearray):
    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return _Lenient(part) if isinstance(index, slice) else part

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)
