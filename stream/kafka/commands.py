"""Kafka for the commands, which run once and end with a plain message if it fails."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar
from zlib import crc32

import msgspec
from aiokafka.errors import KafkaError
from msgspec import Struct

from models.errors import UserError
from stream.core.forgetting import Forgotten
from stream.kafka.admin import partitions_of
from stream.kafka.connection import explain
from stream.kafka.control import read_orders
from stream.kafka.follower import Follower
from stream.kafka.outbox import Outbox, Place
from stream.kafka.records import Keyed, pack
from stream.kafka.topics import Topics
from stream.quality.records import Kind, Raw
from stream.settings import Settings

_Result = TypeVar("_Result")


def run(work: Coroutine[Any, Any, _Result]) -> _Result:
    try:
        return asyncio.run(work)
    except (KafkaError, TimeoutError) as error:
        raise UserError(explain(error)) from None


def read_topics(
    settings: Settings, kinds: Sequence[Kind], since: int, take: Callable[[Kind, str, Sequence[Raw]], None]
) -> None:
    """`take` is also told where the records are, up to the word before their offsets.

    It gets nothing of a forgotten device.
    """
    topics = {kind: topic for topic, kind in Topics(settings, {}).monitoring.items()}

    async def read() -> None:
        forgotten = (await read_orders(settings)).forgotten
        follower = Follower(settings, {topics[kind]: kind for kind in kinds}, since)
        try:
            async for kind, partition, raws in follower.catch_up():
                if forgotten:
                    raws = [raw for raw in raws if not _is_forgotten(raw, forgotten)]
                take(kind, "{}[{}] offset".format(*partition), raws)
        finally:
            await follower.stop()

    run(read())


class _Heading(Struct):
    device_id: str
    timestamp: int | None = None  # A sample's. A label has none, and may be made long after its utterance.


def _is_forgotten(raw: Raw, forgotten: Forgotten) -> bool:
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        heading = msgspec.json.decode(raw.value or b"", type=_Heading)
        return forgotten.covers(heading.device_id, raw.time, heading.timestamp or raw.time)
    return False


class Sender:
    """A device's events all go to one partition, in order."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._outbox = settings, Outbox[Keyed](settings, pack, _refuse)
        self._partitions: dict[str, int] = {}

    async def send(self, topic: str, events: Iterable[tuple[str, bytes]]) -> None:
        """Each comes with its device. It returns once Kafka has them all."""
        if topic not in self._partitions:
            self._partitions[topic] = len(await partitions_of(self._settings, topic))
        parcels: dict[Place, list[Keyed]] = defaultdict(list)
        for device, value in events:
            key = device.encode()
            parcels[topic, crc32(key) % self._partitions[topic]].append((key, value))
        await self.send_to(parcels)

    async def send_to(self, parcels: Mapping[Place, list[Keyed]]) -> None:
        if not await self._outbox.send(parcels, is_wanted=lambda: False):
            raise UserError("Kafka did not confirm every record: run this again")

    async def stop(self) -> None:
        await self._outbox.stop()


def _refuse(topic: str, record: Keyed) -> Sequence[Keyed]:
    raise UserError(f"{topic} refuses a record of {len(record[1])} bytes: raise its max.message.bytes")
