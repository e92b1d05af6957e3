"""Forgetting devices.

Kafka is told first, so that nothing brings their events back. Redis is cleared at once, and again when every
worker has taken the order, since one may have been storing an event meanwhile.
"""

from collections.abc import Sequence
from contextlib import aclosing
from typing import NamedTuple

import msgspec

from models.errors import UserError
from stream.clock import now_ms
from stream.core.forgetting import Forgetting, hashed
from stream.kafka.admin import describe
from stream.kafka.topics import Topics
from stream.operations.ordering import give, wait_for
from stream.redis.client import FAILURES
from stream.redis.connection import connect
from stream.redis.store import HistoryStore
from stream.settings import Settings

_PATIENCE = 30.0


class Forgot(NamedTuple):
    until: int
    entries: int  # Of Redis.
    workers: int
    # The topics that may still have their records, and when Kafka will have deleted those, if that is known.
    deleted_by: dict[str, int | None]


async def forget(settings: Settings, devices: Sequence[str]) -> Forgot:
    topics, until = Topics(settings, settings.load_routes()), now_ms()
    hashes = map(hashed, devices)
    records = [(h.encode(), msgspec.json.encode(Forgetting(device_hash=h, until=until))) for h in hashes]
    offset = (await give(settings, topics.forgotten, records)).forgotten_offset
    try:
        async with aclosing(connect(settings)) as redis:
            store = HistoryStore(redis, settings)
            entries = await store.erase(devices)
            reports = await wait_for(settings, lambda report: report.forgotten_offset >= offset, _PATIENCE)
            entries += await store.erase(devices, until)
            await store.board.drop_every_copy()
    except FAILURES as error:
        where = f"Redis at {settings.redis_address()} ({type(error).__name__})"
        raise UserError(f"nothing more will be stored, but {where} is not cleared: run this again") from None
    if behind := [report.worker for report in reports if report.forgotten_offset < offset]:
        raise UserError(
            f"the worker {behind[0]} has not taken the order: check that it may read {topics.forgotten}, "
            "and run this again"
        )
    holding = [*topics.used, topics.samples, topics.labels]
    found = (await describe(settings, holding)).topics
    lifetimes = {topic: found[topic].longest_life() for topic in holding if topic in found}
    return Forgot(until, entries, len(reports), {t: life and until + life for t, life in lifetimes.items()})
