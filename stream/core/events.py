"""Input events, decoded and checked. An error names the field and what was expected, never the value."""

import itertools
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from models.schema import Acts, Alternative, Id, Items, Speech, Text
from stream.core.durations import END_OF_TIME

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
LONGEST_SPEECH_MS = 10_000  # As a rule. It hides a clock that is ahead by less.

Feed = Literal["screens", "prompts"]  # The inputs that utterances are joined with.
FEEDS: tuple[Feed, ...] = get_args(Feed)

Cause = Literal[
    "not_json", "invalid", "too_large", "too_deep", "inference_failed", "answer_too_large", "forgotten"
]
CAUSES: tuple[Cause, ...] = get_args(Cause)
MENDABLE = tuple(cause for cause in CAUSES if cause != "forgotten")

UNREADABLE = msgspec.DecodeError, UnicodeDecodeError, RecursionError  # What decoding JSON can raise.

_Timestamp = int | float | Annotated[datetime, Meta(tz=True)] | None
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


class BadRecord(Exception):
    """A record that can never be processed: set it aside and carry on."""

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class UtteranceEvent(Struct, gc=False):
    """What a user said. Its timestamp is when speech began, in epoch milliseconds or RFC 3339."""

    utterance_id: Id
    device_id: Id
    text: Text
    timestamp: _Timestamp = None
    final: bool | None = None
    screen_id: Id | None = None
    session_id: Id | None = None
    confidence: float | None = None
    alternatives: tuple[Alternative, ...] | None = None
    speech: Speech | None = None
    screen: Items | None = None
    sample: bool | None = None


class _Heading(Struct, gc=False):
    device_id: Id
    timestamp: _Timestamp = None


class ScreenEvent(_Heading, gc=False, kw_only=True):
    """The whole screen, in display order. With no items it is blank or off."""

    items: Items
    screen_id: Id | None = None


class PromptEvent(_Heading, gc=False, kw_only=True):
    """What the assistant said. It serves the next utterance only."""

    text: Text
    acts: Acts | None = None
    session_id: Id | None = None


class Utterance(Struct, frozen=True, gc=False):
    utterance_id: str
    device_id: str
    timestamp: int  # When speech began, in epoch milliseconds by the device's clock.
    text: str
    screen_id: str | None
    offset: int
    record_time: int  # Kafka's timestamp for the record.
    is_timed: bool = True  # False where `timestamp` is only the record's.
    session_id: str | None = None
    confidence: float | None = None
    alternatives: tuple[Alternative, ...] | None = None
    speech: Speech | None = None
    screen: Items | None = None  # Sent with it, in place of any that is stored.
    is_private: bool = False  # It is neither sampled nor tallied.
    size: int = 0  # Of its record, in bytes.
    record: Any = None  # What it was read from, in case it becomes a dead letter after all.
    is_forgotten: bool = False  # Nothing of it may be stored.

    def clock_lead(self, now: int) -> int:
        """How far ahead the device's clock may be, if it is seen to be. Speech began before it was sent."""
        lead = self.timestamp - min(self.record_time, now)
        return lead + LONGEST_SPEECH_MS if lead > 0 else 0


class Change(Struct, frozen=True, gc=False):
    """A device began to show something, or said something."""

    device_id: str
    timestamp: int
    offset: int
    event: bytes  # A valid ScreenEvent or PromptEvent, as sent; empty if it could not be read.


class Forget(Struct, frozen=True, gc=False):
    """A tombstone."""

    device_id: str
    timestamp: int  # The record's.


_utterances = msgspec.json.Decoder(UtteranceEvent)
_headings = msgspec.json.Decoder(_Heading)
screen_events = msgspec.json.Decoder(ScreenEvent)
prompt_events = msgspec.json.Decoder(PromptEvent)


def decode_utterance(
    value: bytes | None, offset: int, record_time: int, size: int = 0, record: object = None
) -> Utterance | None:
    """None for a partial result, which is skipped."""
    event = decode_event(_utterances, value)
    if event.final is False:
        return None
    timestamp = _milliseconds(event.timestamp, record_time)
    return Utterance(
        event.utterance_id,
        event.device_id,
        timestamp,
        event.text,
        event.screen_id,
        offset,
        record_time if 10**10 <= record_time < END_OF_TIME else rescaled(record_time) or timestamp,
        event.timestamp is not None,
        event.session_id,
        event.confidence,
        event.alternatives,
        event.speech,
        event.screen,
        event.sample is False,
        size,
        record,
    )


def decode_change(feed: Feed, value: bytes, offset: int, record_time: int) -> Change:
    event = decode_event(screen_events, value) if feed == "screens" else decode_event(prompt_events, value)
    return Change(event.device_id, _milliseconds(event.timestamp, record_time), offset, value)


def unreadable_change(key: bytes | None, value: bytes, offset: int, record_time: int) -> Change | None:
    """What a refused record still tells: that its device's last screen or prompt is no longer the last.

    The record's key and time stand in for what cannot be read. None if nothing names a device.
    """
    device, timestamp = _device_in(key), rescaled(record_time)
    with suppress(*UNREADABLE, BadRecord):
        heading = _headings.decode(value)
        device = heading.device_id
        timestamp = _milliseconds(heading.timestamp, record_time)
    return Change(device, timestamp, offset, b"") if device else None


def decode_tombstone(key: bytes | None, record_time: int) -> Forget:
    if not (device := _device_in(key)):
        raise BadRecord("invalid", "a record with no value needs a device id as its key")
    return Forget(device, rescaled(record_time))


def _device_in(key: bytes | None) -> str | None:
    try:
        return msgspec.convert((key or b"").decode(), Id)
    except UnicodeDecodeError, msgspec.ValidationError:
        return None


def decode_event[Event](
    decoder: msgspec.json.Decoder[Event], value: bytes | None, largest: int = MAX_BYTES
) -> Event:
    if value is None:
        raise BadRecord("not_json", "the record has no value")
    if len(value) > largest:
        raise BadRecord("too_large", f"the record has {len(value)} bytes; the limit is {largest}")
    if value.count(b"{") + value.count(b"[") > MAX_DEPTH and _depth(value) > MAX_DEPTH:
        raise BadRecord("too_deep", f"the record is nested more than {MAX_DEPTH} deep")
    try:
        return decoder.decode(value)
    except msgspec.ValidationError as error:
        raise BadRecord("invalid", str(error)) from None
    except msgspec.DecodeError as error:
        raise BadRecord("not_json", str(error)) from None
    except UnicodeDecodeError:
        raise BadRecord("not_json", "the record is not UTF-8 JSON") from None


def _depth(value: bytes) -> int:
    brackets = _STRING.sub(b"", value).translate(None, _NOT_BRACKETS)
    return max(itertools.accumulate(1 if bracket in b"[{" else -1 for bracket in brackets), default=0)


def rescaled(record_time: int) -> int:
    """Where a record's time only stands in, one in the wrong unit is still the best guide."""
    while record_time >= END_OF_TIME:
        record_time //= 1000
    return 1000 * record_time if 10**9 <= record_time < 10**10 else max(0, record_time)


def _milliseconds(timestamp: _Timestamp, record_time: int) -> int:
    if timestamp is None:
        timestamp = record_time
    elif isinstance(timestamp, datetime):
        timestamp = (timestamp - _EPOCH) // timedelta(milliseconds=1)
    if 10**10 <= timestamp < END_OF_TIME or 0 <= timestamp < 10**9:
        return int(timestamp)
    found = (
        "is before 1970" if timestamp < 0 else "is in seconds" if timestamp < 10**10 else "is in a finer unit"
    )
    raise BadRecord(
        "invalid", f"Expected epoch milliseconds or RFC 3339, but the time {found} - at `$.timestamp`"
    )
