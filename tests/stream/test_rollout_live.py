"""Changing the model of running workers."""

import asyncio
import itertools
import json
import os
import shutil
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import closing, suppress

import msgspec
import pytest
from redis import Redis

from models.errors import UserError
from stream.core.rollout import Plan, Release, Trial
from stream.kafka.orders import read_orders
from stream.operations import rollout
from stream.settings import Settings
from tests.models.test_bundle import FORMAT_3
from tests.support import bundles
from tests.support.deployment import COMMAND, Deployment, metric
from tests.support.events import screen, utterance
from tests.support.servers import eventually

DEVICES = [f"d{number}" for number in range(60)]
_rounds = itertools.count()


def ask_all(deployment):
    """Each device's answer."""
    said = [utterance(f"{device}-{turn}", 1, device=device) for turn in [next(_rounds)] for device in DEVICES]
    deployment.send(said)
    return {event["device_id"]: event for (event,) in deployment.answers(said).values()}


def models(deployment):
    return Counter(event["model"] for event in ask_all(deployment).values())


def test_shadow_canary_promotion_and_rollback(real_kafka, deployment, starter, tmp_path):
    new = bundles.muddled(folder := tmp_path / "new")
    deployment.environment |= {"DEIXIS_SAMPLE_RATE": "1", "DEIXIS_TALLY_EVERY_S": "1"}
    deployment.create_topics()
    deployment.send([screen("s", 0, device=device) for device in DEVICES])
    worker = deployment.start()

    assert f"serves {starter.name}; shadow {new}" in deployment.run("rollout", "shadow", folder)
    assert models(deployment) == {starter.name: 60}
    eventually(lambda: metric(worker, "deixis_shadow_answers_total", model=new, difference="intent") == 60)

    deployment.run("rollout", "canary", folder, "--percent", 30)
    takes = dict(zip(DEVICES, Trial(Release(new, ""), "canary", 30).takes(DEVICES), strict=True))
    assert {device: (e["model"], e["route"]) for device, e in ask_all(deployment).items()} == {
        device: (new, "books") if is_taken else (starter.name, "movies") for device, is_taken in takes.items()
    }
    assert metric(worker, "deixis_model_info", model=new, role="canary") == 1
    for name in ("utterances", "samples", "intents"):
        eventually(lambda name=name: metric(worker, f"deixis_{name}_total", model=new) == sum(takes.values()))

    deployment.run("rollout", "promote")
    second = deployment.start()
    assert metric(second, "deixis_model_info", model=new, role="serving") == 1
    assert models(deployment) == {new: 60}

    assert deployment.run("rollout", "rollback").count(f"serves {starter.name}\n") == 2
    assert models(deployment) == {starter.name: 60}
    assert "no earlier model" in deployment.run("rollout", "rollback", status=1)


def test_commands_that_use_kafka_take_the_model_that_was_rolled_out(real_kafka, deployment, tmp_path):
    new = bundles.variation(folder := tmp_path / "new")
    deployment.create_topics()
    deployment.run("rollout", "deploy", folder)
    assert f"0 answers of {new}" in deployment.run("reference", "--out", tmp_path / "week", status=1)
    copy = folder.rename(tmp_path / "copy")
    assert f"the workers serve {new}, which is not in {folder}" in deployment.run("report", status=1)
    deployment.environment["DEIXIS_MODEL"] = str(copy)
    assert f"0 answers of {new}" in deployment.run("reference", status=1)


def test_a_bad_bundle_leaves_the_old_one_serving(real_kafka, deployment, starter, tmp_path):
    good, bad = bundles.variation(tmp_path / "good"), bundles.broken(tmp_path / "bad", "not a number")
    deployment.create_topics()
    assert "no worker is running" in deployment.run("rollout", "deploy", tmp_path / "good")
    worker = deployment.start()
    assert "not numbers" in deployment.run("rollout", "deploy", bad, status=1)

    bundles.variation(tmp_path / "unfit")
    (tmp_path / "unfit" / "reference.json").write_text("{")  # Only a worker reads this.
    assert "The rollout is undone" in deployment.run("rollout", "deploy", tmp_path / "unfit", status=1)
    assert json.loads(deployment.run("rollout", "status", "--json"))["plan"]["serving"]["name"] == good

    # As when a bundle is lost after its rollout. A new worker falls back on the one before.
    lost = Plan().deployed(Release(good, str(tmp_path / "good"))).deployed(Release("lost", str(bad)))
    producer = deployment.producer()
    for value in (b"not a plan", msgspec.json.encode(lost)):
        producer.produce(deployment.topics.rollouts, value, b"plan", partition=0)
    producer.flush()
    for each in (worker, deployment.start()):
        eventually(lambda each=each: metric(each, "deixis_rollout_failing") == 1)
    assert models(deployment) == {good: 60}
    shutil.rmtree(tmp_path / "good")
    assert deployment.run("rollout", "rollback").count(f"serves {good}\n") == 2
    assert metric(worker, "deixis_rollout_failing") == 0


def test_a_bundle_that_kills_workers_is_undone_even_when_redis_is_full(kafka, own_redis, tmp_path):
    with closing(Deployment(kafka, own_redis.url, tmp_path)) as deployment:
        deployment.environment["SABOTAGE"] = "killed by a rollout"
        deployment.create_topics()
        deployment.start(app="tests.faults.sabotaged")
        with Redis.from_url(own_redis.url) as redis:
            redis.config_set("maxmemory", 1)
        assert "stopped while loading" in deployment.run("rollout", "deploy", FORMAT_3, status=1)
        assert json.loads(deployment.run("rollout", "status", "--json"))["plan"]["serving"] is None


def test_the_wrong_redis_or_none_or_an_interruption_changes_no_model(real_kafka, deployment, starter):
    deployment.create_topics()
    worker, own = deployment.start(), deployment.environment["DEIXIS_REDIS_URL"]
    deployment.environment["DEIXIS_REDIS_URL"] = own.replace("/0", "/1")
    assert "Kafka has 1 workers, but 0 report" in deployment.run("forget", "d1", status=1)
    deployment.environment["DEIXIS_REDIS_URL"] = "redis://127.0.0.1:1"
    assert "cannot use Redis" in deployment.run("rollout", "deploy", FORMAT_3, status=1)
    assert "serving  the workers' DEIXIS_MODEL" in deployment.run("rollout", "status", status=1)

    deployment.environment["DEIXIS_REDIS_URL"] = own
    worker.process.send_signal(signal.SIGSTOP)
    options = {"env": os.environ | deployment.environment, "stderr": subprocess.PIPE, "text": True}
    deploying = subprocess.Popen([*COMMAND, "rollout", "deploy", FORMAT_3], **options)
    deployment.read([deployment.topics.rollouts], bool)
    deploying.send_signal(signal.SIGINT)
    worker.process.send_signal(signal.SIGCONT)
    assert "interrupted. The rollout is undone" in deploying.communicate()[1]
    eventually(lambda: models(deployment) == {starter.name: 60})


@pytest.mark.parametrize(("step", "plans_written"), [("require_every_report", 0), ("give", 2)])
def test_an_interruption_that_a_client_swallows_still_changes_no_model(
    real_kafka, deployment, monkeypatch, step, plans_written
):
    """aiokafka swallows one that comes while it closes."""
    deployment.create_topics()
    settings, real = Settings.from_environment(deployment.environment), getattr(rollout, step)

    async def swallowing(*arguments):
        monkeypatch.setattr(rollout, step, real)
        result = await real(*arguments)
        asyncio.current_task().cancel()
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(0)
        return result

    monkeypatch.setattr(rollout, step, swallowing)
    with pytest.raises(UserError if plans_written else asyncio.CancelledError):
        asyncio.run(rollout.advance(settings, lambda plan: plan.deployed(Release("new", "folder")), 2))
    orders = asyncio.run(read_orders(settings, deployment.topics.rollouts))
    assert (orders.plan, orders.plan_offset + 1) == (Plan(), plans_written)


def test_swaps_under_load_lose_repeat_and_degrade_nothing(deployment):
    """One of the models reads turns and the other does not. `make bench-swap` times the pause."""
    deployment.create_topics()
    deployment.send([screen("s", 0, device=device) for device in DEVICES])
    deployment.start()
    said, has_ended = [], threading.Event()

    def talk():
        producer, topic = deployment.producer(), deployment.topics.utterances
        while not has_ended.wait(0.002):
            said.append(utterance(f"u{len(said)}", len(said) + 1, device=DEVICES[len(said) % 60]))
            producer.produce(topic, json.dumps(said[-1]), said[-1]["device_id"])
        producer.flush()

    (talker := threading.Thread(target=talk)).start()
    try:
        deployment.run("rollout", "deploy", FORMAT_3)
        deployment.run("rollout", "rollback")
        time.sleep(0.2)
    finally:
        has_ended.set()
        talker.join()
    answers = deployment.answers(said)
    in_order = [event for each in said[::60] for (event,) in [answers[each["utterance_id"]]]]
    assert len(list(itertools.groupby(event["model"] for event in in_order))) == 3
    assert {(len(events), events[0]["context"]["status"]) for events in answers.values()} == {(1, "joined")}
