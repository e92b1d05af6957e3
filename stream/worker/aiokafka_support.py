"""Every use of aiokafka 0.14.0's private parts, and the reason for it.

- Brokers accept a header name that is not UTF-8, but aiokafka raises on it at every attempt, so one would
  stop its partition for good. A batch that raises is read again by aiokafka's Python reader, leniently.
- To a consumer, records removed by compaction look like a transaction's markers. Only the batches tell.
- An idempotent producer retries for ever, and `stop` waits for it.
- Stopping a client can raise the CancelledError of one of its own tasks, and leave its connections open.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.record.default_records import _DefaultRecordBatchPy
from aiokafka.record.memory_records import _MemoryRecordsPy


class Compacted(NamedTuple):
    records: int
    before: int  # An offset after them all.


_compacted: ContextVar[dict[TopicPartition, list[Compacted]]] = ContextVar("compacted")


def read_carefully() -> None:
    """Applies to every consumer in the process."""
    fetcher.MemoryRecords, fetcher.PartitionRecords = _Records, _PartitionRecords


def watch_compaction() -> dict[TopicPartition, list[Compacted]]:
    """Gives a dict that fills as this task reads past records that were removed."""
    found: dict[TopicPartition, list[Compacted]] = defaultdict(list)
    _compacted.set(found)
    return found


async def abandon(producer: AIOKafkaProducer) -> None:
    """Stops it without sending what it still holds."""
    producer._closed = True
    await asyncio.gather(producer._sender.close(), return_exceptions=True)
    await producer.client.close()


async def stop_consumer(consumer: AIOKafkaConsumer) -> None:
    await asyncio.gather(consumer.stop(), return_exceptions=True)
    await consumer._client.close()


class _PartitionRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    def _unpack_records(self) -> Any:
        self._records.partition, self._records.expected = self._tp, self.next_fetch_offset
        return super()._unpack_records()


class _Records(_MemoryRecordsPy):  # type: ignore[misc]
    partition: TopicPartition
    expected: int  # The next offset, if none is missing.

    def next_batch(self) -> "_Batch":
        raw = self._next_slice
        batch = super().next_batch()
        if hasattr(batch, "base_offset"):  # Not in the formats from before Kafka 0.11.
            _note(self.partition, batch.base_offset - self.expected, batch.base_offset)
            self.expected = batch.next_offset
        return _Batch(batch, raw, self.partition)


class _Batch:
    def __init__(self, batch: Any, raw: memoryview, partition: TopicPartition) -> None:
        self._batch, self._raw, self._partition = batch, raw, partition

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __next__(self) -> Any:
        return next(self._batch)

    def __iter__(self) -> Iterator[Any]:
        batch = self._batch
        try:
            records = list(batch)
        except UnicodeDecodeError:
            again = _DefaultRecordBatchPy(self._raw)
            again._maybe_uncompress()
            again._buffer = _Lenient(again._buffer)
            records = list(again)
        if hasattr(batch, "base_offset"):
            _note(self._partition, batch.next_offset - batch.base_offset - len(records), batch.next_offset)
        return iter(records)


def _note(partition: TopicPartition, missing: int, before: int) -> None:
    if missing > 0 and (found := _compacted.get(None)) is not None:
        found[partition].append(Compacted(missing, before))


class _Lenient(bytearray):
    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return _Lenient(part) if isinstance(index, slice) else part

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)
