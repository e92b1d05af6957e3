"""Writing to Kafka in whole batches, until the brokers have confirmed them all.

A partition has one batch on its way at a time, so nothing overtakes a batch that was refused. After any
failure the producer is replaced, because its sequence numbers may have a gap.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from aiokafka import AIOKafkaProducer, errors

from models.errors import UserError
from stream.clock import now_ms
from stream.kafka.aiokafka_support import abandon, fill
from stream.kafka.connection import client_options
from stream.kafka.logs import close_soon
from stream.kafka.records import Message
from stream.settings import Settings

log = logging.getLogger("deixis.kafka")

Place = tuple[str, int]  # A topic and a partition number, which wraps round.

ATTEMPT_TIMEOUT = 10.0  # Then what is left is packed again, so an answer that has become late says so.
_RETRY_PAUSE = 0.5
_BATCH_BYTES, _FRAME_BYTES = 512 << 10, 10
_TOO_LARGE = errors.MessageSizeTooLargeError, errors.RecordListTooLargeError
_PASSING = TimeoutError, errors.KafkaTimeoutError, errors.OutOfOrderSequenceNumber, errors.UnknownProducerId


class Outbox[Item]:
    def __init__(
        self,
        settings: Settings,
        pack: Callable[[Iterable[Item], int], Iterable[Message]],
        too_large: Callable[[str, Item], Sequence[Item]],
        compression: str | None = None,
    ) -> None:
        """`pack` also takes the time. `too_large` gives what to send in place of an item that is refused."""
        self._pack, self._too_large = pack, too_large
        self._options = {
            **client_options(settings),
            "enable_idempotence": True,
            "compression_type": compression,
            "max_batch_size": _BATCH_BYTES,
            "request_timeout_ms": int(1000 * ATTEMPT_TIMEOUT),
        }
        self._producer: AIOKafkaProducer | None = None
        self._batch_bytes: dict[str, int] = {}  # For topics that have refused a batch.

    async def prepare(self, topics: Iterable[str]) -> None:
        """Spares the first send a wait."""
        producer = await self._connect()
        await asyncio.gather(*map(producer.partitions_for, topics))

    async def stop(self) -> None:
        if self._producer:
            await abandon(self._producer)

    async def send(self, parcels: Mapping[Place, list[Item]], is_wanted: Callable[[], bool]) -> bool:
        """Empties the lists. Gives False if it failed and was then no longer wanted."""
        while places := [place for place, items in parcels.items() if items]:
            try:
                await self._attempt(parcels, places)
            except (errors.KafkaError, TimeoutError) as error:
                self._disconnect()
                if isinstance(error, _TOO_LARGE):
                    continue
                stuck = next((topic for topic, partition in places if parcels[topic, partition]), "a topic")
                if not (isinstance(error, _PASSING) or getattr(error, "retriable", False)):
                    raise UserError(f"Kafka refused a write to {stuck} ({type(error).__name__})") from None
                log.warning("Kafka did not confirm a write to %s (%s)", stuck, type(error).__name__)
                if not is_wanted():
                    return False
                await asyncio.sleep(_RETRY_PAUSE)
        return True

    async def _attempt(self, parcels: Mapping[Place, list[Item]], places: Sequence[Place]) -> None:
        async with asyncio.timeout(ATTEMPT_TIMEOUT):
            producer = self._producer or await self._connect()
            sends = (self._deliver(producer, *place, parcels[place]) for place in places)
            failures = [
                failure for failure in await asyncio.gather(*sends, return_exceptions=True) if failure
            ]
        if failures:
            raise next(
                (failure for failure in failures if not isinstance(failure, errors.KafkaError)), failures[0]
            )

    async def _deliver(self, producer: AIOKafkaProducer, topic: str, number: int, items: list[Item]) -> None:
        partition = number % len(await producer.partitions_for(topic))
        while items:
            batch, most = producer.create_batch(), self._batch_bytes.get(topic)
            messages = self._pack(items, now_ms())
            fill(batch, _up_to(most, messages) if most else messages)
            count, size = batch.record_count(), batch.size()
            try:
                await (await producer.send_batch(batch, topic, partition=partition))
            except _TOO_LARGE:
                if count == 1:
                    items[:1] = self._too_large(topic, items[0])
                else:
                    self._batch_bytes[topic] = max(1, min(size, most or size) // 2)
                raise
            del items[:count]

    async def _connect(self) -> AIOKafkaProducer:
        self._producer = AIOKafkaProducer(**self._options)
        await self._producer.start()
        return self._producer

    def _disconnect(self) -> None:
        if self._producer:
            close_soon(abandon(self._producer))
        self._producer = None


def _up_to(most_bytes: int, messages: Iterable[Message]) -> Iterator[Message]:
    """The first, whatever its size."""
    for count, message in enumerate(messages):
        key, value, headers, _ = message
        most_bytes -= _FRAME_BYTES + len(key or b"") + len(value or b"")
        most_bytes -= sum(len(name) + len(each or b"") for name, each in headers)
        if count and most_bytes < 0:
            return
        yield message
