"""One namespace on the test servers, used as producers, consumers and operators would."""

import json
import os
import subprocess
import sys
import time
import uuid
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from confluent_kafka import Consumer, Producer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from stream.demo.local import EmbeddedBroker
from stream.kafka.topics import Topics
from stream.process import Worker
from stream.settings import Settings
from tests.support.events import topic_of

COMMAND = sys.executable, "-c", "from stream.cli import main; main()"


def deixis(*arguments, stdin=None, **environment):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, input=stdin, env={**os.environ, **environment}, capture_output=True, encoding="utf-8"
    )


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def write_lines(path, events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


class Deployment:
    def __init__(self, kafka, redis_url, folder):
        self.kafka, self.folder, self.workers = kafka, folder, []
        self.environment = {
            "DEIXIS_BROKER": f"kafka://{kafka.address}",
            "DEIXIS_REDIS_URL": redis_url,
            "DEIXIS_NAMESPACE": f"t{uuid.uuid4().hex[:8]}",
            "DEIXIS_DEVICE": "cpu",
            "DEIXIS_LATE_AFTER_S": str(10**10),  # Most tests' events are at a fixed time.
            "DEIXIS_RETENTION_DAYS": "3660",
        }
        self.client = {"bootstrap.servers": kafka.address, "log_level": 0}
        self._readers = {}

    @property
    def settings(self):
        return Settings.from_environment(self.environment)

    @property
    def topics(self):
        return Topics(self.settings, self.settings.load_routes())

    def create_topics(self):
        if isinstance(self.kafka, EmbeddedBroker):
            self.kafka.create(self.topics.every)
        else:
            result = deixis("topics", "create", **self.environment)
            assert result.returncode == 0, result.stderr

    def run(self, *arguments, status=0):
        """A `deixis` command's output and errors together."""
        result = deixis(*arguments, **self.environment)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    def launch(self, *options, **more):
        log = self.folder / f"worker-{len(self.workers)}.log"
        path = {"PYTHONPATH": str(Path(__file__).parents[2])} if "app" in more else {}  # One among the tests.
        self.workers.append(Worker(self.environment | path, log, *options, **more))
        return self.workers[-1]

    def start(self, *options, **more):
        worker = self.launch(*options, **more)
        worker.wait_until_ready()
        return worker

    def close(self):
        for worker in self.workers:
            worker.kill()
            print(worker.log.read_text())  # Pytest shows it if the test failed.
        for consumer, _ in self._readers.values():
            consumer.close()

    def producer(self, **config):
        defaults = {"partitioner": "murmur2_random", "enable.idempotence": True, "message.max.bytes": 1 << 25}
        return Producer({**self.client, **defaults, "queue.buffering.max.messages": 0, **config})

    def send(self, events, **config):
        """Returns once Kafka has them all."""
        topics = self.topics
        records = [(topic_of(e, topics), e["device_id"], json.dumps(e)) for e in events]
        self.send_raw(records, **config)

    def send_raw(self, records, **config):
        producer, errors = self.producer(**config), []
        for topic, key, value in records:
            producer.produce(topic, value, key, on_delivery=lambda error, _: error and errors.append(error))
        assert producer.flush(60) == 0
        assert not errors

    def partitions(self, consumer, topics):
        listed = {topic: consumer.list_topics(topic, 10).topics[topic].partitions for topic in topics}
        return [TopicPartition(topic, number, 0) for topic, numbers in listed.items() for number in numbers]

    def read(self, topics, enough, seconds=60):
        """Every message in the topics, once `enough` is true of them."""
        topics = tuple(topics)
        if topics not in self._readers:
            consumer = Consumer(
                {**self.client, "group.id": "reader", "enable.auto.commit": False, "fetch.wait.max.ms": 20}
            )
            consumer.assign(self.partitions(consumer, topics))
            self._readers[topics] = consumer, []
        consumer, messages = self._readers[topics]
        deadline = time.monotonic() + seconds
        while True:
            messages += consumer.consume(10_000, 0.1)
            if enough(messages):
                return messages
            assert time.monotonic() < deadline, f"only {len(messages)} messages after {seconds} s"

    def answers(self, utterances, seconds=60):
        """Every intent event of each of these utterances, once all have one."""
        wanted, events, seen = {u["utterance_id"] for u in utterances}, defaultdict(list), 0

        def enough(messages):
            nonlocal seen
            for message in messages[seen:]:
                event = json.loads(message.value())
                assert message.topic() == routes[event["route"]]
                assert message.key().decode() == event["device_id"]
                if event["utterance_id"] in wanted:
                    events[event["utterance_id"]].append(event)
            seen = len(messages)
            return len(events) == len(wanted)

        routes = self.topics.intents
        self.read(routes.values(), enough, seconds)
        return events

    def ask(self, utterance):
        self.send([utterance])
        (event,) = self.answers([utterance])[utterance["utterance_id"]]
        return event

    def contexts(self, utterances, seconds=60):
        """The status and screen of each utterance. Repeats have to agree."""
        found = {}
        for utterance_id, events in self.answers(utterances, seconds).items():
            (found[utterance_id],) = {(e["context"]["status"], e["context"]["screen_id"]) for e in events}
        return found

    def dead_letters(self, count):
        return self.read([self.topics.dead_letters], lambda messages: len(messages) >= count)

    def committed(self, topic):
        consumer = Consumer({**self.client, "group.id": self.settings.qualified("deixis")})
        offsets = consumer.committed(self.partitions(consumer, [topic]), 10)
        consumer.close()
        return sum(max(0, partition.offset) for partition in offsets)


def metric(worker, name, **labels):
    """The sum of the matching series, of which there must be some."""
    samples = [s for family in text_string_to_metric_families(worker.get("/metrics")) for s in family.samples]
    values = [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]
    assert values, f"no series {name} {labels}"
    return sum(values)


def cpu_seconds(worker):
    ticks = Path(f"/proc/{worker.process.pid}/stat").read_text().split()[13:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def peak_memory(process):
    """In bytes; 0 where the system does not say."""
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return 1024 * int(status.split("VmHWM:")[1].split()[0])
    return 0


def is_ready(worker):
    with suppress(OSError):
        return worker.get("/readyz")
