"""This worker's screen partitions, carried into Redis and into its local copies.

Redis, not the consumer group, says which screens it has: on attaching, each partition is read on from
its mark there, or from the beginning if it has none. That one rule covers a first start, a handover,
an outage and a flush.
"""

import logging
from collections.abc import Mapping, Sequence

from aiokafka import ConsumerRecord, TopicPartition

from stream.core import events, history, progress
from stream.core.events import BadRecord, Forget, ScreenChange
from stream.core.history import LocalHistories
from stream.core.progress import Demand, Mark, PartitionClock, Progress
from stream.worker.dead_letters import DeadLetter
from stream.worker.screen_store import DeviceWrite, ScreenStore
from stream.worker.source import Assignment, Fetch
from stream.worker.topics import Topics

log = logging.getLogger("deixis.redis")


class ScreenFeed:
    def __init__(
        self, assignment: Assignment, topics: Topics, store: ScreenStore, local: LocalHistories
    ) -> None:
        self._assignment, self._topics, self._store, self._local = assignment, topics, store, local
        self._partitions = [p for p in assignment.partitions if p.topic == topics.screens]
        self._clocks: dict[TopicPartition, PartitionClock] = {}
        self.progress = Progress()
        self.is_attached = False
        # Before this, records have been stored once and their dead letters are on their way.
        self.handled = {partition: assignment.committed[partition] for partition in self._partitions}

    async def attach(self) -> None:
        """Records fetched before this are of no use: fetch again."""
        stored = (await self._store.attach()).marks
        if not (ends := await self._assignment.end_offsets(self._topics.screens)):
            return
        marks = {}
        for partition in self._partitions:
            offset = stored.get(partition.partition, Mark(0)).offset
            if offset > ends[partition.partition]:  # The topic was made anew.
                offset = 0
            if rebuilding := offset < self.handled[partition]:
                log.info("Redis lacks screens of %s[%d]: reading them again from Kafka", *partition)
            marks[partition.partition] = Mark(offset, rebuilding=rebuilding)
            self._assignment.seek(partition, min(offset, self.handled[partition]))
            self._clocks[partition] = PartitionClock()
        self.progress = (await self._store.exchange(marks, {}, ())).progress
        self.is_attached = True

    def detach(self) -> None:
        self.is_attached, self.progress = False, Progress()
        self._local.clear()

    def paused(self) -> set[TopicPartition]:
        if not self.is_attached:
            return set(self._partitions)
        return {p for p in self._partitions if self.progress.is_far_ahead(self.progress.marks[p.partition])}

    async def store(self, fetch: Fetch, demands: Mapping[int, Demand]) -> list[DeadLetter]:
        """Stores the fetch's screens, then exchanges progress with the other workers."""
        writes: dict[str, DeviceWrite] = {}
        dead_letters: list[DeadLetter] = []
        marks = {}
        for partition in self._partitions:
            stored, position = self.progress.marks[partition.partition].offset, fetch.positions[partition]
            changes, refused = _decode(fetch.records.get(partition, ()))
            dead_letters += [letter for letter in refused if letter.record.offset >= self.handled[partition]]
            changes = [(record, change) for record, change in changes if record.offset >= stored]
            for _, change in changes:
                self._apply(change, writes)
            clock = None
            if fetch.ends.get(partition, 0) - position > progress.LONG_BACKLOG:
                # Screens that reached Kafka late, as in a backfill, cover only the times that they show.
                self._clocks[partition].advance(
                    (change.device_id, min(record.timestamp, change.timestamp)) for record, change in changes
                )
                clock = self._clocks[partition].read()
            offset = max(stored, position)
            marks[partition.partition] = Mark(offset, clock, rebuilding=offset < self.handled[partition])
        if writes:
            known = Progress(demands={**self.progress.demands, **demands})
            await self._store.write(
                writes, known.needed_since(self._assignment.every_partition(self._topics.utterances)), marks
            )
        self.progress, changed = await self._store.exchange(marks, demands, list(writes))
        if changed is None:
            self._local.clear()
        for device in changed or ():
            self._local.drop(device)
        for partition in self._partitions:
            self.handled[partition] = max(self.handled[partition], fetch.positions[partition])
        return dead_letters

    def _apply(self, change: ScreenChange | Forget, writes: dict[str, DeviceWrite]) -> None:
        device = change.device_id
        if isinstance(change, Forget):
            writes[device] = DeviceWrite(change.timestamp, [])
            self._local.drop(device)
        else:
            entry = history.entry(change)
            if device not in writes:
                writes[device] = DeviceWrite(None, [])
            writes[device].entries.append(entry)
            self._local.add(device, entry)


def _decode(
    records: Sequence[ConsumerRecord],
) -> tuple[list[tuple[ConsumerRecord, ScreenChange | Forget]], list[DeadLetter]]:
    changes: list[tuple[ConsumerRecord, ScreenChange | Forget]] = []
    refused = []
    for record in records:
        try:
            if record.value is None:
                changes.append((record, events.decode_tombstone(record.key, record.timestamp)))
            else:
                changes.append((record, events.decode_screen(record.value, record.offset, record.timestamp)))
        except BadRecord as error:
            refused.append(DeadLetter(record, error.cause, str(error)))
            if change := events.unreadable_screen(
                record.key, record.value or b"", record.offset, record.timestamp
            ):
                changes.append((record, change))
    return changes, refused
