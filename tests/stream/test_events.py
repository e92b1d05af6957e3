import functools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream.core import events
from stream.core.events import BadRecord
from tests.support.events import FILMS, T0, screen, utterance


def decoded(**fields):
    return events.decode_utterance(json.dumps(utterance("u", 0) | fields).encode(), 0, record_time=T0 + 99)


@pytest.mark.parametrize(
    ("timestamp", "expected"),
    [
        *((T0 + 5, T0 + 5), (T0 + 5.7, T0 + 5), (None, T0 + 99), (0, 0)),
        *(("2027-01-01T00:00:00.123Z", T0 + 123), ("2027-01-01T02:00:00.001999+02:00", T0 + 1)),
    ],
)
def test_timestamps(timestamp, expected):
    assert decoded(timestamp=timestamp).timestamp == expected


def nested(depth):
    return [nested(depth - 1)] if depth else "]"


def test_what_is_just_within_the_limits_is_read():
    assert decoded(text="🎬" * 2000, device_id="d" * 256).text == "🎬" * 2000
    assert decoded(unknown=nested(events.MAX_DEPTH - 1), text='\\"[{' * 100, confidence=None)
    assert events.decode_change("screens", json.dumps(screen("s", 0, FILMS * 250)).encode(), 0, 0)
    assert decoded(final=False) is None


@pytest.mark.parametrize(
    ("fields", "cause", "message"),
    [
        ({"text": "secret" * 334}, "invalid", r"<= 2000 - at `\$.text`"),
        ({"text": "\ud800 secret"}, "not_json", "surrogate"),
        ({"device_id": ""}, "invalid", "device_id"),
        ({"utterance_id": 7}, "invalid", "Expected `str`, got `int`"),
        ({"final": "secret"}, "invalid", "final"),
        ({"speech": {"secret": "secret"}}, "invalid", "speech"),
        ({"timestamp": "secret"}, "invalid", "RFC3339"),
        ({"timestamp": "2027-01-01T00:00:00"}, "invalid", "timezone"),
        ({"timestamp": True}, "invalid", "timestamp"),
        ({"timestamp": T0 / 1000}, "invalid", "is in seconds"),
        ({"timestamp": T0 * 1000}, "invalid", "finer unit"),
        ({"timestamp": -1}, "invalid", "before 1970"),
        ({"unknown": nested(events.MAX_DEPTH)}, "too_deep", "32"),
        ({"unknown": "x" * events.MAX_BYTES}, "too_large", "262144"),
    ],
)
def test_a_refusal_names_the_cause_and_never_the_value(fields, cause, message):
    with pytest.raises(BadRecord, match=message) as refusal:
        decoded(**fields)
    assert refusal.value.cause == cause
    assert "secret" not in str(refusal.value)


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["id", "type", "name", "text"]), inner),
    max_leaves=8,
)
fields = st.dictionaries(st.sampled_from(["timestamp", "text", "items", "device_id", "alternatives"]), values)


@given(st.binary() | fields.map(lambda some: json.dumps(utterance("u", 0) | screen("s", 0) | some).encode()))
def test_any_bytes_are_decoded_or_refused(value):
    unreadable = functools.partial(events.unreadable_change, b"d1")
    changes = (functools.partial(events.decode_change, feed) for feed in events.FEEDS)
    for decode in (events.decode_utterance, *changes, unreadable):
        try:
            event = decode(value, 0, T0)
        except BadRecord:
            assert decode is not unreadable
        else:
            assert event is None or 0 <= event.timestamp < 10**14


@pytest.mark.parametrize("record_time", [T0, T0 // 1000, T0 * 1000, T0 * 10**6, -1])
def test_a_records_time_in_another_unit_does_not_make_a_timed_utterance_look_old(record_time):
    assert events.decode_utterance(json.dumps(utterance("u", 0)).encode(), 0, record_time).record_time == T0
