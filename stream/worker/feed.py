"""This worker's partitions of screens and prompts, carried into Redis and into its local copies.

Redis, not the consumer group, says which records it has: on attaching, each partition is read on from
its mark there, or from the beginning if it has none. That one rule covers a first start, a handover,
an outage and a flush.
"""

import logging
from collections.abc import Mapping, Sequence

from aiokafka import ConsumerRecord, TopicPartition

from stream.core import events, history, progress
from stream.core.copies import Copies
from stream.core.events import BadRecord, Change, Feed, Forget
from stream.core.history import History
from stream.core.progress import Demand, Mark, Part, PartitionClock, Progress
from stream.core.turns import Turns
from stream.worker.dead_letters import DeadLetter
from stream.worker.source import Assignment, Fetch
from stream.worker.store import DeviceWrite, HistoryStore, Name
from stream.worker.topics import Topics

log = logging.getLogger("deixis.redis")


class ContextFeed:
    def __init__(
        self,
        assignment: Assignment,
        topics: Topics,
        store: HistoryStore,
        local: Mapping[Feed, Copies[History]],
        turns: Copies[Turns],
    ) -> None:
        self._assignment, self._topics, self._store, self._local = assignment, topics, store, local
        self._turns = turns
        self._partitions: dict[TopicPartition, Part] = {
            p: (topics.feeds[p.topic], p.partition) for p in assignment.partitions if p.topic in topics.feeds
        }
        self._clocks: dict[TopicPartition, PartitionClock] = {}
        self.progress = Progress()
        self.is_attached = self.has_prompts = False
        # Before this, records have been stored once and their dead letters are on their way.
        self.handled = {partition: assignment.committed[partition] for partition in self._partitions}

    async def ends(self) -> dict[Part, int] | None:
        """Where the partitions end now, but for those that never had a prompt: nothing waits for them."""
        if (ends := await self._assignment.end_offsets(self._topics.feeds)) is None:
            return None
        ends = {part: end for part, end in ends.items() if end or part[0] == "screens"}
        self.has_prompts |= any(feed == "prompts" for feed, _ in ends)
        return ends

    async def attach(self) -> None:
        """Records fetched before this are of no use: fetch again."""
        stored = (await self._store.attach()).marks
        if not (ends := await self.ends()):
            return
        marks = {}
        for partition, part in self._partitions.items():
            offset = stored.get(part, Mark(0)).offset
            if offset > ends.get(part, 0):  # The topic was made anew.
                offset = 0
            if rebuilding := offset < self.handled[partition]:
                log.info("Redis lacks records of %s[%d]: reading them again from Kafka", *partition)
            marks[part] = Mark(offset, rebuilding=rebuilding)
            self._assignment.seek(partition, min(offset, self.handled[partition]))
            self._clocks[partition] = PartitionClock()
        self.progress = (await self._store.exchange(marks, {}, ())).progress
        self.is_attached = True

    def detach(self) -> None:
        self.is_attached, self.progress = False, Progress()
        self._drop(None)

    def paused(self) -> set[TopicPartition]:
        if not self.is_attached:
            return set(self._partitions)
        return {
            p for p, part in self._partitions.items() if self.progress.is_far_ahead(self.progress.marks[part])
        }

    async def store(self, fetch: Fetch, demands: Mapping[int, Demand]) -> list[DeadLetter]:
        """Stores the fetch's screens and prompts, then exchanges progress with the other workers."""
        writes: dict[Name, DeviceWrite] = {}
        dead_letters: list[DeadLetter] = []
        marks = {}
        for partition, part in self._partitions.items():
            stored, position = self.progress.marks[part].offset, fetch.positions[partition]
            changes, refused = _decode(part[0], fetch.records.get(partition, ()))
            dead_letters += [letter for letter in refused if letter.record.offset >= self.handled[partition]]
            changes = [(record, change) for record, change in changes if record.offset >= stored]
            for _, change in changes:
                self._apply(part[0], change, writes)
            clock = None
            if fetch.ends.get(partition, 0) - position > progress.LONG_BACKLOG:
                # Records that reached Kafka late, as in a backfill, cover only the times that they show.
                self._clocks[partition].advance(
                    (change.device_id, min(record.timestamp, change.timestamp)) for record, change in changes
                )
                clock = self._clocks[partition].read()
            offset = max(stored, position)
            marks[part] = Mark(offset, clock, rebuilding=offset < self.handled[partition])
        if writes:
            known = Progress(demands={**self.progress.demands, **demands})
            await self._store.write(
                writes, known.needed_since(self._assignment.every_partition(self._topics.utterances)), marks
            )
        self.progress, changed = await self._store.exchange(marks, demands, writes)
        self._drop(changed)
        for partition in self._partitions:
            self.handled[partition] = max(self.handled[partition], fetch.positions[partition])
        return dead_letters

    def _apply(self, feed: Feed, change: Change | Forget, writes: dict[Name, DeviceWrite]) -> None:
        name: Name = feed, change.device_id
        if isinstance(change, Forget):
            names: list[Name] = [name, ("turns", change.device_id)]
            writes.update((each, DeviceWrite(change.timestamp, [])) for each in names)
            self._drop(names)
        else:
            entry = history.entry(change.timestamp, change.offset, change.event)
            if name not in writes:
                writes[name] = DeviceWrite(None, [])
            writes[name].entries.append(entry)
            self._local[feed].add(change.device_id, entry)

    def _drop(self, names: Sequence[Name] | None) -> None:
        """These local copies; for None, all."""
        if names is None:
            self._turns.clear()
            for local in self._local.values():
                local.clear()
        for kind, device in names or ():
            (self._turns if kind == "turns" else self._local[kind]).drop(device)


def _decode(
    feed: Feed, records: Sequence[ConsumerRecord]
) -> tuple[list[tuple[ConsumerRecord, Change | Forget]], list[DeadLetter]]:
    changes: list[tuple[ConsumerRecord, Change | Forget]] = []
    refused = []
    for record in records:
        try:
            if record.value is None:
                changes.append((record, events.decode_tombstone(record.key, record.timestamp)))
            else:
                changes.append(
                    (record, events.decode_change(feed, record.value, record.offset, record.timestamp))
                )
        except BadRecord as error:
            refused.append(DeadLetter(record, error.cause, str(error)))
            if change := events.unreadable_change(
                record.key, record.value or b"", record.offset, record.timestamp
            ):
                changes.append((record, change))
    return changes, refused
