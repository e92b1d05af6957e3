"""The devices that were forgotten, and until when: what is on `nlu.forgotten`.

Whatever a device sent by that time, by its own timestamp or by its record's, is never stored or shown again.
"""

import hashlib
import re
from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from stream.core.events import Utterance, rescaled, unreadable_change

# Finds it even in JSON that is cut short.
_DEVICE_FIELD = re.compile(rb'"device_id"\s{0,99}:\s{0,99}"(?:[^"\\]|\\.){1,3072}"')


class Forgetting(Struct, frozen=True, kw_only=True):
    format: Literal[1] = 1
    device_hash: Annotated[str, Meta(description="BLAKE2b of the device's id, 16 bytes in hexadecimal")]
    until: Annotated[int, Meta(ge=0, lt=10**14, description="In epoch milliseconds")]
    ends: Annotated[
        tuple[int, ...], Meta(description="Where each partition of the utterances then ended")
    ] = ()


def hashed(device: str) -> str:
    return hashlib.blake2b(device.encode(), digest_size=16).hexdigest()


class Forgotten:
    def __init__(self) -> None:
        self._until: dict[str, int] = {}
        self._ends: dict[int, tuple[int, ...]] = {}  # By time, which the devices of one command share.
        self.changes = 0

    def __bool__(self) -> bool:
        return bool(self._until)

    def add(self, forgetting: Forgetting) -> None:
        device = forgetting.device_hash
        self._until[device] = max(forgetting.until, self._until.get(device, 0))
        self._ends[forgetting.until] = forgetting.ends
        self.changes += 1

    def until(self, device: str) -> int:
        """-1 for one that never was."""
        return self._until.get(hashed(device), -1) if self._until else -1

    def covers(self, device: str, *times: int) -> bool:
        return min(times) <= self.until(device)

    def sift(
        self, partition: int, utterances: Sequence[Utterance]
    ) -> tuple[Sequence[Utterance], list[Utterance]]:
        """Those to answer, and those to refuse because Kafka already had them.

        One that came later is answered whatever its clocks say. If they say before, nothing of it is kept.
        """
        kept, refused = [], []
        for said in utterances:
            if min(said.timestamp, said.record_time) > (until := self.until(said.device_id)):
                kept.append(said)
            elif partition < len(ends := self._ends[until]) and said.offset < ends[partition]:
                refused.append(said)
            else:
                kept.append(replace(said, is_private=True, is_forgotten=True))
        return kept, refused

    def covers_record(self, key: bytes | None, value: bytes | None, record_time: int) -> bool:
        """For one that may not be a valid event. Its key and its value may each name a device."""
        if not self:
            return False
        salvaged = b"{%b}" % field[0] if (field := _DEVICE_FIELD.search(value or b"")) else b""
        named = (unreadable_change(key, each, 0, record_time) for each in (value or b"", salvaged, b""))
        return any(
            self.covers(change.device_id, change.timestamp, rescaled(record_time))
            for change in named
            if change
        )
