"""Forgetting devices.

Kafka is told first, so that nothing brings their events back. The order reaches a little into the future, to
cover what a worker joins with them before it has the order. Redis is cleared at once, and again when every
worker has it.
"""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from typing import NamedTuple

import msgspec
from aiokafka.errors import KafkaTimeoutError

from models.errors import UserError
from stream.clock import now_ms
from stream.core.durations import END_OF_TIME
from stream.core.forgetting import Forgetting, hashed
from stream.kafka.admin import describe, partitions_of
from stream.kafka.logs import Prober
from stream.kafka.topics import Topics
from stream.operations.orders import give, require_every_report, wait_for
from stream.redis.checks import refusal
from stream.redis.client import FAILURES
from stream.redis.connection import connect
from stream.redis.store import HistoryStore
from stream.settings import Settings

_PATIENCE = 30.0
_AHEAD_MS = 3000


class Forgot(NamedTuple):
    until: int
    entries: int  # Of Redis.
    workers: int
    # The topics that may still have their records, and when Kafka will have deleted those, if that is known.
    deleted_by: dict[str, int | None]


async def forget(settings: Settings, devices: Sequence[str]) -> Forgot:
    topics = Topics(settings, settings.load_routes())
    ends, latest = await _extent(settings, topics.inputs)
    until = now_ms() + _AHEAD_MS
    orders = [Forgetting(device_hash=hashed(d), until=until, ends=ends, latest=latest) for d in devices]
    records = [(order.device_hash.encode(), msgspec.json.encode(order)) for order in orders]
    given = await give(settings, topics.forgotten, records)
    offset = given.forgotten_offset
    try:
        async with aclosing(connect(settings)) as redis:
            store = HistoryStore(redis, settings, given.forgotten)
            entries = await store.erase(devices, until if now_ms() > until else None)
            reports = await wait_for(settings, lambda report: report.forgotten_offset >= offset, _PATIENCE)
            entries += await store.erase(devices, until if now_ms() > until else None)
            await asyncio.sleep((until + 1 - now_ms()) / 1000)
            await store.board.drop_every_copy()
    except FAILURES as error:
        raise UserError(
            f"{refusal(settings, error)}. Nothing more is stored; run this again to clear it"
        ) from None
    await require_every_report(settings)
    if behind := [report.worker for report in reports if report.forgotten_offset < offset]:
        raise UserError(
            f"the worker {behind[0]} has not taken the order: check that it may read {topics.forgotten}, "
            "and run this again"
        )
    holding = [*topics.used, topics.samples, topics.labels]
    found = (await describe(settings, holding)).topics
    lifetimes = {topic: found[topic].longest_life() for topic in holding if topic in found}
    return Forgot(until, entries, len(reports), {t: life and until + life for t, life in lifetimes.items()})


async def _extent(settings: Settings, topics: Sequence[str]) -> tuple[dict[str, tuple[int, ...]], int]:
    """Where the topics' partitions end, and a time that none of their records is later than."""
    partitions = await partitions_of(settings, *topics)
    async with aclosing(Prober(settings, "read_uncommitted")) as prober:
        ends = _answered(await prober.ends(partitions))
        latest, stride = now_ms(), _AHEAD_MS
        while latest < END_OF_TIME:
            later = _answered(await prober.first_since(dict.fromkeys(partitions, latest + 1)))
            if not any(later.values()):
                break
            latest, stride = max(first.timestamp for first in later.values() if first) + stride, 2 * stride
    by_topic = {topic: tuple(ends[p] for p in sorted(partitions) if p.topic == topic) for topic in topics}
    return by_topic, min(latest, END_OF_TIME)


def _answered[Answer](answer: Answer | None) -> Answer:
    if answer is None:
        raise KafkaTimeoutError
    return answer
