"""Reading the dead-letter topic, and sending letters back to where they came from.

Each cause has a consumer group, whose offsets say which of its letters have been sent again.
"""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from msgspec.structs import replace

from models.errors import UserError
from stream.core.events import MENDABLE
from stream.kafka.admin import group_offsets, partitions_of
from stream.kafka.dead_letters import Received
from stream.kafka.logs import Chunk, Offsets, read_spans
from stream.kafka.orders import read_forgotten
from stream.kafka.outbox import Outbox, Place
from stream.kafka.records import Message, Record
from stream.kafka.topics import Topics
from stream.settings import Settings

_PATIENCE = 15.0


class Letter(NamedTuple):
    received: Received
    is_resent: bool


class DeadLetters:
    """The topic as it was when `open` was called, without the letters of forgotten devices."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._topics = settings, Topics(settings, {})

    async def open(self) -> None:
        partitions = await partitions_of(self._settings, self._topics.dead_letters)
        self._forgotten = await read_forgotten(self._settings)
        self._resent: dict[str, Offsets] = {}
        for cause in MENDABLE:
            async with self._group(cause, partitions) as group:
                self._resent[cause] = {p: await group.committed(p) or 0 for p in partitions}
        async with self._group(MENDABLE[0], partitions) as group:
            beginnings, ends = await group.beginning_offsets(partitions), await group.end_offsets(partitions)
        self._spans = {p: range(beginnings[p], ends[p]) for p in partitions}

    async def read(self, causes: Sequence[str], with_resent: bool) -> AsyncIterator[list[Letter]]:
        """Those of these causes, or of any for none. A letter that a worker repeated is given once."""
        async for letters, _ in self._chunks(causes, with_resent):
            yield letters

    async def resend(self, causes: Sequence[str], again: bool, skip: Callable[[str], None]) -> int:
        """Gives how many were sent. `skip` is told of each one that cannot be."""

        sent = 0

        def too_large(topic: str, record: Record) -> Sequence[Record]:
            nonlocal sent
            sent -= 1
            skip(f"{topic}[{record.partition}] offset {record.offset} is now too large for its topic")
            return ()

        outbox = Outbox(self._settings, _pack, too_large, compression="zstd")
        try:
            async for letters, reached in self._chunks(causes, again):
                parcels: dict[Place, list[Record]] = defaultdict(list)
                for letter, _ in letters:
                    if (record := await self._original(letter, skip)) and not self._is_forgotten(record):
                        parcels[record.topic, record.partition].append(record)
                sent += sum(map(len, parcels.values()))
                if not await outbox.send(parcels, is_wanted=lambda: False):
                    raise UserError("Kafka did not confirm every record: run this again to go on")
                for cause in {letter.cause for letter, is_resent in letters if not is_resent}:
                    async with self._group(cause, list(reached)) as group:
                        await group.commit(dict(reached))
        finally:
            await outbox.stop()
        return sent

    async def _chunks(
        self, causes: Sequence[str], with_resent: bool
    ) -> AsyncIterator[tuple[list[Letter], Offsets]]:
        seen: dict[tuple[str, int, int], int] = {}
        async for partition, records, _, next_offset in self._read(self._spans):
            letters = []
            for record in records:
                received = Received.of(record)
                original = replace(
                    received.original, timestamp=received.original.timestamp or record.timestamp
                )
                if received.cause == "forgotten" or self._is_forgotten(original):
                    continue
                if received.original.topic not in self._topics.inputs:
                    received = received._replace(
                        cause="foreign", message="not from this deployment, so never resent"
                    )
                is_resent = record.offset < self._resent.get(received.cause, {}).get(partition, 0)
                place = received.original.place
                if seen.get(place) == received.original.timestamp:
                    continue
                seen[place] = received.original.timestamp
                if (not causes or received.cause in causes) and (with_resent or not is_resent):
                    letters.append(Letter(received, is_resent))
            yield letters, {partition: next_offset}

    def _is_forgotten(self, record: Record) -> bool:
        return self._forgotten.covers_record(record.key, record.value, record.timestamp, record.place)

    async def _original(self, letter: Received, skip: Callable[[str], None]) -> Record | None:
        record = letter.original
        if letter.is_whole:  # Older letters do not have their record's time. Theirs is the nearest.
            return replace(record, timestamp=record.timestamp or letter.refused_at)
        partition = TopicPartition(record.topic, record.partition)
        async with self._group(letter.cause, [partition]) as group:
            end = (await group.end_offsets([partition]))[partition]
        async for chunk in self._read({partition: range(record.offset, min(end, record.offset + 1))}):
            if chunk.records and record.timestamp in (0, chunk.records[0].timestamp):
                return chunk.records[0]
        skip(f"{record.topic}[{record.partition}] no longer has offset {record.offset}")
        return None

    def _read(self, spans: Mapping[TopicPartition, range]) -> AsyncIterator[Chunk]:
        return read_spans(self._settings, spans, _PATIENCE)

    @asynccontextmanager
    async def _group(self, cause: str, partitions: list[TopicPartition]) -> AsyncIterator[AIOKafkaConsumer]:
        name = self._settings.qualified(f"deixis.resent.{cause}")
        async with group_offsets(self._settings, name, partitions) as consumer:
            consumer.pause(*partitions)
            yield consumer


def _pack(records: Iterable[Record], now: int) -> Iterator[Message]:
    """With its own time, which stands for a missing timestamp and makes the answer late."""
    for record in records:
        yield (
            record.key,
            record.value,
            list(record.headers),
            record.timestamp if record.timestamp > 0 else now,
        )
