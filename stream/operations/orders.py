"""Giving the workers an order, and waiting until they have all taken it."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import aclosing

from msgspec.structs import replace

from models.errors import UserError
from stream.kafka.admin import count_workers, partitions_of
from stream.kafka.orders import Orders, read_orders
from stream.kafka.records import Keyed
from stream.kafka.sender import Sender
from stream.redis.checks import refusal
from stream.redis.client import FAILURES
from stream.redis.connection import connect
from stream.redis.roster import Report, Roster
from stream.settings import Settings

_ALL_HAVE_SIGNED_IN = 1.2  # Seconds. Redis may just have lost the roster.
_GROUP_SETTLES = 7.0  # Kafka drops a worker that has gone after 6.
_DIED = "it stopped while loading the model, perhaps for lack of memory"


async def give(settings: Settings, topic: str, records: Sequence[Keyed]) -> Orders:
    """Gives that topic's orders as they then stand."""
    await partitions_of(settings, topic)
    async with aclosing(Sender(settings)) as sender:
        await sender.send_to({(topic, 0): list(records)})
    return await read_orders(settings, topic)


async def wait_for(settings: Settings, has_taken: Callable[[Report], bool], seconds: float) -> list[Report]:
    """Every worker's report, once all have taken it or the time is up.

    One that fell silent while it was loading a model is given with that as its failure.
    """
    deadline, loading = time.monotonic() + seconds, dict[str, Report]()
    await asyncio.sleep(_ALL_HAVE_SIGNED_IN)
    while True:
        running = {report.worker: report for report in await workers(settings)}
        loading = {name: report for name, report in (loading | running).items() if report.is_loading}
        if all(map(has_taken, running.values())) or time.monotonic() > deadline:
            died = [replace(r, failure=_DIED) for name, r in loading.items() if name not in running]
            return [*running.values(), *died]
        await asyncio.sleep(0.2)


async def workers(settings: Settings) -> list[Report]:
    try:
        async with aclosing(connect(settings)) as redis:
            return await Roster(redis, settings).reports()
    except FAILURES as error:
        raise refusal(settings, error) from None


async def require_every_report(settings: Settings) -> None:
    """An empty roster may only mean the wrong Redis, so it is checked against the consumer group."""
    deadline = time.monotonic() + _GROUP_SETTLES
    while (reported := len(await workers(settings))) < (members := await count_workers(settings)):
        if time.monotonic() > deadline:
            raise UserError(
                f"Kafka has {members} workers, but {reported} report to Redis at {settings.redis_address()}: "
                "check that DEIXIS_REDIS_URL is theirs, and that none is older than 0.7"
            )
        await asyncio.sleep(0.5)
