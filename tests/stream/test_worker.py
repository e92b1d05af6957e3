"""One real worker process, seen from outside. Each test uses devices of its own."""

import asyncio
import json
import time
import urllib.error
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy
from msgspec.structs import replace

from stream.core.events import MAX_BYTES
from tests.models.test_bundle import FORMAT_3
from tests.support.deployment import Deployment, deixis, json_lines, metric, write_lines
from tests.support.dialogues import agreed_answers, dialogues
from tests.support.events import BOOKS, FILMS, T0, screen, utterance
from tests.support.servers import eventually

ROUTES = """
[movies]
intents = ["*<Movie>"]
[reading]
intents = ["*<Book>"]
slot_events = true
"""


@pytest.fixture(scope="module")
def running(kafka, redis_url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("worker")
    (folder / "routes.toml").write_text(ROUTES)
    with closing(Deployment(kafka, redis_url, folder)) as deployment:
        deployment.environment |= {
            "DEIXIS_ROUTES": str(folder / "routes.toml"),
            "BROKER_URL": "kafka://127.0.0.1:1",
        }
        deployment.create_topics()
        deployment.start("--loglevel", "debug")
        yield deployment


def test_play_the_second_one(running, starter):
    running.send([screen("s7", 0, FILMS), screen("s8", 900, BOOKS)])
    event = running.ask(utterance("u1", 500))
    assert min(event.pop("confidence"), *(slot.pop("confidence") for slot in event["slots"])) > 0.9
    assert event == {
        "utterance_id": "u1",
        "device_id": "d1",
        "timestamp": T0 + 500,
        "text": "play the second one",
        "intent": "PlayAction<Movie>",
        "slots": [
            {"label": "Ordinal.value", "value": "second", "start": 9, "end": 15},
            {"label": "Movie.reference", "value": "one", "start": 16, "end": 19},
        ],
        "referent": {"id": "m2", "position": 2, "type": "Onscreen_Movie", "name": "Interstellar"},
        "context": {"status": "joined", "screen_id": "s7"},
        "route": "movies",
        "model": starter.name,
    }


def test_a_route_can_ask_for_slot_events(running):
    running.send([screen("s", 0, BOOKS, "reader")])
    event = running.ask(utterance("slots", 1, "read the last one", "reader"))
    messages = running.read([running.topics.slots["reading"]], lambda messages: len(messages) >= 2)
    shared = {
        key: event[key] for key in ("utterance_id", "device_id", "timestamp", "intent", "route", "model")
    }
    assert [json.loads(m.value()) for m in messages] == [shared | slot for slot in event["slots"]]


@pytest.mark.parametrize("text", ["", "  ", "?! 🎬", "set an alarm for six"])
def test_no_words_or_no_route_goes_to_fallback(running, text):
    event = running.ask(utterance(f"fallback{text}", 0, text, "quiet"))
    assert (event["route"], event["text"]) == ("fallback", text)
    assert event["intent"] == ("CreateAction<Alarm>" if "alarm" in text else "OutOfScope")


def test_without_timestamps_the_records_own_are_used(running):
    before = time.time() * 1000
    running.send([{"device_id": "clockless", "screen_id": "now", "items": FILMS}])
    event = running.ask({"utterance_id": "clockless", "device_id": "clockless", "text": "play it"})
    assert event["context"]["screen_id"] == "now"
    assert before - 1 <= event["timestamp"] <= time.time() * 1000


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_every_codec_is_read(running, codec):
    utterances = [utterance(f"{codec}{n}", 1, device=codec) for n in range(50)]
    for events in ([screen(codec, 0, FILMS * 20, codec)], utterances):
        running.send(events, **{"compression.type": codec})
    assert set(running.contexts(utterances).values()) == {("joined", codec)}


def test_bad_records_go_whole_to_dead_letters_and_their_neighbours_are_answered(running):
    topics, worker = running.topics, running.workers[0]
    bad = [
        (topics.utterances, b"hush\xff{", "not_json"),
        (topics.utterances, None, "not_json"),
        (topics.utterances, json.dumps(utterance("bad", 0, text=["hush"])).encode(), "invalid"),
        (topics.utterances, json.dumps(utterance("bad", 0, text="hush " * 401)).encode(), "invalid"),
        (topics.utterances, b"[" * 100_000, "too_deep"),
        (topics.utterances, b" " * (3 * MAX_BYTES), "too_large"),
        (topics.screens, b'{"device_id": "elsewhere", "hush": 1}', "invalid"),
    ]
    neighbours = [utterance(f"neighbour{n}", n, device="mixed") for n in range(len(bad))]
    records = [(topics.utterances, "mixed", json.dumps(utterance("partial", 0, device="mixed", final=False)))]
    for (topic, value, _), neighbour in zip(bad, neighbours, strict=True):
        records += [(topic, "mixed", value), (topics.utterances, "mixed", json.dumps(neighbour))]
    running.send_raw(records)

    assert all(len(events) == 1 for events in running.answers(neighbours).values())
    letters = {m.value(): m for m in running.dead_letters(len(bad))}
    assert len(letters) == len(bad)
    for topic, value, cause in bad:
        headers = {name.removeprefix("__connect.errors."): v.decode() for name, v in letters[value].headers()}
        assert (letters[value].key(), headers["topic"], headers["exception.class.name"]) == (
            b"mixed",
            topic,
            cause,
        )
        assert headers["offset"].isdigit()
        assert "hush" not in str(headers)
    eventually(lambda: metric(worker, "deixis_dead_letters_total") == len(bad))
    assert metric(worker, "deixis_dead_letters_total", topic=topics.utterances, cause="invalid") == 2
    assert not any(b"partial" in m.value() for m in running.read(topics.intents.values(), bool))


def test_it_answers_as_predict_and_replay_do(running, generated, tmp_path):
    screens, utterances, examples = [], [], []
    for n, example in enumerate(generated[:400]):
        items = [{"id": item.id, "type": item.type, "name": item.name} for item in example.screen]
        screens.append(screen(f"s{n}", 10 * n, items, f"alike{n % 7}"))
        utterances.append(utterance(f"alike{n}", 10 * n + 5, example.text, f"alike{n % 7}"))
        examples.append({"text": example.text, "screen": items})
    running.send(screens, partitioner="consistent_random")
    running.send(utterances)
    answers = running.answers(utterances)
    events = [answers[u["utterance_id"]][0] for u in utterances]

    files = [
        write_lines(tmp_path / f"{n}.jsonl", lines) for n, lines in enumerate((examples, utterances, screens))
    ]
    predicted = json_lines(deixis("predict", files[0], **running.environment).stdout)
    assert [{key: event[key] for key in predicted[0]} for event in events] == predicted
    replayed = deixis("replay", "--utterances", files[1], "--screens", files[2], **running.environment)
    assert json_lines(replayed.stdout) == events


def test_aborted_records_are_ignored_and_markers_leave_no_lag(running, real_kafka):
    topics, producer = running.topics, running.producer(**{"transactional.id": running.settings.namespace})
    producer.init_transactions(30)
    for name, end in (("committed", producer.commit_transaction), ("aborted", producer.abort_transaction)):
        producer.begin_transaction()
        producer.produce(topics.screens, json.dumps(screen(name, 0, device="txn")), "txn")
        producer.produce(topics.utterances, json.dumps(utterance(name, 1, device="txn")), "txn")
        producer.flush(10)
        end(10)
    assert running.ask(utterance("after", 2, device="txn"))["context"]["screen_id"] == "committed"
    assert not any(b"aborted" in m.value() for m in running.read(topics.intents.values(), bool))
    eventually(lambda: metric(running.workers[0], "deixis_lag_records") == 0)


def test_a_screen_behind_an_open_transaction_is_waited_for(running, real_kafka):
    running.send([screen("old", 0, device="behind")])
    producer = running.producer(**{"transactional.id": f"{running.settings.namespace}-open"})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(running.topics.screens, json.dumps(screen("theirs", 0, device="another")), "behind")
    producer.flush(10)
    asked = utterance("behind", 11, device="behind")
    running.send([screen("new", 10, device="behind")])
    running.send([asked])
    time.sleep(0.5)  # Long enough for a worker that does not wait to answer.
    producer.commit_transaction(10)
    assert running.contexts([asked]) == {"behind": ("joined", "new")}


def test_a_header_name_that_is_not_utf8_stops_nothing(running):
    class Latin1(str):
        def encode(self, encoding):
            return str(self).encode("latin-1")

    utterances = [utterance(f"header{n}", 0, device="header") for n in range(3)]

    async def send():
        async with AIOKafkaProducer(bootstrap_servers=running.kafka.address) as producer:
            batch = producer.create_batch()
            batch._builder = _DefaultRecordBatchBuilderPy(2, 0, 0, -1, -1, 0, 1 << 20)  # Takes such a name.
            for event, name in zip(utterances, ["a", Latin1("café"), "c"], strict=True):
                batch.append(
                    timestamp=None, key=b"header", value=json.dumps(event).encode(), headers=[(name, b"")]
                )
            await (await producer.send_batch(batch, running.topics.utterances, partition=0))

    asyncio.run(send())
    assert len(running.answers(utterances, seconds=15)) == 3


def test_metrics_count_answers_and_neither_they_nor_the_log_hold_text(running):
    worker = running.workers[0]
    series = {"route": "movies", "context_status": "joined"}
    before = metric(worker, "deixis_utterances_total", **series)
    running.send([screen("s", 0, [{"id": "m", "type": "Onscreen_Movie", "name": "Zanzibar"}], "private")])
    running.ask(utterance("private", 1, "play the movie zanzibar", "private"))
    eventually(lambda: metric(worker, "deixis_utterances_total", **series) == before + 1)
    answered = metric(worker, "deixis_utterances_total")
    assert (
        metric(worker, "deixis_latency_seconds_count") == metric(worker, "deixis_batch_size_sum") == answered
    )
    assert metric(worker, "deixis_model_info", device="cpu") == metric(worker, "deixis_redis_up") == 1
    page = worker.get("/metrics")
    assert all(line.startswith(("deixis_", "#")) for line in page.splitlines())
    assert "zanzibar" not in (page + worker.log.read_text()).lower()


def test_it_serves_only_its_own_pages_and_leaves_no_files(running):
    worker = running.workers[0]
    assert (worker.get("/healthz"), worker.get("/readyz")) == ("ok\n", "ready\n")
    for path in ("/router/", "/table/", "/graph/"):
        with pytest.raises(urllib.error.HTTPError, match="404"):
            worker.get(path)
    assert {path.name for path in running.folder.iterdir()} == {"routes.toml", worker.log.name}
    if (maps := Path(f"/proc/{worker.process.pid}/maps")).exists():
        assert "/torch/" not in maps.read_text()


def test_interleaved_dialogues_get_the_answers_of_predict_and_replay_through_a_crash(deployment, real_kafka):
    examples = dialogues(150, seed=5, with_screens=True)
    deployment.environment["DEIXIS_MODEL"] = str(FORMAT_3)
    lines = msgspec.json.decode(msgspec.json.encode([replace(e, earlier=None) for e in examples]))
    answers = agreed_answers(deployment, lines, devices=40)
    assert [answer["intent"] for answer in answers] == [example.intent for example in examples]
    assert ["prompt_timestamp" in answer["context"] for answer in answers] == [
        bool(e.prompt) for e in examples
    ]
    assert metric(deployment.workers[1], "deixis_dialogue_context_total", kind="turns") > 0
    assert metric(deployment.workers[1], "deixis_dialogue_context_total", kind="degraded") == 0
