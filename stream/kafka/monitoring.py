"""Reading the samples, labels and tallies for a command."""

from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress

import msgspec
from msgspec import Struct

from stream.core.events import UNREADABLE
from stream.core.forgetting import Forgotten
from stream.kafka.commands import run
from stream.kafka.follower import Follower
from stream.kafka.orders import read_forgotten
from stream.kafka.topics import Topics
from stream.quality.records import Kind, Raw
from stream.settings import Settings


def read_topics(
    settings: Settings, kinds: Sequence[Kind], since: int, take: Callable[[Kind, str, Sequence[Raw]], None]
) -> None:
    """`take` is also told where the records are, up to the word before their offsets.

    It gets nothing of a forgotten device.
    """
    topics = {kind: topic for topic, kind in Topics(settings, {}).monitoring.items()}

    async def read() -> None:
        forgotten = await read_forgotten(settings)
        async with aclosing(Follower(settings, {topics[kind]: kind for kind in kinds}, since)) as follower:
            async for kind, partition, raws in follower.catch_up():
                kept = [raw for raw in raws if not _is_forgotten(raw, forgotten)] if forgotten else raws
                take(kind, "{}[{}] offset".format(*partition), kept)

    run(read())


class _Heading(Struct):
    device_id: str
    timestamp: int | None = None  # A sample's. A label has none, and may be made long after its utterance.


def _is_forgotten(raw: Raw, forgotten: Forgotten) -> bool:
    with suppress(*UNREADABLE):
        heading = msgspec.json.decode(raw.value or b"", type=_Heading)
        return forgotten.covers(heading.device_id, raw.time, heading.timestamp or raw.time)
    return False
