"""Giving the workers an order, and waiting until they have all taken it."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import aclosing

from models.errors import UserError
from stream.kafka.admin import partitions_of
from stream.kafka.commands import Sender
from stream.kafka.control import Orders, read_orders
from stream.kafka.records import Keyed
from stream.redis.client import FAILURES
from stream.redis.connection import connect
from stream.redis.roster import Report, Roster
from stream.settings import Settings

_ALL_HAVE_SIGNED_IN = 1.2  # Seconds. Redis may just have lost the roster.


async def give(settings: Settings, topic: str, records: Sequence[Keyed]) -> Orders:
    """Gives the orders as they then stand."""
    await partitions_of(settings, topic)
    sender = Sender(settings)
    try:
        await sender.send_to({(topic, 0): list(records)})
    finally:
        await sender.stop()
    return await read_orders(settings)


async def wait_for(settings: Settings, has_taken: Callable[[Report], bool], seconds: float) -> list[Report]:
    """Every running worker's report, once all have taken it or the time is up."""
    deadline = time.monotonic() + seconds
    await asyncio.sleep(_ALL_HAVE_SIGNED_IN)
    while not all(map(has_taken, reports := await workers(settings))) and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.2)
    return reports


async def workers(settings: Settings) -> list[Report]:
    try:
        async with aclosing(connect(settings)) as redis:
            return await Roster(redis, settings).reports()
    except FAILURES as error:
        raise UserError(
            f"cannot ask Redis at {settings.redis_address()} how the workers stand ({type(error).__name__})"
        ) from None
