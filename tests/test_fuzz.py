"""Every parser that is ours, on damaged copies of good input. It reads it, or refuses it by name."""

import json
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from models.errors import UserError
from models.readers import read_examples
from stream.core import events
from stream.core.history import FOREVER
from stream.core.routing import parse_routes
from stream.kafka.dead_letters import DeadLetter, Received
from stream.kafka.records import Record
from stream.redis import board
from stream.settings import Settings
from tests.models.test_dialogue_readers import SGD, SIM
from tests.models.test_readers import BIO, CSV, JSONL, RASA_JSON, RASA_YAML
from tests.support.events import T0, prompt, screen, utterance

SPLINTERS = [
    *(
        text.encode()
        for text in "\" ' \\ { } [ ] ( ) : , ; - * & # | = null true -1 1e999 0.5 é 🎬 B- I-".split()
    ),
    *(
        b"\n",
        b"\r",
        b"\t",
        b" ",
        b"\x00",
        b"\xff",
        b"\\ud800",
        b"\xef\xbb\xbf",
        b"9" * 25,
        b"[]",
        b"{}",
        b'""',
    ),
]


@st.composite
def damaged(draw, good):
    """With a few stretches cut out, repeated or replaced."""
    data = good.encode()
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        end = min(len(data), start + draw(st.sampled_from([0, 0, 1, 1, 2, 5, 12, 40])))
        data = data[:start] + draw(st.sampled_from([b"", data[start:end] * 2, *SPLINTERS])) + data[end:]
    return data


EVENTS = [
    utterance("u", 0, alternatives=[{"text": "a", "confidence": 0.1}], speech={"anger": 0.1}, confidence=0.9),
    utterance("u", 0) | {"timestamp": "2027-01-01T00:00:00.5+01:00"},
    screen("s", 0),
    prompt(0, acts=[{"type": "request", "slot": "time"}]),
]


@settings(max_examples=1500)
@given(st.sampled_from(EVENTS).flatmap(lambda event: damaged(json.dumps(event))))
def test_events(value):
    for feed in events.FEEDS:
        with suppress(events.BadRecord):
            assert 0 <= events.decode_change(feed, value, 0, T0).timestamp < 10**14
    with suppress(events.BadRecord):
        said = events.decode_utterance(value, 0, T0)
        assert said is None or said.text == json.loads(value.decode(errors="replace"))["text"]
    assert 0 <= events.unreadable_change(b"d1", value, 0, T0).timestamp < 10**14


@given(st.integers(0, 2 * events.MAX_DEPTH), st.text('[]{}"\\é', max_size=80))
def test_nesting_is_counted_outside_strings_alone(depth, text):
    nested = text
    for level in range(depth):
        nested = [text, nested] if level % 2 else {text: nested}
    value = json.dumps(utterance("u", 0, text, unknown=nested)).encode()
    if depth < events.MAX_DEPTH:
        assert events.decode_utterance(value, 0, T0).text == text
    else:
        with pytest.raises(events.BadRecord, match="nested"):
            events.decode_utterance(value, 0, T0)


FILES = {
    "a.jsonl": JSONL,
    "a.csv": CSV + '"play [Dune](title), now",play\n',
    "a.yml": RASA_YAML,
    "rasa.json": RASA_JSON,
    "sim.json": json.dumps([SIM]),
    "sgd.json": json.dumps([SGD]),
    **{f"bio/{name}": text for name, text in BIO.items()},
}


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=150)
@given(data=st.data())
def test_files_of_examples(tmp_path_factory, name, data):
    folder = tmp_path_factory.getbasetemp() / "fuzz"
    (folder / "bio").mkdir(parents=True, exist_ok=True)
    for each, text in FILES.items():
        (folder / each).write_bytes(data.draw(damaged(text)) if each == name else text.encode())
    with suppress(UserError):
        for example in read_examples(str(folder / name.split("/")[0]), to_learn=True):
            assert all(0 <= slot.start < slot.end <= len(example.text) for slot in example.slots or ())


@given(damaged('[movies]\nintents = ["*<Movie>", "Play*"]\nslot_events = true\n'))
def test_routing_tables(table):
    with suppress(ValueError, msgspec.DecodeError):
        routes = parse_routes(table.decode())
        assert "fallback" in routes
        assert all(route.takes("PlayAction<Movie>") in (True, False) for route in routes.values())


@given(damaged("kafka://hunter2:9092;[::1]:9093"), damaged("redis://me:hunter2@cache:6379/0"))
def test_addresses(broker, redis_url):
    for name, value in (("DEIXIS_BROKER", broker), ("DEIXIS_REDIS_URL", redis_url)):
        try:
            assert Settings.from_environment({name: value.decode(errors="replace")}).brokers()
        except UserError as error:
            assert "hunter2" not in str(error)


def record(headers, value=b"v", offset=7):
    return Record("topic", 3, offset, T0, b"k", value, headers)


@given(st.data(), st.binary(), st.lists(st.tuples(st.text("abc."), st.none() | st.binary()), max_size=3))
def test_dead_letters(data, value, own):
    _, _, headers, _ = DeadLetter(record(own, value), "invalid", "why").packed(T0 + 1)
    assert Received.of(record(headers, value, offset=99))[:3] == (record(own, value), "invalid", "why")
    others = [(name, data.draw(st.none() | damaged(text.decode()))) for name, text in headers[len(own) :]]
    original = Received.of(record(others)).original
    assert all(0 <= number < 2**63 for number in (original.partition, original.offset, original.timestamp))


@given(
    st.lists(
        st.tuples(
            st.sampled_from(list(board.PREFIXES)),
            st.sampled_from(["d1", "7", "turns.v1:d1", "screens.v1:", '"']),
            st.sampled_from([0, T0, FOREVER]),
        )
    )
)
def test_news_between_workers_names_every_history_that_changed(news):
    heard = {(kind, device) for kind, device, _ in board._unpack(board._pack(news))}
    assert heard >= {(kind, device) for kind, device, _ in news}
