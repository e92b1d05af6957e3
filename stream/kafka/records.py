"""Kafka's records, as they are read and as they are written."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from stream.core.tracing import Header

Message = tuple[bytes | None, bytes | None, list[Header], int]  # Key, value, headers, time.
Keyed = tuple[bytes | None, bytes]  # A key and a value.

_HEADER_BYTES = 150  # Of memory, beside its contents.


class Record(Struct, frozen=True, gc=False):
    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[Header] = ()
    size: int = 0  # In bytes, where it was read from Kafka.

    @property
    def place(self) -> tuple[str, int, int]:
        return self.topic, self.partition, self.offset


def size_of_headers(headers: Iterable[Header]) -> int:
    return sum(_HEADER_BYTES + len(name) + len(value or b"") for name, value in headers)


def pack(records: Iterable[Keyed], now: int) -> Iterator[Message]:
    return ((key, value, [], now) for key, value in records)
