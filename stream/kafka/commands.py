"""Kafka for the commands, which run once and end with a plain message if it fails."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable, Sequence
from typing import Any, TypeVar
from zlib import crc32

from aiokafka.errors import KafkaError

from models.errors import UserError
from stream.kafka.follower import Follower
from stream.kafka.outbox import Outbox, Place
from stream.kafka.records import Keyed, pack
from stream.kafka.topics import Topics, partitions_of
from stream.quality.records import Kind, Raw
from stream.settings import Settings

_Result = TypeVar("_Result")


def run(work: Coroutine[Any, Any, _Result]) -> _Result:
    try:
        return asyncio.run(work)
    except (KafkaError, TimeoutError) as error:
        raise UserError(f"Kafka failed ({type(error).__name__}): nothing is lost, so try again") from None


def read_topics(
    settings: Settings, kinds: Sequence[Kind], since: int, take: Callable[[Kind, str, Sequence[Raw]], None]
) -> None:
    """`take` is also told where the records are, up to the word before their offsets."""
    topics = {kind: topic for topic, kind in Topics(settings, {}).monitoring.items()}

    async def read() -> None:
        follower = Follower(settings, {topics[kind]: kind for kind in kinds}, since)
        try:
            async for kind, partition, raws in follower.catch_up():
                take(kind, "{}[{}] offset".format(*partition), raws)
        finally:
            await follower.stop()

    run(read())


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
        if not await self._outbox.send(parcels, is_wanted=lambda: False):
            raise UserError(f"Kafka did not confirm every record for {topic}: run this again")

    async def stop(self) -> None:
        await self._outbox.stop()


def _refuse(topic: str, record: Keyed) -> Sequence[Keyed]:
    raise UserError(f"{topic} refuses a record of {len(record[1])} bytes: raise its max.message.bytes")
