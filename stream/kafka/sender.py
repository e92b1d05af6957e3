"""Sending a command's records, and waiting until Kafka has them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from zlib import crc32

from models.errors import UserError
from stream.kafka.admin import partitions_of
from stream.kafka.outbox import Outbox, Place
from stream.kafka.records import Keyed, pack
from stream.settings import Settings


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

    async def aclose(self) -> None:
        await self._outbox.stop()


def _refuse(topic: str, record: Keyed) -> Sequence[Keyed]:
    raise UserError(f"{topic} refuses a record of {len(record[1])} bytes: raise its max.message.bytes")
