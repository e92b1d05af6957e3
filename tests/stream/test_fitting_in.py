"""What other programs rely on: schemas, trace headers, inline screens, JSON logs and topic names."""

import json
from contextlib import closing
from pathlib import Path

import jsonschema
import pytest

from stream.core.tracing import trace_headers
from tests.support.deployment import Deployment, json_lines, metric
from tests.support.events import BOOKS, FILMS, prompt, screen, utterance
from tests.support.servers import eventually
from tests.support.simulation import World

SCHEMAS = Path(__file__).parents[2] / "docs" / "schemas"
PARENT = b"00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"


def is_valid(name, event):
    schema = json.loads((SCHEMAS / f"{name}.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema).is_valid(event)


@pytest.fixture(scope="module")
def running(kafka, redis_url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitting")
    (folder / "routes.toml").write_text('[all]\nintents = ["*"]\nslot_events = true')
    with closing(Deployment(kafka, redis_url, folder)) as deployment:
        deployment.environment |= {
            "DEIXIS_ROUTES": str(folder / "routes.toml"),
            "DEIXIS_UTTERANCES_TOPIC": "speech",
            "DEIXIS_INTENTS_TOPIC": "meanings",
            "DEIXIS_LOG_FORMAT": "json",
            "DEIXIS_SAMPLE_RATE": "1",
            "DEIXIS_TALLY_EVERY_S": "1",
        }
        deployment.create_topics()
        deployment.start("--loglevel", "debug")
        yield deployment


def test_a_trace_goes_through_and_every_event_fits_its_schema(running):
    topics, said = running.topics, utterance("traced", 5, "play zanzibar", screen=FILMS)
    assert topics.intents["all"].endswith(".meanings.all")
    running.send([prompt(0)])
    trace, producer = [("traceparent", PARENT), ("tracestate", b"a=1")], running.producer()
    producer.produce(topics.utterances, json.dumps(said), "d1", headers=[*trace, ("baggage", b"zanzibar")])
    producer.flush()
    out = {
        "intent": topics.intents["all"],
        "slot": topics.slots["all"],
        "sample": topics.samples,
        "tally": topics.tallies,
    }
    for name, topic in out.items():
        message, *_ = running.read([topic], bool)
        assert is_valid(name, event := json.loads(message.value()))
        assert not is_valid(name, event | {"model": 1})
        assert message.headers() == (trace if name in ("intent", "slot") else None)
    assert all(
        [is_valid("utterance", said), is_valid("screen", screen("s", 0)), is_valid("prompt", prompt(0))]
    )
    assert not is_valid("utterance", said | {"text": "x" * 2001})
    eventually(
        lambda: (
            metric(running.workers[0], "deixis_lag_records", input="utterances", topic=topics.utterances) == 0
        )
    )


def test_every_line_of_the_log_is_json_from_a_bad_start_to_a_stop(running):
    (worker,) = running.workers
    worker.process.terminate()
    worker.process.wait()
    lines = json_lines(worker.log.read_text())
    assert all(line.keys() >= {"time", "level", "logger", "message"} for line in lines)
    assert any(line["message"].startswith("serving starter-") for line in lines)
    assert "zanzibar" not in worker.log.read_text()
    running.environment["DEIXIS_DEVICE"] = "abacus"
    assert (refused := running.launch()).process.wait(60) == 1
    assert "DEIXIS_DEVICE" in json.loads(refused.log.read_text())["message"]


def test_the_asyncapi_document_has_this_deployments_topics(running, tmp_path):
    running.environment.pop("DEIXIS_DEVICE")
    running.run("schemas", tmp_path)
    channels = json.loads((tmp_path / "asyncapi.json").read_text())["channels"].values()
    assert set(running.topics.every) == {
        channel["address"].format(route=route)
        for channel in channels
        for route in channel.get("parameters", {}).get("route", {}).get("enum", [""])
    }


@pytest.mark.parametrize(
    "parent",
    [b"", PARENT.upper(), PARENT + b"-00", b"ff" + PARENT[2:], PARENT[:3] + b"0" * 32 + PARENT[35:], None],
)
def test_a_malformed_trace_is_dropped(parent):
    assert trace_headers([("traceparent", parent), ("tracestate", b"a=1")]) == []


def test_a_later_version_of_a_trace_is_passed_on():
    assert trace_headers(later := [("traceparent", b"01" + PARENT[2:] + b"-abc")]) == later


def test_an_inline_screen_wins_serves_one_utterance_and_needs_no_redis(redis_url):
    with closing(World(redis_url)) as world:
        world.send(screen("stored", 0, FILMS), utterance("inline", 1, screen=BOOKS, screen_id="own"))
        world.send(utterance("blank", 2, screen=[]), utterance("next", 3), utterance("null", 4, screen=None))
        assert world.settle() == {
            "inline": ("joined", "own"),
            "blank": ("blank", None),
            "next": ("joined", "stored"),
            "null": ("joined", "stored"),
        }
        assert world.answers[0][0].screen[0].name == "Jane Eyre"
        (worker,), slices = world.workers, [(s, None) for batch in world.batches for s in batch.slices]
        without_redis = worker.joiner.finder.in_doubt(slices, has_prompts=False)
    assert [request.context.status for request in without_redis] == [
        "joined",
        "blank",
        "degraded",
        "degraded",
    ]
