"""Backlogs, restarts and failures, with real worker processes. These also guard against a Faust upgrade."""

import os

import pytest
import redis
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from stream.demo.local import free_port
from tests.support.deployment import deixis, metric
from tests.support.events import interleaved, right_contexts, screen, utterance
from tests.support.servers import eventually


def limit_size(kafka, topic, size):
    entry = ConfigEntry("max.message.bytes", str(size), incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", topic, incremental_configs=[entry])
    kafka.admin.incremental_alter_configs([resource])[resource].result()
    eventually(
        lambda: kafka.admin.describe_configs([resource])[resource].result()[entry.name].value == str(size)
    )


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
