"""Refused records, and Kafka Connect's headers that say why."""

from typing import NamedTuple

from aiokafka import ConsumerRecord

from stream.core.events import Cause

_PREFIX = "__connect.errors."


class DeadLetter(NamedTuple):
    record: ConsumerRecord
    cause: Cause
    message: str

    def headers(self) -> list[tuple[str, bytes]]:
        """The record's own, then ours."""
        own = [header for header in self.record.headers if not header[0].startswith(_PREFIX)]
        return own + self.error_headers()

    def error_headers(self) -> list[tuple[str, bytes]]:
        ours = {
            "topic": self.record.topic,
            "partition": self.record.partition,
            "offset": self.record.offset,
            "connector.name": "deixis",
            "stage": "VALUE_CONVERTER",
            "exception.class.name": self.cause,
            "exception.message": self.message,
        }
        return [(_PREFIX + name, str(value).encode()) for name, value in ours.items()]
