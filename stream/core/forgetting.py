"""The devices that were forgotten, and until when: what is on `nlu.forgotten`.

Whatever a device sent by that time, by its own timestamp or by its record's, is never stored or shown again.
Nor is whatever Kafka then had, however wrong its times.
"""

import hashlib
import re
from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from stream.core.durations import END_OF_TIME
from stream.core.events import Utterance, rescaled, unreadable_change

Place = tuple[str, int, int]  # A record's topic, partition and offset.

# Finds it even in JSON that is cut short.
_DEVICE_FIELD = re.compile(rb'"device_id"\s{0,99}:\s{0,99}"(?:[^"\\]|\\.){1,3072}"')


class Forgetting(Struct, frozen=True, kw_only=True):
    format: Literal[1] = 1
    device_hash: Annotated[str, Meta(description="BLAKE2b of the device's id, 16 bytes in hexadecimal")]
    until: Annotated[int, Meta(ge=0, lt=END_OF_TIME, description="In epoch milliseconds")]
    ends: Annotated[
        dict[str, tuple[int, ...]], Meta(description="By input topic, where each partition then ended")
    ] = {}
    latest: Annotated[int, Meta(description="No record before those ends bears a later time")] = 0

    def found(self, place: Place, time: int) -> bool:
        """Whether Kafka already had this record. The time tells it from one in a topic made anew."""
        topic, partition, offset = place
        ends = self.ends.get(topic, ())
        return partition < len(ends) and offset < ends[partition] and time <= max(self.until, self.latest)


def hashed(device: str) -> str:
    return hashlib.blake2b(device.encode(), digest_size=16).hexdigest()


class Forgotten:
    def __init__(self) -> None:
        self._orders: dict[str, Forgetting] = {}  # The last for each hash.
        self._commands: dict[int, Forgetting] = {}  # By time. The devices of one command share its order.
        self.changes = 0

    def __bool__(self) -> bool:
        return bool(self._orders)

    def add(self, forgetting: Forgetting) -> None:
        before = self._orders.get(forgetting.device_hash)
        if not before or before.until <= forgetting.until:
            self._orders[forgetting.device_hash] = self._commands.setdefault(forgetting.until, forgetting)
        self.changes += 1

    def until(self, device: str) -> int:
        """-1 for one that never was."""
        return order.until if (order := self._order_for(device)) else -1

    def covers(self, device: str, *times: int, place: Place | None = None) -> bool:
        if not (order := self._order_for(device)):
            return False
        return min(times) <= order.until or (place is not None and order.found(place, min(times)))

    def sift(
        self, partition: tuple[str, int], utterances: Sequence[Utterance]
    ) -> tuple[Sequence[Utterance], list[Utterance]]:
        """Those to answer, and those to refuse because Kafka already had them.

        One that came later is answered whatever its clocks say. If they say before, nothing of it is kept.
        """
        kept, refused = [], []
        for said in utterances:
            if not (order := self._order_for(said.device_id)):
                kept.append(said)
            elif order.found((*partition, said.offset), time := min(said.timestamp, said.record_time)):
                refused.append(said)
            else:
                kept.append(
                    replace(said, is_private=True, is_forgotten=True) if time <= order.until else said
                )
        return kept, refused

    def covers_record(self, key: bytes | None, value: bytes | None, record_time: int, place: Place) -> bool:
        """For one that may not be a valid event. Its key and its value may each name a device."""
        if not self:
            return False
        salvaged = b"{%b}" % field[0] if (field := _DEVICE_FIELD.search(value or b"")) else b""
        named = (unreadable_change(key, each, 0, record_time) for each in (value or b"", salvaged, b""))
        return any(
            self.covers(change.device_id, change.timestamp, rescaled(record_time), place=place)
            for change in named
            if change
        )

    def _order_for(self, device: str) -> Forgetting | None:
        return self._orders.get(hashed(device)) if self._orders else None
