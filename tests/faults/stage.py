"""A deployment under live traffic, with a supervisor that keeps its workers running."""

import multiprocessing
import time
from contextlib import suppress

from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import NewTopic
from redis import Redis

from tests.faults import oracle
from tests.faults.traffic import send_until
from tests.support.deployment import Deployment, is_ready, peak_memory
from tests.support.proxy import Proxy
from tests.support.servers import RedisServer

_PATIENCE = 180


class Stage:
    def __init__(self, kafka, folder, rng, partitions, sabotage=""):
        """`partitions` are the counts for utterances, screens and prompts."""
        self.kafka, self.folder, self.rng, self._partitions = kafka, folder, rng, partitions
        self.redis_server = RedisServer(folder / "redis")
        self.redis_server.start()
        self.redis_proxy = Proxy(self.redis_server.port)
        self.deployment = Deployment(kafka, f"redis://127.0.0.1:{self.redis_proxy.port}/0", folder)
        self.deployment.environment |= {
            "DEIXIS_BROKER": kafka.proxied_address,
            "DEIXIS_SCREEN_MAX_AGE_S": str(oracle.MAX_AGE_S),
            "DEIXIS_DIALOGUE_SILENCE_S": str(oracle.SILENCE_S),
            "DEIXIS_LATE_AFTER_S": str(oracle.LATE_AFTER_S),
            "SABOTAGE": sabotage,
        }
        self.topics = self.deployment.topics
        self.workers, self.breaches, self.exits_are_expected = [], [], False
        self.peak_memory = 0  # Of any one worker, in bytes.
        self._committed, self._traffic = {}, None
        group = {"group.id": self.deployment.settings.qualified("deixis"), "enable.auto.commit": False}
        self._watcher = Consumer({**self.deployment.client, **group, "reconnect.backoff.max.ms": 200})
        self._stop = multiprocessing.get_context("spawn").Event()

    @property
    def redis(self):
        return Redis(port=self.redis_server.port)

    def open(self, rate, skewed_for):
        counts, copies = dict(zip(self.topics.inputs, self._partitions, strict=True)), len(self.kafka.brokers)
        appended = {"message.timestamp.type": "LogAppendTime"}
        wanted = [
            NewTopic(name, counts.get(name, 2), copies, config={} if name in counts else appended)
            for name in self.topics.every
        ]
        for creation in self.kafka.admin.create_topics(wanted).values():
            creation.result()
        self._inputs = [TopicPartition(topic, n) for topic, count in counts.items() for n in range(count)]
        self.until(self._ends)
        self.scale_to(2)
        arguments = self._stop, self.kafka.address, self.topics, self.rng.random(), rate, skewed_for
        self._traffic = multiprocessing.get_context("spawn").Process(target=send_until, args=arguments)
        self._traffic.start()
        self.until(lambda: any((self._ends() or {}).values()))
        self.settle()

    def end_traffic(self):
        self._stop.set()
        self._traffic.join()
        assert self._traffic.exitcode == 0, "the traffic failed"
        self.settle()

    def close(self):
        if self._traffic:
            self._traffic.kill()
        for worker in self.deployment.workers:
            worker.kill()
        self._watcher.close()
        self.redis_server.stop()
        self.redis_proxy.close()
        for deletion in self.kafka.admin.delete_topics(self.topics.every).values():
            with suppress(KafkaException):
                deletion.result()

    def add_worker(self):
        self.workers.append(self.deployment.launch(app="tests.faults.sabotaged"))

    def take_worker(self):
        """One at random, which the supervisor then leaves alone."""
        return self.workers.pop(self.rng.randrange(len(self.workers)))

    def terminate(self, worker):
        began = time.monotonic()
        worker.process.terminate()
        status, took = worker.process.wait(), time.monotonic() - began
        if status or took > 5:
            self.breaches.append(f"{worker.log.name} took {took:.1f} s to stop, with status {status}")

    def scale_to(self, count):
        while len(self.workers) > count:
            self.terminate(self.take_worker())
        while len(self.workers) < count:
            self.add_worker()
        self.until(lambda: all(map(is_ready, self.workers)))

    def wait(self, seconds):
        deadline = time.monotonic() + seconds
        self.until(lambda: time.monotonic() >= deadline)

    def until(self, check):
        deadline = time.monotonic() + _PATIENCE
        while not (result := check()):
            assert time.monotonic() < deadline, f"no recovery in {_PATIENCE} s: see the logs in {self.folder}"
            self._supervise()
            time.sleep(0.1)
        return result

    def settle(self):
        """Until the workers have caught up: they commit all that is in Kafka within a moment."""
        self.until(lambda: all(map(is_ready, self.workers)))

        def is_prompt():
            began, ends = time.monotonic(), self.until(self._ends)
            self.until(lambda: self._has_committed(ends))
            return time.monotonic() - began < 3

        self.until(is_prompt)

    def _supervise(self):
        for worker in list(self.workers):
            self.peak_memory = max(self.peak_memory, peak_memory(worker.process))
            if (status := worker.process.poll()) is not None:
                if not (status and self.exits_are_expected):
                    self.breaches.append(f"{worker.log.name} exited with status {status}")
                    assert len(self.breaches) < 5, worker.log.read_text()
                self.workers.remove(worker)
                self.add_worker()

    def _ends(self):
        with suppress(KafkaException):
            self._watcher.list_topics(timeout=3)  # Or it might go on asking a former leader.
            return {
                (p.topic, p.partition): self._watcher.get_watermark_offsets(p, 3)[1] for p in self._inputs
            }

    def _has_committed(self, ends):
        with suppress(KafkaException):
            for partition in self._watcher.committed(self._inputs, 3):
                place, offset = (partition.topic, partition.partition), max(0, partition.offset)
                if not partition.error:
                    if offset < self._committed.get(place, 0):
                        self.breaches.append(f"the commit of {place} went back to {offset}")
                    self._committed[place] = offset
        return all(self._committed.get(place, 0) >= end for place, end in ends.items())
