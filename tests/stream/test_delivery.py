"""The outbox and the handover, against stand-ins that fail on cue."""

import asyncio

import pytest
from aiokafka import TopicPartition, errors
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.memory_records import MemoryRecords

from models.errors import UserError
from stream.kafka import outbox
from stream.kafka.topics import Topics
from stream.settings import Settings
from stream.worker.metrics import Metrics
from stream.worker.source import Source


class Broker:
    """Stands for every producer. It takes batches of up to 64 KB, once its `failures` are used up."""

    def __init__(self, monkeypatch, *failures):
        self.batches, self._failures = [], list(failures)
        monkeypatch.setattr(outbox, "AIOKafkaProducer", lambda **options: self)
        monkeypatch.setattr(outbox, "abandon", lambda producer: asyncio.sleep(0))
        monkeypatch.setattr(outbox, "_RETRY_PAUSE", 0)

    async def start(self):
        pass

    async def partitions_for(self, topic):
        return {0}

    def create_batch(self):
        return BatchBuilder(512 << 10, 0, is_transactional=False)

    async def send_batch(self, batch, topic, partition):
        if self._failures:
            raise self._failures.pop(0)
        if batch.size() > 64_000:
            raise errors.MessageSizeTooLargeError
        self.batches.append([record.value for record in MemoryRecords(bytes(batch._build())).next_batch()])
        return asyncio.sleep(0)


def send(values, is_wanted=True):
    def pack(values, now):
        return ((None, value, [], now) for value in values)

    box = outbox.Outbox(Settings(), pack, too_large=lambda topic, value: [b"instead"])
    return asyncio.run(box.send({("topic", 0): list(values)}, lambda: is_wanted))


def test_one_record_that_is_too_large_neither_reorders_the_rest_nor_slows_them(monkeypatch):
    broker, small = Broker(monkeypatch), [b"%400d" % n for n in range(2000)]
    assert send([*small[:50], bytes(70_000), *small[50:]])
    assert [value for batch in broker.batches for value in batch] == [*small[:50], b"instead", *small[50:]]
    assert len(broker.batches) < 40


def test_a_write_that_fails_is_sent_again_while_it_is_wanted(monkeypatch):
    broker = Broker(monkeypatch, TimeoutError(), errors.KafkaConnectionError(), errors.UnknownProducerId())
    assert not send([b"a"], is_wanted=False)
    assert send([b"b"])
    assert broker.batches == [[b"b"]]


def test_a_write_that_can_never_succeed_is_named(monkeypatch):
    Broker(monkeypatch, errors.TopicAuthorizationFailedError())
    with pytest.raises(UserError, match=r"refused a write to topic \(TopicAuthorizationFailedError\)"):
        send([b"a"])


def test_stopping_in_a_rebalance_waits_for_its_commit():
    async def story():
        topics, offsets, commits = Topics(Settings(), {}), {TopicPartition("asr.utterances", 0): 7}, []
        source = Source(Settings(), topics, Metrics(topics), lambda: asyncio.sleep(0))
        source._consumer.commit = lambda offsets: asyncio.sleep(0, commits.append(offsets))
        source.on_partitions_assigned(offsets)
        assignment = source.assignment
        assignment.begin(offsets)
        revoking = asyncio.create_task(source.on_partitions_revoked(offsets))
        await asyncio.sleep(0)
        asyncio.get_running_loop().call_later(0.05, assignment.finish, offsets)
        await source.hand_over()
        assert commits == [offsets]
        await revoking
        await source.stop()

    asyncio.run(story())
