"""Writing to Kafka in whole batches. A send returns only once the brokers have confirmed all of it."""

import asyncio
import itertools
import logging
import time
from collections import defaultdict
from collections.abc import Sequence

import msgspec
from aiokafka import AIOKafkaProducer
from aiokafka.errors import MessageSizeTooLargeError

from stream.core.gate import Slice
from stream.core.routing import IntentEvent, SlotEvent, slot_events
from stream.settings import Settings
from stream.worker.dead_letters import DeadLetter
from stream.worker.topics import Topics

log = logging.getLogger("deixis.kafka")

DELIVERY_TIMEOUT = 120  # An idempotent producer would otherwise retry for ever.
_BATCH_BYTES = 512 << 10

_Message = tuple[bytes | None, bytes | None, list[tuple[str, bytes]]]  # Key, value and headers.


class Sink:
    def __init__(self, settings: Settings, topics: Topics) -> None:
        self._topics = topics
        client = {
            **settings.kafka_client(),
            "acks": "all",
            "max_batch_size": _BATCH_BYTES,
            "request_timeout_ms": 30_000,
        }
        self._answers = AIOKafkaProducer(**client, enable_idempotence=True)
        # Not idempotent: a refused batch would leave a gap in its sequence numbers. Compressed, so that
        # whatever fitted its own topic by compression fits here.
        self._dead_letters = AIOKafkaProducer(**client, compression_type="zstd")

    async def start(self) -> None:
        await asyncio.gather(self._answers.start(), self._dead_letters.start())
        for topic in (*self._topics.intents.values(), *self._topics.slots.values()):
            await self._answers.partitions_for(topic)

    async def stop(self) -> None:
        await asyncio.gather(self._answers.stop(), self._dead_letters.stop())

    async def send(
        self, slices: Sequence[Slice], events: Sequence[IntentEvent], dead_letters: Sequence[DeadLetter]
    ) -> None:
        """An answer takes the partition number of its utterance, which keeps each device's in order."""
        outgoing: dict[tuple[str, int], list[IntentEvent | SlotEvent]] = defaultdict(list)
        intents, slots, remaining = self._topics.intents, self._topics.slots, iter(events)
        for held in slices:
            for event in itertools.islice(remaining, len(held.utterances)):
                outgoing[intents[event.route], held.partition].append(event)
                if event.route in slots:
                    outgoing[slots[event.route], held.partition] += slot_events(event)
        encode = msgspec.json.encode
        sends = [
            _deliver(self._answers, *place, [(e.device_id.encode(), encode(e), []) for e in placed])
            for place, placed in outgoing.items()
        ]
        if dead_letters:
            sends.append(self._send_dead_letters(dead_letters))
        try:
            async with asyncio.timeout(DELIVERY_TIMEOUT):
                await asyncio.gather(*sends)
        except TimeoutError:
            raise TimeoutError(f"Kafka did not confirm a batch within {DELIVERY_TIMEOUT} s") from None

    async def _send_dead_letters(self, letters: Sequence[DeadLetter]) -> None:
        """Together where they are small; a large one alone, since only that could be refused."""
        topic, producer = self._topics.dead_letters, self._dead_letters
        small: dict[int, list[_Message]] = defaultdict(list)
        for letter in letters:
            record, headers = letter.record, letter.headers()
            size = (
                record.serialized_key_size
                + record.serialized_value_size
                + sum(len(v or b"") for _, v in headers)
            )
            if size < _BATCH_BYTES:
                small[record.partition].append((record.key, record.value, headers))
                continue
            try:
                await _deliver(producer, topic, record.partition, [(record.key, record.value, headers)])
            except MessageSizeTooLargeError:
                log.error(
                    "%s refused %s[%d] offset %d as too large: sent its headers alone",
                    topic,
                    record.topic,
                    record.partition,
                    record.offset,
                )
                pointer = [*letter.error_headers(), ("deixis.value.omitted", b"true")]
                small[record.partition].append((None, b"", pointer))
        await asyncio.gather(*(_deliver(producer, topic, *part) for part in small.items()))


async def _deliver(
    producer: AIOKafkaProducer, topic: str, partition: int, messages: Sequence[_Message]
) -> None:
    partition %= len(await producer.partitions_for(topic))
    now = time.time_ns() // 1_000_000
    confirmations = []
    batch = producer.create_batch()
    for key, value, headers in messages:
        # A full batch refuses a message; an empty one takes any.
        while batch.append(timestamp=now, key=key, value=value, headers=headers) is None:
            confirmations.append(await producer.send_batch(batch, topic, partition=partition))
            batch = producer.create_batch()
    confirmations.append(await producer.send_batch(batch, topic, partition=partition))
    for confirmation in confirmations:
        await confirmation
