"""The real join, on Redis, over a Kafka made of lists. The test decides every fetch and owns the clock."""

import asyncio
import json
import uuid
import zlib
from collections import defaultdict

from aiokafka import TopicPartition

from stream.core.forgetting import Forgotten
from stream.kafka.logs import Chunk
from stream.kafka.records import Record
from stream.kafka.topics import Topics
from stream.redis.connection import connect
from stream.redis.store import HistoryStore
from stream.settings import Settings
from stream.worker.assignment import Assignment, Fetch
from stream.worker.join.joiner import Joiner
from tests.support.events import T0, topic_of


class _PatientLoop(asyncio.SelectorEventLoop):
    """Its clock all but stands still, so that a busy machine trips no timeout. A real hang still ends."""

    def time(self):
        return super().time() / 200


class _Kafka:
    """As much of aiokafka's consumer and of a Prober as an Assignment uses."""

    def __init__(self, world, partitions):
        self._world, self._paused = world, set()
        self.positions = {p: max(world.committed[p], world.beginnings[p]) for p in partitions}

    def partitions_for_topic(self, topic):
        return [partition.partition for partition in self._world.log if partition.topic == topic]

    async def beginnings(self, partitions):
        return {partition: self._world.beginnings[partition] for partition in partitions}

    async def ends(self, partitions):
        return {partition: len(self._world.log[partition]) for partition in partitions}

    async def first_since(self, times):
        def first(partition):
            kept = self._world.kept(partition, range(len(self._world.log[partition])))
            return next((record for record in kept if record.timestamp >= times[partition]), None)

        return {partition: first(partition) for partition in times}

    async def reread(self, spans):
        for partition, span in spans.items():
            for start in span[::7]:
                part = range(start, min(start + 7, span.stop))
                yield Chunk(partition, self._world.kept(partition, part), part.start, part.stop)

    async def commit(self, offsets):
        self._world.committed.update(offsets)

    def seek(self, partition, offset):
        assert offset >= self._world.beginnings[partition]
        self.positions[partition] = offset

    def paused(self):
        return set(self._paused)

    def pause(self, *partitions):
        self._paused.update(partitions)

    def resume(self, *partitions):
        self._paused.difference_update(partitions)


class SimulatedWorker:
    def __init__(self, world, partitions):
        self._world, self._kafka = world, _Kafka(world, partitions)
        self.assignment = Assignment(
            self._kafka, self._kafka, self._kafka.reread, partitions, lambda: asyncio.sleep(0)
        )
        self.assignment.committed.update(self._kafka.positions)
        self.store = HistoryStore(world.redis, world.settings, world.forgotten)
        self.joiner = Joiner(
            self.assignment,
            world.settings,
            world.topics,
            self.store,
            world.model_turns,
            world.forgotten,
            lambda: world.now,
        )

    def step(self, size_of=lambda partition: 1000, commit=True):
        self._world.run(self._step(size_of, commit))

    async def _step(self, size_of, commit):
        world, positions, records, compacted = self._world, self._kafka.positions, {}, {}
        for partition in self.assignment.partitions:
            if partition not in self._kafka.paused():
                span = range(len(world.log[partition]))[positions[partition] :][: size_of(partition)]
                records[partition] = world.kept(partition, span)
                positions[partition] += len(span)
                if len(records[partition]) < len(span):
                    compacted[partition] = span.stop
        ends = await self._kafka.ends(positions)
        fetch = Fetch(self.assignment, records, dict(positions), ends, world.epoch_ms, compacted)
        async for batch in self.joiner.step(fetch):
            self.assignment.begin(batch.offsets)
            world.answers += [(joined, len(world.sent)) for joined in batch.requests]
            world.batches.append(batch)
            world.dead_letters += batch.dead_letters
            self.assignment.finish(batch.offsets)
        if commit:
            await self.assignment.commit()


class World:
    def __init__(
        self,
        redis_url,
        screen_partitions=1,
        utterance_partitions=1,
        prompt_partitions=1,
        model_turns=1,
        **settings,
    ):
        self.model_turns, self.forgotten = model_turns, Forgotten()
        self.settings = Settings(redis_url=redis_url, namespace=uuid.uuid4().hex, **settings)
        self.topics = Topics(self.settings, {})
        self._counts = {self.topics.screens: screen_partitions, self.topics.utterances: utterance_partitions}
        self._counts[self.topics.prompts] = prompt_partitions
        self.log = {
            TopicPartition(topic, n): [] for topic, count in self._counts.items() for n in range(count)
        }
        self.committed, self.beginnings = defaultdict(int), defaultdict(int)
        self.sent, self.batches, self.dead_letters = [], [], []
        self.answers = []  # Each with how many events had been sent by then.
        self.now, self.epoch_ms = 0.0, T0
        self._runner = asyncio.Runner(loop_factory=_PatientLoop)
        self.run = self._runner.run
        self.redis = connect(self.settings)
        self.assign(lambda partition: 0)

    def close(self):
        self.flush_redis()
        self.run(self.redis.aclose())
        self._runner.close()

    def assign(self, owner_of):
        """Replaces every worker, as after a crash or a rebalance."""
        owned = defaultdict(list)
        for partition in self.log:
            owned[owner_of(partition)].append(partition)
        self.workers = [SimulatedWorker(self, partitions) for partitions in owned.values()]

    def send(self, *events):
        for event in events:
            topic = topic_of(event, self.topics)
            self.send_raw(topic, event["device_id"], json.dumps(event).encode(), event["timestamp"])
            self.sent.append(event)

    def send_raw(self, topic, key, value, timestamp):
        # Each topic hashes keys in its own way, as different producers do.
        number = zlib.crc32(f"{topic[-6:]}{key}".encode()) // 7 % self._counts[topic]
        records = self.log[TopicPartition(topic, number)]
        size = len(key) + len(value or b"")
        records.append(Record(topic, number, len(records), timestamp, key.encode(), value, (), size))

    def kept(self, partition, span):
        return list(
            filter(None, self.log[partition][max(span.start, self.beginnings[partition]) : span.stop])
        )

    def delete_records(self, partition):
        """All that it has so far, while no worker runs."""
        self.beginnings[partition] = self.committed[partition] = len(self.log[partition])

    def compact(self, partition):
        records = self.log[partition]
        last = {record.key: record for record in records}
        records[:] = [record if last[record.key] is record else None for record in records]

    def flush_redis(self):
        if keys := self.run(self.redis.keys(f"{self.settings.namespace}.*")):
            self.run(self.redis.delete(*keys))

    def settle(self, size_of=lambda partition: 1000):
        """Runs until everything is committed, with too little time passing for any timeout."""
        for _ in range(1500):
            self.now += 0.001
            if all(self.committed[partition] == len(records) for partition, records in self.log.items()):
                return self.contexts()
            for worker in self.workers:
                worker.step(size_of)
        raise AssertionError("the join is stuck")

    def play(self, events, rng, workers, busy, commits, crashes, flushes=0):
        """Sends the events among random fetches and owners, then settles. The last four are chances."""

        def any_size(partition):
            return rng.choice([0, 0, 1, 2, 5, 30])

        self.assign(lambda partition: rng.randrange(workers))
        for event in events:
            self.send(event)
            while rng.random() < busy:
                rng.choice(self.workers).step(any_size, commit=rng.random() < commits)
            if rng.random() < crashes:
                self.assign(lambda partition: rng.randrange(workers))
            if flushes and rng.random() < flushes:
                self.flush_redis()
        return self.settle(any_size)

    def contexts(self):
        return {j.utterance.utterance_id: (j.context.status, j.context.screen_id) for j, _ in self.answers}
