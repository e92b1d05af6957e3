"""What operators have ordered: the rollout plan and the forgotten devices. Kafka keeps both."""

import logging
from contextlib import aclosing

import msgspec

from stream.core.events import UNREADABLE
from stream.core.forgetting import Forgetting, Forgotten
from stream.core.rollout import Plan
from stream.kafka.follower import Follower
from stream.kafka.topics import Topics
from stream.settings import Settings

log = logging.getLogger("deixis.kafka")

PLAN_KEY = b"plan"
_plans, _forgettings = msgspec.json.Decoder(Plan), msgspec.json.Decoder(Forgetting)


class Orders:
    """Commands write to partition 0, so one offset says how far each topic has been read."""

    def __init__(self, settings: Settings, only: str | None = None) -> None:
        """With `only`, it reads that topic alone."""
        self._topics = topics = Topics(settings, {})
        names = [only] if only else [topics.rollouts, topics.forgotten]
        self._follower = Follower(settings, dict.fromkeys(names), since=0, may_lack=names)
        self.plan, self.forgotten = Plan(), Forgotten()
        self.plan_offset = self.forgotten_offset = -1

    @property
    def missing(self) -> list[str]:
        return self._follower.missing

    async def catch_up(self) -> None:
        async with aclosing(self._follower.catch_up()) as readings:
            async for _, (topic, number), raws in readings:
                for value, _, offset in raws if number == 0 else ():
                    try:
                        self._take(topic, value or b"", offset)
                    except UNREADABLE:
                        log.error("%s offset %d is passed over: it is not of this release", topic, offset)

    async def aclose(self) -> None:
        await self._follower.aclose()

    def _take(self, topic: str, value: bytes, offset: int) -> None:
        if topic == self._topics.rollouts:
            self.plan, self.plan_offset = _plans.decode(value), offset
        else:
            self.forgotten.add(_forgettings.decode(value))
            self.forgotten_offset = offset


async def read_orders(settings: Settings, topic: str) -> Orders:
    async with aclosing(Orders(settings, topic)) as orders:
        await orders.catch_up()
    return orders


async def read_plan(settings: Settings) -> Plan:
    return (await read_orders(settings, Topics(settings, {}).rollouts)).plan


async def read_forgotten(settings: Settings) -> Forgotten:
    return (await read_orders(settings, Topics(settings, {}).forgotten)).forgotten
