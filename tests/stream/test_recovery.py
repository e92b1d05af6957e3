"""Backlogs, restarts and failures, with real worker processes. These also guard against a Faust upgrade."""

import os
import signal
import time
import urllib.error
from contextlib import closing

import pytest
import redis
from confluent_kafka import Consumer, TopicPartition

from stream.process import free_port
from tests.faults.traffic import HANGS, LONG
from tests.support.deployment import Deployment, deixis, is_ready, metric
from tests.support.events import T0, interleaved, right_contexts, screen, utterance
from tests.support.servers import KafkaCluster, eventually


def limit_size(kafka, topic, size):
    kafka.configure(topic, {"max.message.bytes": size})


def test_a_cold_start_on_a_backlog_then_a_planned_restart_repeats_nothing(deployment):
    deployment.create_topics()
    screens, utterances = interleaved(devices=8, rounds=400)
    deployment.send(utterances)
    deployment.send(screens, partitioner="consistent_random")
    worker = deployment.start()
    assert deployment.contexts(utterances) == right_contexts(utterances)

    assert "on cpu" in worker.log.read_text()

    worker.process.terminate()
    assert worker.process.wait(15) == 0
    assert deployment.committed(deployment.topics.utterances) == len(utterances)
    deployment.start()
    last = [utterance(f"last{n}", 400_000, device=f"d{n}") for n in range(8)]
    deployment.send(last)
    assert deployment.contexts(last) == {f"last{n}": ("joined", f"s-d{n}-399") for n in range(8)}
    answers = deployment.answers(utterances)
    assert all(len(events) == 1 for events in answers.values())
    in_order = [name for name in answers if name.startswith("u-d0-")]
    assert in_order == [f"u-d0-{turn}" for turn in range(400)]


def test_workers_that_come_and_are_killed_lose_nothing_and_join_rightly(deployment, real_kafka):
    deployment.create_topics()
    screens, utterances = interleaved(devices=200, rounds=150)
    first = deployment.start()
    for part in range(6):
        share = slice(part * 5000, (part + 1) * 5000)
        deployment.send(screens[share], partitioner="consistent_random")
        deployment.send(utterances[share])
        if part == 0:
            second = deployment.launch()
        elif part == 1:
            second.wait_until_ready()
        elif part == 4:
            first.kill()
    assert deployment.contexts(utterances) == right_contexts(utterances)
    assert metric(second, "deixis_utterances_total") > 0


def test_a_refused_output_stops_the_worker_with_nothing_committed_past_it(deployment, real_kafka):
    deployment.create_topics()
    limit_size(real_kafka, deployment.topics.intents["movies"], 100)
    worker = deployment.start()
    deployment.send([screen("s", 0)])
    utterances = [utterance("refused", 1), utterance("behind it", 2, "what time is it")]
    deployment.send(utterances)
    assert worker.process.wait(30) != 0
    assert "raise its max.message.bytes" in worker.log.read_text().splitlines()[-1]
    assert deployment.committed(deployment.topics.utterances) == 0

    limit_size(real_kafka, deployment.topics.intents["movies"], 1 << 20)
    deployment.start()
    assert set(deployment.contexts(utterances).values()) == {("joined", "s")}


def test_a_record_too_large_for_the_dead_letter_topic_is_pointed_to_and_blocks_nothing(
    deployment, real_kafka
):
    deployment.create_topics()
    topics = deployment.topics
    deployment.start()
    almost_the_limit = os.urandom((1 << 20) - 100)
    deployment.send_raw([(topics.utterances, "d1", almost_the_limit)])
    assert deployment.dead_letters(1)[0].value() == almost_the_limit

    limit_size(real_kafka, topics.dead_letters, 1 << 20)
    deployment.send_raw([(topics.utterances, "d1", almost_the_limit)])
    assert deployment.ask(utterance("behind it", 0))["context"]["status"] == "none"
    headers = dict(deployment.dead_letters(2)[1].headers())
    assert (headers["deixis.value.omitted"], headers["__connect.errors.offset"]) == (b"true", b"1")


def test_redis_flushed_full_or_stopped(deployment, own_redis):
    deployment.environment["DEIXIS_REDIS_URL"] = own_redis.url
    deployment.create_topics()
    worker, server = deployment.start(), redis.Redis.from_url(own_redis.url)

    def context(name, at):
        return tuple(deployment.ask(utterance(name, at))["context"].values())

    deployment.send([screen("a", 0)])
    assert context("at first", 1) == ("joined", "a")
    server.flushall()
    assert context("flushed", 2) == ("joined", "a")

    server.config_set("maxmemory", 1)
    deployment.send([screen("b", 10)])
    assert context("full", 11) == ("degraded", None)
    server.config_set("maxmemory", 0)
    eventually(lambda: metric(worker, "deixis_lag_records") == 0)
    assert context("room again", 12) == ("joined", "b")

    own_redis.stop()
    deployment.send([screen("c", 20)])
    assert context("stopped", 21) == ("degraded", None)
    assert metric(worker, "deixis_redis_up") == 0
    assert deployment.committed(deployment.topics.screens) <= 2
    own_redis.start()
    eventually(lambda: deployment.committed(deployment.topics.screens) == 3)
    assert (context("back", 22), context("back, earlier", 3)) == (("joined", "c"), ("joined", "a"))
    assert "Harry" not in worker.log.read_text()


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"DEIXIS_NAMESPACE": "nobody"}, "no topic nobody.asr.utterances"),
        ({"DEIXIS_DEVICE": "tpu"}, "DEIXIS_DEVICE cannot be 'tpu'"),
        ({"DEIXIS_MODEL": "."}, "is not a model bundle"),
        ({"DEIXIS_BROKER": "kafka://127.0.0.1:{closed}"}, "cannot reach Kafka"),
        ({"DEIXIS_REDIS_URL": "redis://:hunter2@127.0.0.1:{closed}"}, "cannot use Redis"),
    ],
)
def test_start_up_stops_with_one_clear_message(deployment, environment, message):
    deployment.create_topics()
    deployment.environment |= {name: value.format(closed=free_port()) for name, value in environment.items()}
    worker = deployment.launch()
    assert worker.process.wait(30) == 1
    log = worker.log.read_text()
    assert message in log.splitlines()[-1]
    assert "Traceback" not in log
    assert "hunter2" not in log


def test_topics_create_is_safe_to_repeat(deployment, real_kafka):
    first, again = (deixis("topics", "create", "--partitions", n, **deployment.environment) for n in (3, 5))
    assert (first.returncode, again.returncode, again.stdout.count("created")) == (0, 0, 0)
    topics, name = real_kafka.admin.list_topics(timeout=10).topics, deployment.settings.qualified
    contract = [
        "asr.utterances",
        "screen.states",
        "dialogue.prompts",
        "nlu.dead-letters",
        "nlu.samples",
        "nlu.labels",
    ]
    routes = ["movies", "books", "music", "videos", "shopping", "calendar", "local", "fallback"]
    for topic in (*contract, *(f"nlu.intents.{route}" for route in routes)):
        assert len(topics[name(topic)].partitions) == 3


def test_sigterm_in_a_backlog_of_long_texts_is_quick_and_repeats_nothing(deployment, real_kafka):
    deployment.create_topics()
    utterances = [utterance(f"u{n}", n, LONG, f"d{n % 50}") for n in range(6000)]
    deployment.send(utterances)
    worker = deployment.start()
    eventually(lambda: metric(worker, "deixis_utterances_total"))
    worker.process.terminate()
    assert worker.process.wait(5) == 0
    committed = deployment.committed(deployment.topics.utterances)
    routes = deployment.topics.intents.values()
    assert 0 < committed == len(deployment.read(routes, lambda messages: len(messages) >= committed)) < 6000


def test_a_hang_fails_the_health_check_and_then_the_worker(deployment):
    deployment.environment["DEIXIS_STUCK_AFTER_S"] = "2"
    deployment.create_topics()
    worker = deployment.start(app="tests.faults.sabotaged")
    time.sleep(3.5)
    assert worker.get("/healthz") == "ok\n"  # Being idle is no fault.
    deployment.send([utterance("hangs", 0, HANGS)])

    def complaint():
        try:
            worker.get("/healthz")
        except urllib.error.HTTPError as error:
            return error.status == 503 and error.read()

    assert eventually(complaint) == b"no progress in answering\n"
    assert metric(worker, "deixis_lag_records") == 1
    assert worker.process.wait(20) == 1
    assert "no progress for 8 s in answering" in worker.log.read_text()
    assert deployment.committed(deployment.topics.utterances) == 0


def test_idle_connections_late_answers_and_sigterm_with_a_frozen_broker(own_redis, tmp_path, real_kafka):
    with (
        KafkaCluster(tmp_path, **{"connections.max.idle.ms": 700}) as kafka,
        closing(Deployment(kafka, own_redis.url, tmp_path)) as deployment,
    ):
        deployment.environment["DEIXIS_LATE_AFTER_S"] = "4"
        deployment.create_topics()
        worker, (broker,) = deployment.start(), kafka.brokers

        def now(name, seconds_ago=0):
            return utterance(name, int(1000 * (time.time() - seconds_ago)) - T0)

        assert deployment.ask(now("old", seconds_ago=5))["late"] is True
        time.sleep(2)
        assert "late" not in deployment.ask(now("after idling"))
        assert metric(worker, "deixis_rebalances_total") == 1

        broker.process.send_signal(signal.SIGSTOP)
        eventually(lambda: not is_ready(worker))
        worker.process.terminate()
        worker.process.wait(5)


def test_records_that_kafka_removed_unread_are_reported(deployment, real_kafka):
    assert deixis("topics", "create", "--partitions", 1, **deployment.environment).returncode == 0
    topics = deployment.topics
    real_kafka.configure(topics.screens, {"cleanup.policy": "compact", "max.compaction.lag.ms": 100})
    worker = deployment.start()
    deployment.send([screen("a", 0)])
    assert deployment.ask(utterance("before", 1))["context"]["screen_id"] == "a"
    worker.process.terminate()
    worker.process.wait()

    deployment.send([utterance(f"deleted{n}", 2) for n in range(5)])
    for deletion in real_kafka.admin.delete_records([TopicPartition(topics.utterances, 0, 6)]).values():
        deletion.result()
    deployment.send([screen("b", 10), screen("c", 20)])
    deployment.send([screen("other", 0, device="d2")])

    def is_compacted():
        deployment.send([screen("x", 0, device="d3")])  # It closes the segment, which may then be compacted.
        with closing(Consumer({**deployment.client, "group.id": "first"})) as consumer:
            consumer.assign([TopicPartition(topics.screens, 0, 0)])
            return consumer.poll(10).offset() == 2

    eventually(is_compacted)
    asked = [utterance("compacted", 15), utterance("last", 25)]
    deployment.send(asked)
    worker = deployment.start()
    assert deployment.contexts(asked) == {"compacted": ("degraded", None), "last": ("joined", "c")}
    assert metric(worker, "deixis_skipped_records_total", topic=topics.utterances) == 5
    assert metric(worker, "deixis_skipped_records_total", topic=topics.screens, cause="compacted") >= 1
    assert "skipped 5 records" in worker.log.read_text()
    eventually(lambda: metric(worker, "deixis_lag_records") == 0)

    deployment.send([screen("too late", 24)])
    eventually(lambda: metric(worker, "deixis_late_screens_total") == 1)


def test_a_topic_that_is_made_anew_is_read_from_its_beginning(deployment, real_kafka):
    deployment.create_topics()
    worker, topics = deployment.start(), deployment.topics
    earlier = [utterance(f"u{n}", n) for n in range(20)]
    deployment.send([*(screen(f"s{n}", n) for n in range(20)), *earlier])
    deployment.answers(earlier)
    worker.process.send_signal(signal.SIGSTOP)
    for deletion in real_kafka.admin.delete_topics([topics.utterances, topics.screens]).values():
        deletion.result()
    eventually(lambda: topics.screens not in real_kafka.admin.list_topics(timeout=5).topics)
    deployment.create_topics()
    worker.process.send_signal(signal.SIGCONT)
    deployment.send([screen("anew", 30)])
    assert deployment.ask(utterance("anew", 31))["context"]["screen_id"] == "anew"
