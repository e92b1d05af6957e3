"""Refused records, and Kafka Connect's headers that say why."""

from typing import NamedTuple, Self

from msgspec.structs import replace

from stream.core.events import Cause
from stream.kafka.records import Message, Record

_ERRORS = "__connect.errors."
_TIMESTAMP = "deixis.timestamp"  # The refused record's own.
_OMITTED = "deixis.value.omitted"
_STAGES = {
    "inference_failed": "TRANSFORMATION",
    "forgotten": "TRANSFORMATION",
    "answer_too_large": "KAFKA_PRODUCE",
}


class DeadLetter(NamedTuple):
    record: Record
    cause: Cause
    message: str
    is_whole: bool = True  # Otherwise it only points to the record.

    @classmethod
    def forgotten(cls, record: Record) -> Self:
        return cls(record, "forgotten", "its device was forgotten", is_whole=False)

    def packed(self, now: int) -> Message:
        record = self.record
        why = {
            "topic": record.topic,
            "partition": record.partition,
            "offset": record.offset,
            "connector.name": "deixis",
            "stage": _STAGES.get(self.cause, "VALUE_CONVERTER"),
            "exception.class.name": self.cause,
            "exception.message": self.message,
        }
        ours = [(_ERRORS + name, str(value).encode()) for name, value in why.items()]
        ours.append((_TIMESTAMP, b"%d" % record.timestamp))
        if not self.is_whole:
            return None, b"", [*ours, (_OMITTED, b"true")], now
        return record.key, record.value, [*_own_headers(record), *ours], now


class Received(NamedTuple):
    """A record of the dead-letter topic, which anyone may have written."""

    original: Record
    cause: str
    message: str
    is_whole: bool
    refused_at: int

    @classmethod
    def of(cls, letter: Record) -> Self:
        headers = {name: (value or b"").decode(errors="replace") for name, value in letter.headers}

        def number(name: str, otherwise: int) -> int:
            text = headers.get(name, "")
            return int(text) if text.isdecimal() and len(text) < 19 else otherwise

        original = replace(
            letter,
            topic=headers.get(_ERRORS + "topic", ""),
            partition=number(_ERRORS + "partition", letter.partition),
            offset=number(_ERRORS + "offset", letter.offset),
            timestamp=number(_TIMESTAMP, 0),
            headers=_own_headers(letter),
        )
        cause, message = (headers.get(f"{_ERRORS}exception.{name}", "") for name in ("class.name", "message"))
        return cls(original, cause or "unknown", message, _OMITTED not in headers, letter.timestamp)


def _own_headers(record: Record) -> list[tuple[str, bytes | None]]:
    """Those that its producer gave it."""
    return [
        (name, value)
        for name, value in record.headers
        if not name.startswith((_ERRORS, _TIMESTAMP, _OMITTED))
    ]
