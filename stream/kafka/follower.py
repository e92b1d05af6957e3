"""Reading whole topics from a time onwards, outside any consumer group."""

import math
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import NamedTuple

from aiokafka import TopicPartition
from aiokafka.errors import KafkaTimeoutError

from stream.kafka.admin import partitions_of
from stream.kafka.logs import Offsets, Prober, read_spans
from stream.quality.records import Raw
from stream.settings import Settings

_PATIENCE = 15.0
_LIST_EVERY = 20.0  # Added partitions are noticed this soon.
_SEEK_EVERY = 3.0  # And missing topics.


class Reading[Kind](NamedTuple):
    kind: Kind
    partition: TopicPartition
    raws: list[Raw]


class Follower[Kind]:
    def __init__(
        self, settings: Settings, kinds: Mapping[str, Kind], since: int, may_lack: Sequence[str] = ()
    ) -> None:
        """`kinds` is by topic. They are read in its order."""
        self._settings, self._kinds, self._since = settings, kinds, max(0, since)
        self._prober = Prober(settings, "read_committed")
        self._positions: dict[TopicPartition, int] = {}
        self._partitions: list[TopicPartition] = []
        self._listed_at, self._may_lack, self.missing = -math.inf, may_lack, list(kinds)

    async def catch_up(self) -> AsyncGenerator[Reading[Kind]]:
        """All that Kafka has now and had not before. After a KafkaError, another call goes on from there."""
        if time.monotonic() - self._listed_at > (_SEEK_EVERY if self.missing else _LIST_EVERY):
            self._partitions = await partitions_of(self._settings, *self._kinds, may_lack=self._may_lack)
            self.missing = [
                topic for topic in self._kinds if TopicPartition(topic, 0) not in self._partitions
            ]
            self._listed_at = time.monotonic()
        if not (partitions := self._partitions):
            return
        if (ends := await self._prober.ends(partitions)) is None:
            raise KafkaTimeoutError
        # One that is new, or was made anew.
        if unplaced := [p for p in partitions if self._positions.get(p, ends[p] + 1) > ends[p]]:
            if (starts := await self._starts(unplaced)) is None:
                raise KafkaTimeoutError
            self._positions |= {p: min(starts.get(p, ends[p]), ends[p]) for p in unplaced}
        if spans := {p: span for p in partitions if (span := range(self._positions[p], ends[p]))}:
            async with aclosing(read_spans(self._settings, spans, _PATIENCE)) as chunks:
                async for partition, records, _, next_offset in chunks:
                    raws = [Raw(record.value, record.timestamp, record.offset) for record in records]
                    yield Reading(self._kinds[partition.topic], partition, raws)
                    self._positions[partition] = next_offset

    async def aclose(self) -> None:
        await self._prober.aclose()

    async def _starts(self, partitions: list[TopicPartition]) -> Offsets | None:
        """One with nothing so recent is left out."""
        if not self._since:
            return await self._prober.beginnings(partitions)
        firsts = await self._prober.first_since(dict.fromkeys(partitions, self._since))
        return None if firsts is None else {p: first.offset for p, first in firsts.items() if first}
