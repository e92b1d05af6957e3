"""`make limits`: overload, a million devices, large events and a long backlog, on generated traffic.

It prints the figures, and asserts the joins and the cap on a worker's memory.
"""

import functools
import json
import time
from collections import Counter
from contextlib import closing

import pytest
from confluent_kafka import Consumer
from confluent_kafka.admin import NewPartitions
from redis import Redis

from tests.faults.traffic import LONG, now_ms
from tests.models.test_bundle import FORMAT_3
from tests.support.deployment import Deployment, metric, peak_memory
from tests.support.events import T0, prompt, screen, topic_of, utterance
from tests.support.servers import eventually

CAP = 1000 << 20


@pytest.fixture
def deployment(real_kafka, own_redis, tmp_path):
    with closing(Deployment(real_kafka, own_redis.url, tmp_path)) as deployment:
        deployment.create_topics()
        yield deployment
        for deletion in real_kafka.admin.delete_topics(deployment.topics.every).values():
            deletion.result()


@pytest.fixture
def report(capsys):
    def write(line):
        with capsys.disabled():
            print(f"\n{line}", end=" ")

    return write


def films(count, tag):
    return [
        {"id": f"m{n}", "type": "Onscreen_Movie", "name": f"The Night Train {tag} {n}"} for n in range(count)
    ]


@functools.lru_cache(2)
def producer_for(deployment, partitioner):
    return deployment.producer(partitioner=partitioner, **{"compression.type": "lz4"})


def send(deployment, events):
    """Screens and prompts by CRC32, and then utterances by murmur2. A record has its event's time."""
    topics = deployment.topics
    for partitioner, is_speech in (("consistent", False), ("murmur2", True)):
        producer = producer_for(deployment, partitioner)
        for event in events:
            if ("utterance_id" in event) == is_speech:
                value = json.dumps(event)
                producer.produce(
                    topic_of(event, topics), value, event["device_id"], timestamp=event["timestamp"]
                )
        assert producer.flush(60) == 0


def answered(worker, **labels):
    return metric(worker, "deixis_utterances_total", **labels)


@pytest.mark.parametrize(
    ("devices", "items", "text", "has_prompts"),
    [
        pytest.param(1_000_000, 5, "play the second one", True, id="a million devices in dialogue"),
        pytest.param(100_000, 5, "play the second one", False, id="screens alone"),
        pytest.param(60_000, 50, "play the second one", True, id="50 items a screen"),
        pytest.param(6_000, 500, "play the second one", True, id="500 items a screen"),
        pytest.param(20_000, 5, LONG, True, id="the longest texts"),
    ],
)
def test_twice_the_load(request, deployment, report, devices, items, text, has_prompts):
    """Each device is heard once. They are sent twice as fast as they are answered."""
    if has_prompts:
        deployment.environment["DEIXIS_MODEL"] = str(FORMAT_3)  # It reads turns, so it keeps the most.
    worker, redis = deployment.start(), Redis.from_url(deployment.settings.redis_url)
    empty, step = redis.info("memory")["used_memory"], devices // 50
    for start in range(0, devices, step):
        eventually(lambda start=start: start <= 2 * answered(worker) + step, 300)
        events, at = [], now_ms() - T0
        for n in range(start, start + step):
            device = f"device-{n:029}"  # As long as a UUID.
            events += [screen(f"s{n}", at, films(items, n), device), utterance(f"u{n}", at, text, device)]
            events += [prompt(at, f"Which of these {n}?", device)] if has_prompts else []
        send(deployment, events)
        assert worker.get("/healthz")
    eventually(lambda: answered(worker) == devices, 600)
    each, memory = (redis.info("memory")["used_memory"] - empty) // devices, peak_memory(worker.process)
    report(f"{request.node.callspec.id}: {memory >> 20} MB in the worker, {each} bytes a device in Redis")
    assert answered(worker, context_status="joined") == devices
    assert metric(worker, "deixis_rebalances_total") == 1
    assert 0 < memory < CAP


def test_a_days_backlog_on_three_workers_and_its_rebuild(deployment, real_kafka, report):
    """Far more screens than Redis keeps, in more partitions than the utterances. One worker is killed."""
    devices, rounds, day = 500, 1200, 86_400_000
    topics, start = deployment.topics, now_ms() - T0 - day
    for change in real_kafka.admin.create_partitions([NewPartitions(topics.screens, 5)]).values():
        change.result()
    eventually(
        lambda: len(real_kafka.admin.list_topics(topics.screens).topics[topics.screens].partitions) == 5
    )
    for first in range(0, rounds, 100):
        events = []
        for n in range(first * devices, (first + 100) * devices):
            at, device = start + n * day // (rounds * devices), f"d{n % devices}"
            events += [screen(f"s{n}", at, films(5, n), device), utterance(f"u{n}", at + 500, device=device)]
        send(deployment, events)
    workers, began = [deployment.launch() for _ in range(3)], time.monotonic()
    outcomes, seen, redis = Counter(), set(), Redis.from_url(deployment.settings.redis_url)
    with closing(
        Consumer({**deployment.client, "group.id": "reader", "enable.auto.commit": False})
    ) as reader:
        reader.assign(deployment.partitions(reader, topics.intents.values()))
        while len(seen) < devices * rounds:
            messages = reader.consume(10_000, 0.5)
            assert time.monotonic() - began < 600
            for event in (json.loads(message.value()) for message in messages):
                seen.add(event["utterance_id"])
                is_right = event["context"]["screen_id"] == "s" + event["utterance_id"][1:]
                outcomes["right" if is_right else event["context"]["status"]] += 1
            if len(workers) == 3 and len(seen) > devices * rounds // 3:
                workers.pop().kill()
    report(f"a day's backlog: {dict(outcomes)} in {time.monotonic() - began:.0f} s")
    report(f"Redis took at most {redis.info()['used_memory_peak'] >> 20} MB")
    history = min(redis.scan_iter("*screens.v1:*"), key=redis.zcard)
    report(f"{redis.zcard(history)} entries take {redis.memory_usage(history, samples=0)} bytes in Redis")
    assert outcomes.keys() <= {"right", "degraded"}
    assert outcomes["degraded"] <= len(seen) / 100

    redis.config_resetstat()
    redis.flushall()
    began = time.monotonic()
    send(deployment, [screen("behind the rebuild", now_ms() - T0, device=f"d{n}") for n in range(devices)])
    eventually(lambda: deployment.committed(topics.screens) == devices * (rounds + 1), 300)
    seconds, stored = time.monotonic() - began, redis.info("commandstats")["cmdstat_zadd"]["calls"]
    report(f"after a flush, two workers read {stored:,} screens again in {seconds:.1f} s")
