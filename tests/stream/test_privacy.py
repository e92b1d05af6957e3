"""Opting out, expiry and forgetting."""

import json
import logging
import time
from contextlib import closing

import pytest
from confluent_kafka import Consumer
from redis import Redis

from models.tally import SEGMENTS
from stream.clock import now_ms
from stream.core.dialogue import within_turns
from stream.core.forgetting import Forgetting, hashed
from stream.quality.sampling import Sampler
from stream.worker import log
from tests.support.deployment import json_lines, metric
from tests.support.events import T0, prompt, screen, utterance
from tests.support.servers import eventually
from tests.support.simulation import World

DAY = 86_400_000
SECRET = [{"id": "m1", "type": "Onscreen_Movie", "name": "Zanzibar"}]


def stored(redis_url, namespace):
    """Every key's time to live, and all that they hold."""
    read = {b"zset": lambda key: redis.zrange(key, 0, -1), b"list": lambda key: redis.lrange(key, 0, -1)}
    with Redis.from_url(redis_url) as redis:
        keys = redis.keys(f"{namespace}.*")
        return [redis.ttl(key) for key in keys], repr([(k, read.get(redis.type(k), len)(k)) for k in keys])


def test_an_utterance_that_opts_out_is_in_no_sample_and_no_tally(redis_url, starter):
    with closing(World(redis_url, model_turns=3)) as world:
        for number in range(5):
            world.send(utterance(f"u{number}", number, f"words {number}", sample=number != 1))
        world.settle()
        requests = [joined for joined, _ in world.answers]
    sampler = Sampler(starter, dict.fromkeys(SEGMENTS, 1.0), None)
    samples = [sample for _, sample in sampler.sample(requests, starter.predict(requests), T0)]
    assert [sample.utterance_id for sample in samples] == ["u0", "u4"]  # It is an earlier turn of two more.
    assert "words 1" not in repr(samples)
    assert [within_turns(request, 1).is_private for request in requests] == [False, True, False, False, False]
    assert sum(each["intent"].of for each in sampler.take_tally(T0).segments.values()) == 2


def test_old_screens_expire_though_their_device_stays_in_use(redis_url):
    with closing(World(redis_url)) as world:
        for day in range(10):
            world.epoch_ms = T0 + day * DAY
            world.send(screen(f"day {day}", day * DAY), utterance(f"u{day}", day * DAY + 1))
            assert world.settle()[f"u{day}"] == ("joined", f"day {day}")
        lives, contents = stored(redis_url, world.settings.namespace)
    assert [day for day in range(10) if f"day {day}" in contents] == [*range(2, 10)]
    assert min(lives) > 0


def test_nothing_of_a_forgotten_device_comes_back_when_all_is_read_again(redis_url):
    with closing(World(redis_url, model_turns=3)) as world:
        for device in ("gone", "kept"):
            world.send(screen("s", 0, SECRET, device), prompt(1, f"asked {device}", device))
            world.send(utterance(device, 2, f"said {device}", device))
        world.send_raw(world.topics.utterances, "gone", b"{said gone", T0)
        world.send_raw(world.topics.utterances, "", b'{"device_id": "gone", "text": "cut sh', T0)
        world.settle()
        world.forgotten.add(
            Forgetting(device_hash=hashed("gone"), until=T0 + 5, ends={world.topics.utterances: (4,)})
        )
        late = utterance("late", 3, "said gone", "gone")
        world.send_raw(world.topics.utterances, "gone", json.dumps(late).encode(), T0 + 3)  # A slow clock.

        world.flush_redis()  # Turns and screens are then read again, though they were committed.
        world.assign(lambda partition: 0)
        assert world.settle()["late"] == ("none", None)
        assert world.answers[-1][0].utterance.is_private
        assert "gone" not in stored(redis_url, world.settings.namespace)[1]

        world.committed.clear()
        world.answers, world.dead_letters = [], []
        world.assign(lambda partition: 0)
        assert world.settle() == {"kept": ("joined", "s"), "late": ("none", None)}
        assert [letter.cause for letter in world.dead_letters] == ["forgotten"] * 3
        assert "gone" not in repr([letter.packed(0) for letter in world.dead_letters])
        assert "gone" not in (contents := stored(redis_url, world.settings.namespace)[1])
        assert "said kept" in contents

        world.send(screen("new", 10, device="gone"), utterance("new", 11, device="gone"))
        assert world.settle()["new"] == ("joined", "new")


@pytest.mark.parametrize("is_made_anew", [False, True])
def test_nor_does_what_a_fast_clock_dated_after_the_forgetting(redis_url, is_made_anew):
    with closing(World(redis_url, model_turns=3)) as world:
        ends, at = dict.fromkeys(world.topics.inputs, (2,)), 900 if is_made_anew else 500
        world.forgotten.add(Forgetting(device_hash=hashed("d1"), until=T0, ends=ends, latest=T0 + 600))
        world.send(screen("s", at), prompt(at), utterance("u", at + 1))
        world.send_raw(world.topics.utterances, "d1", b"{", T0 + at)
        assert world.settle() == ({"u": ("joined", "s")} if is_made_anew else {})
        assert {letter.cause for letter in world.dead_letters} == {
            "not_json" if is_made_anew else "forgotten"
        }
        assert (":d1" in stored(redis_url, world.settings.namespace)[1]) == is_made_anew
        world.send(utterance("next", at + 2))
        assert world.settle()["next"] == (("joined", "s") if is_made_anew else ("none", None))


def test_what_redis_or_a_worker_still_has_of_a_forgotten_device_is_not_used(redis_url):
    """As before the command has erased it, or after a failover to a replica that missed that."""
    with closing(World(redis_url, model_turns=3)) as world:
        world.send(screen("s", 0), prompt(1), utterance("before", 2), prompt(3))
        world.settle()
        world.forgotten.add(Forgetting(device_hash=hashed("d1"), until=T0 + 5))
        world.send(utterance("after", 6))
        assert world.settle()["after"] == ("none", None)
        request = world.answers[-1][0]
    assert (request.prompt, request.earlier, request.context.dialogue) == (None, [], None)


def test_a_worker_that_is_starting_does_not_miss_an_order(real_kafka, deployment, tmp_path):
    deployment.create_topics()
    deployment.send([screen("s", 0, device="gone"), utterance("u", 1, device="gone")])
    deployment.environment["SABOTAGE"] = "slow loading"
    worker = deployment.launch(app="tests.faults.sabotaged")
    eventually((tmp_path / "loading").exists)
    assert "0 running workers" in deployment.run("forget", "gone")
    (tmp_path / "loading").unlink()
    (letter,) = deployment.dead_letters(1)
    assert (letter.key(), letter.value(), metric(worker, "deixis_utterances_total")) == (None, b"", 0)
    assert "gone" not in stored(deployment.settings.redis_url, deployment.settings.namespace)[1]


def test_forget(real_kafka, deployment, tmp_path):
    deployment.environment |= {"DEIXIS_SAMPLE_RATE": "1"}
    deployment.create_topics()
    settings, topics, at = deployment.settings, deployment.topics, now_ms() - T0 - 1000
    worker = deployment.start()
    deployment.send(
        [screen("s", at, SECRET, "gone"), prompt(at, "zanzibar?", "gone"), screen("s", at, device="kept")]
    )
    fast_clock = deployment.producer()
    for ahead in range(60_000, 1_800_000, 600_000):
        shown = screen("s", at + ahead, SECRET, "gone")
        fast_clock.produce(topics.screens, json.dumps(shown), "gone", timestamp=shown["timestamp"])
    fast_clock.produce(topics.prompts, "{zanzibar", "gone", timestamp=T0 + at + 1_800_000)
    assert fast_clock.flush(60) == 0
    deployment.send_raw([(topics.utterances, "gone", "{zanzibar"), (topics.utterances, "kept", "{")])
    for device in ("gone", "kept"):
        assert deployment.ask(utterance(device, at + 1, device=device))["context"]["status"] == "joined"
    deployment.read([topics.samples], lambda messages: len(messages) == 2)
    assert "anzibar" in stored(settings.redis_url, settings.namespace)[1]

    told = deployment.run("forget", "gone")
    assert "deleted 7 screens, prompts and turns" in told
    assert (
        f"until {time.strftime('%Y-%m-%d', time.gmtime(time.time() + 32 * 86400))}: {topics.samples}" in told
    )

    def is_cleared():
        lives, contents = stored(settings.redis_url, settings.namespace)
        return -1 not in lives and "gone" not in contents and "kept" in contents

    assert is_cleared()
    assert deployment.ask(utterance("after", at + 2, device="gone"))["context"]["status"] == "none"
    deployment.run("samples", "save", tmp_path / "saved")
    assert [s["device_id"] for s in json_lines((tmp_path / "saved/samples.jsonl").read_text())] == ["kept"]
    assert [letter["key"] for letter in json_lines(deployment.run("dead-letters", "list", "--json"))] == [
        "kept"
    ]

    worker.process.terminate()
    worker.process.wait()
    with Redis.from_url(settings.redis_url) as redis:
        redis.delete(*redis.keys(f"{settings.namespace}.*"))
    with closing(Consumer({**deployment.client, "group.id": settings.qualified("deixis")})) as group:
        group.commit(offsets=deployment.partitions(group, topics.inputs), asynchronous=False)
    replayer = deployment.start()
    eventually(lambda: metric(replayer, "deixis_utterances_total") == 2)
    eventually(lambda: metric(replayer, "deixis_dead_letters_total", cause="forgotten") == 3)
    assert is_cleared()
    assert "sent 1 again" in deployment.run("dead-letters", "resend", "--all")


@pytest.mark.parametrize("as_json", [False, True])
def test_an_unforeseen_error_is_logged_without_its_message(as_json, capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler()])
    monkeypatch.setattr(logging, "captureWarnings", lambda capture: None)
    log.configure(as_json)
    try:
        {}[SECRET[0]["name"]]
    except KeyError as error:
        logging.getLogger("faust.agents").exception("Crashed reason=%r", error)
    logged = capsys.readouterr().err
    assert "Zanzibar" not in logged
    assert "test_privacy.py" in (json.loads(logged)["traceback"] if as_json else logged)
    assert "KeyError" in logged
