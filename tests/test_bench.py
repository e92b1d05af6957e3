"""`deixis bench`. Nothing here depends on how fast anything is."""

import json
import os
import subprocess

import psutil
import pytest
from msgspec.structs import replace
from redis import Redis

from stream.bench import checking, report, traffic
from stream.bench.checking import Faults
from stream.bench.runs import Backlog
from stream.core.join import Context
from stream.process import free_port
from stream.settings import Settings
from tests.support.deployment import COMMAND, deixis, write_lines
from tests.support.events import FILMS, T0
from tests.support.servers import eventually


def test_the_check_finds_each_kind_of_fault(starter, generated):
    trace = traffic.Tracer(generated, traffic.Shape(devices=5)).trace("t", 101, T0, 10)
    answers = list(checking.replayed(trace, starter, Settings()))
    expected = checking.gists(answers)
    assert (len(answers), checking.check(trace, answers, expected)) == (101, Faults())
    _, wrong, missed, unsure, other = answers[-5:]
    answers[-5:] = [
        wrong,
        replace(wrong, context=Context("joined", "another")),
        replace(missed, context=Context("none", None)),
        replace(unsure, context=Context("degraded", None)),
        replace(other, intent="another"),
    ]
    assert checking.check(trace, answers, expected) == Faults(1, 2, 1, 1)


def test_the_traffic_has_the_shape_that_was_asked_for(generated):
    shape = traffic.Shape(devices=7, items=50, words=80, prompts=True)
    trace = traffic.Tracer(generated, shape).trace("t", 200, T0, 1000)
    said, shown = ([json.loads(e.value) for e in trace.of(kind)] for kind in ("utterances", "screens"))
    assert (len(said), len(shown), len(trace.of("prompts"))) == (200, 100, 200)
    assert {len(event["text"].split()) for event in said} == {80}
    assert {len(event["items"]) for event in shown} == {50}
    assert len({event.device for event in trace.events}) == 7


def test_a_deployment_is_sized_with_room_to_catch_up_and_a_fault_fails_the_run():
    backlog = Backlog(10_000, 12_000, Faults(), redis_microseconds=5)
    found = report.Report(
        "m", "cpu", traffic.Shape(), {}, backlog, backlog, None, report.sized(10**6, backlog)
    )
    assert "need 143 workers" in report.as_text(found)
    assert "among 8 deployments" in report.as_text(found)
    assert found.is_right()
    assert not replace(found, backlog=replace(backlog, faults=Faults(wrong_screen=1))).is_right()


def test_with_no_broker_it_times_the_model_on_the_users_examples(tmp_path):
    examples = write_lines(tmp_path / "own.jsonl", [{"text": "play the second one", "screen": FILMS}])
    result = deixis(
        "bench",
        "--examples",
        examples,
        "--utterances",
        100,
        "--devices",
        2,
        DEIXIS_BROKER="",
        DEIXIS_SCREEN_MAX_AGE_S="1",
    )
    assert result.returncode == 0, result.stderr
    assert "all right" in result.stdout
    assert "16 at a time" in result.stdout
    assert "256 at a time" not in result.stdout
    assert "set DEIXIS_BROKER" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--items", 500, "--utterances", 10**6], "60,000 utterances"), (["--examples", "-"], "no examples")],
)
def test_what_it_cannot_run_is_refused(arguments, message):
    result = deixis("bench", *arguments, stdin="")
    assert result.returncode == 1
    assert message in result.stderr


def test_it_times_a_worker_and_leaves_the_servers_as_they_were(real_kafka, own_redis):
    servers = {"DEIXIS_BROKER": f"kafka://{real_kafka.address}", "DEIXIS_REDIS_URL": own_redis.url}
    (redis := Redis.from_url(own_redis.url)).set("screens.v1:real", 1)
    options = "--utterances", 1000, "--devices", 100, "--rate", 100, "--seconds", 1, "--prompts", "--json"
    result = deixis("bench", *options, **servers)
    assert result.returncode == 0, result.stdout + result.stderr
    found = json.loads(result.stdout)
    assert not any([*found["backlog"]["faults"].values(), *found["live"]["faults"].values()])
    assert 0 < found["live"]["p50_ms"] <= found["live"]["p99_ms"]
    assert found["sizing"]["workers"] >= 1
    assert redis.keys() == [b"screens.v1:real"]
    eventually(lambda: not [name for name in real_kafka.admin.list_topics().topics if "bench" in name])


def test_it_stores_nothing_in_a_redis_that_has_no_room(own_redis):
    Redis.from_url(own_redis.url).config_set("maxmemory", "4mb")
    servers = {"DEIXIS_BROKER": f"kafka://127.0.0.1:{free_port()}", "DEIXIS_REDIS_URL": own_redis.url}
    result = deixis("bench", "--utterances", 1000, **servers)
    assert result.returncode == 1
    assert "to spare" in result.stderr


def test_when_it_is_stopped_it_clears_up(real_kafka, own_redis):
    servers = {"DEIXIS_BROKER": f"kafka://{real_kafka.address}", "DEIXIS_REDIS_URL": own_redis.url}
    redis, command = (
        Redis.from_url(own_redis.url),
        [*COMMAND, "bench", "--utterances", "100", "--seconds", "60"],
    )
    with subprocess.Popen([*command, "--rate", "10"], env=os.environ | servers) as bench:
        eventually(lambda: redis.keys("*screens.v1:*"), 60)
        (worker,) = psutil.Process(bench.pid).children()
        bench.terminate()
    assert (bench.returncode, worker.is_running(), redis.keys()) == (1, False, [])
    eventually(lambda: not [name for name in real_kafka.admin.list_topics().topics if "bench" in name])
