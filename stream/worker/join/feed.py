"""This worker's partitions of screens and prompts, carried into Redis and into its local copies.

Redis, not the consumer group, says which records it has: on attaching, each partition is read on from
its mark there, or anew if it has none. That one rule covers a first start, a handover, an outage and a flush.
"""

import logging
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence

from aiokafka import TopicPartition
from msgspec.structs import replace

from stream.core import events, history, progress
from stream.core.durations import HOUR
from stream.core.events import BadRecord, Change, Feed, Forget
from stream.core.forgetting import Forgotten
from stream.core.history import FOREVER
from stream.core.progress import MARGIN_MS, Demand, Mark, Part, PartitionClock, Progress
from stream.kafka.dead_letters import DeadLetter
from stream.kafka.records import Record
from stream.kafka.topics import Topics
from stream.redis.board import News
from stream.redis.store import DeviceWrite, HistoryStore, Name
from stream.worker.assignment import Assignment, Fetch
from stream.worker.join.local import LocalCopies

log = logging.getLogger("deixis.redis")

_INSPECT_EVERY_MS = 1000
_COPIES_LAST_MS = 6 * HOUR  # What is in memory expires too.
_SIZE_MEMORY = 100  # How many records the usual size so far counts for.

_Changes = list[tuple[Record, Change | Forget]]


class ContextFeed:
    def __init__(
        self,
        assignment: Assignment,
        topics: Topics,
        store: HistoryStore,
        local: LocalCopies,
        lifetime_ms: int,
        forgotten: Forgotten,
        on_news: Callable[[Iterable[News]], None],
    ) -> None:
        """No screen or prompt counts for longer than `lifetime_ms`."""
        self._assignment, self._topics, self._store, self._local = assignment, topics, store, local
        self._lifetime_ms, self._forgotten, self._on_news = lifetime_ms, forgotten, on_news
        self._partitions: dict[TopicPartition, Part] = {
            p: (topics.feeds[p.topic], p.partition) for p in assignment.partitions if p.topic in topics.feeds
        }
        self._clocks: dict[TopicPartition, PartitionClock] = {}
        self._unplaced: set[TopicPartition] = set()  # Too long to read again whole.
        self._inspected_at = self._copies_since = 0
        self.is_attached = self.has_prompts = False
        # Before this, records have been stored once and their dead letters are on their way.
        self.handled = {partition: assignment.committed[partition] for partition in self._partitions}

    @property
    def progress(self) -> Progress:
        return self._store.board.progress if self.is_attached else Progress()

    async def ends(self) -> dict[Part, int] | None:
        """Where the partitions end now, but for those that never had a prompt: nothing waits for them."""
        feeds, numbers = self._topics.feeds, self._assignment.every_partition
        partitions = [TopicPartition(topic, number) for topic in feeds for number in numbers(topic)]
        if not all(map(numbers, feeds)) or not (found := await self._assignment.prober.ends(partitions)):
            return None
        ends = {
            (feeds[topic], n): end for (topic, n), end in found.items() if end or feeds[topic] == "screens"
        }
        self.has_prompts |= any(feed == "prompts" for feed, _ in ends)
        return ends

    def has_yet_to_read(self, ends: Mapping[Part, int]) -> bool:
        """Whether one of its partitions that is not paused goes on beyond what it has handled."""
        behind = {p for p, part in self._partitions.items() if self.handled[p] < ends.get(part, 0)}
        return bool(behind and behind - self.paused())

    async def attach(self, now: int) -> None:
        """Records fetched before this are of no use: fetch again."""
        await self._store.attach(now)
        stored, prober = self._store.board.progress.marks, self._assignment.prober
        ends, beginnings = await self.ends(), await prober.beginnings(self._partitions)
        if ends is None or beginnings is None:
            return
        if (firsts := await prober.first_since({p: 0 for p, offset in beginnings.items() if offset})) is None:
            return
        marks, self._unplaced = {}, set()
        for partition, part in self._partitions.items():
            beginning, handled, mark = beginnings[partition], self.handled[partition], stored.get(part)
            if mark is None or mark.offset > ends.get(part, 0):  # Or the topic was made anew.
                mark = Mark(0)
            if mark.offset < beginning:
                first = firsts[partition]
                mark = replace(
                    mark,
                    offset=beginning,
                    deleted_before=beginning if mark.reading or mark.offset else 0,
                    unread_until=min(now, first.timestamp) if first else now,
                )
            if rebuilding := mark.offset < handled:
                log.info("Redis lacks records of %s[%d]: reading them again from Kafka", *partition)
            if mark.offset == beginning < handled - progress.LONG_BACKLOG:
                self._unplaced.add(partition)
            reading = mark.reading or secrets.token_hex(4)
            marks[part] = replace(mark, clock=None, rebuilding=rebuilding, reading=reading)
            self._assignment.seek(partition, max(beginning, min(mark.offset, handled)))
            self._clocks[partition] = PartitionClock()
        await self._store.board.exchange(marks, {}, ())
        self.is_attached, self._copies_since = True, now

    def detach(self) -> None:
        self.is_attached = False
        self._local.clear()

    def paused(self) -> set[TopicPartition]:
        if not self.is_attached:
            return set(self._partitions)
        shared = self.progress
        return self._unplaced | {
            p for p, part in self._partitions.items() if shared.is_far_ahead(shared.marks[part])
        }

    async def store(self, fetch: Fetch, demands: Mapping[int, Demand]) -> list[DeadLetter]:
        """Stores the fetch's screens and prompts, then exchanges progress with the other workers."""
        board = self._store.board
        known = Progress(demands={**board.progress.demands, **demands})
        needed_since = known.needed_since(self._assignment.every_partition(self._topics.utterances))
        writes: dict[Part, dict[Name, DeviceWrite]] = {}
        news: list[News] = []
        dead_letters: list[DeadLetter] = []
        marks = {}
        for partition, part in self._partitions.items():
            mark, handled = board.progress.marks[part], self.handled[partition]
            changes, refused = _decode(part[0], fetch.records.get(partition, ()))
            dead_letters += [letter for letter in refused if letter.record.offset >= handled]
            if changes := [(record, change) for record, change in changes if record.offset >= mark.offset]:
                writes[part] = self._apply(part, changes, mark.reading, handled, news)
            marks[part] = self._advanced(mark, partition, fetch, changes)
        if self._unplaced and needed_since:
            await self._skip_the_expired(marks, min(needed_since, fetch.time))
        if writes or abs(fetch.time - self._inspected_at) >= _INSPECT_EVERY_MS:
            self._inspected_at = fetch.time
            for (kind, device), begun in (await self._store.write(writes, needed_since, fetch.time)).items():
                assert kind != "turns"
                if not self._local.feeds[kind].get(device):
                    self._local.feeds[kind].put(device, begun)
        theirs, is_complete = await board.exchange(marks, demands, news)
        if not is_complete or abs(fetch.time - self._copies_since) > _COPIES_LAST_MS:
            self._copies_since = fetch.time
            self._local.clear()
        for kind, device, _ in theirs:
            self._local.drop(kind, device)
        self._on_news(news + theirs)
        for partition in self._partitions:
            self.handled[partition] = max(self.handled[partition], fetch.positions[partition])
        return dead_letters

    def _apply(
        self, part: Part, changes: _Changes, reading: str, handled: int, news: list[News]
    ) -> dict[Name, DeviceWrite]:
        """Updates the local copies, adds to `news`, and gives what Redis needs."""
        (feed, number), local = part, self._local.feeds[part[0]]
        writes: dict[Name, DeviceWrite] = {}
        for record, change in changes:
            if self._forgotten and self._forgotten.covers(
                change.device_id, change.timestamp, events.rescaled(record.timestamp), place=record.place
            ):
                continue
            name: Name = feed, change.device_id
            if isinstance(change, Forget):
                forgotten: list[Name] = [name, ("turns", change.device_id)]
                for each in forgotten:
                    writes[each] = DeviceWrite(
                        history.tombstone(change.timestamp, record.offset, reading), []
                    )
                    news.append((*each, FOREVER))
                    self._local.drop(*each)
                continue
            entry = history.entry(change.timestamp, change.offset, change.event, number)
            if name not in writes:
                writes[name] = DeviceWrite(None, [])
            writes[name].entries.append(entry)
            news.append((feed, change.device_id, change.timestamp if change.offset >= handled else FOREVER))
            local.add(change.device_id, entry)
        return writes

    def _advanced(self, mark: Mark, partition: TopicPartition, fetch: Fetch, changes: _Changes) -> Mark:
        """The partition's mark once the fetch is stored."""
        position, clock = fetch.positions[partition], None
        end = fetch.ends.get(partition, position)
        if changes:
            before = _SIZE_MEMORY if mark.usual_bytes else 0
            total = before * mark.usual_bytes + sum([record.size for record, _ in changes])
            mark = replace(mark, usual_bytes=max(1, total // (before + len(changes))))
        if (compacted := fetch.compacted.get(partition, 0)) > mark.offset:
            mark = replace(mark, compacted_before=compacted, replaced_before=max(compacted, end))
        # Only a device's next record shows that one was compacted, so those are all read without pacing.
        if end - position > progress.LONG_BACKLOG and position >= mark.replaced_before:
            # Records that reached Kafka late, as in a backfill, cover only the times that they show.
            self._clocks[partition].advance(
                (change.device_id, min(record.timestamp, change.timestamp)) for record, change in changes
            )
            clock = self._clocks[partition].read()
        offset = max(mark.offset, position)
        return replace(mark, offset=offset, clock=clock, rebuilding=offset < self.handled[partition])

    async def _skip_the_expired(self, marks: dict[Part, Mark], needed_since: int) -> None:
        """Starts a long rebuild at the first record that an unanswered utterance could still use."""
        horizon = max(0, needed_since - self._lifetime_ms - MARGIN_MS)
        if (
            firsts := await self._assignment.prober.first_since(dict.fromkeys(self._unplaced, horizon))
        ) is None:
            return
        for partition, first in firsts.items():
            part = self._partitions[partition]
            offset = min(first.offset if first else FOREVER, self.handled[partition] - progress.LONG_BACKLOG)
            if offset > marks[part].offset:
                marks[part] = replace(marks[part], offset=offset, unread_until=horizon)
                self._assignment.seek(partition, offset)
        self._unplaced.clear()


def _decode(feed: Feed, records: Sequence[Record]) -> tuple[_Changes, list[DeadLetter]]:
    changes: _Changes = []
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
