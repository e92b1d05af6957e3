"""A worker following its orders, and saying how far it has got."""

import os
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from aiokafka.errors import KafkaError

from models.errors import UserError
from stream.kafka.control import Orders
from stream.redis.client import FAILURES
from stream.redis.roster import Report, Roster
from stream.worker.lineup import Models

_RETRY_AFTER = 15.0  # A bundle may still be on its way to this machine.


class Control:
    def __init__(
        self, orders: Orders, models: Models, roster: Roster, join_pauses: Callable[[], Awaitable[object]]
    ) -> None:
        """`models` already follows the plan in `orders`. `join_pauses` waits for the join to end a step."""
        self._orders, self._models, self._roster, self._join_pauses = orders, models, roster, join_pauses
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        self._plan, self._plan_offset, self._tried_at = orders.plan, orders.plan_offset, time.monotonic()
        self._forgotten_offset, self._has_left = orders.forgotten_offset, False

    async def read_orders(self) -> None:
        with suppress(KafkaError, UserError):  # Readiness shows that the brokers are away.
            await self._orders.catch_up()
        if (offset := self._orders.forgotten_offset) != self._forgotten_offset:
            await self._join_pauses()  # A step that began without them may be storing their events.
            self._forgotten_offset = offset
            await self.report()

    async def follow_plan(self) -> None:
        plan, offset = self._orders.plan, self._orders.plan_offset
        is_due = self._models.failure and time.monotonic() - self._tried_at > _RETRY_AFTER
        if is_due or (plan, offset) != (self._plan, self._plan_offset):
            await self._models.follow(plan)
            self._plan, self._plan_offset, self._tried_at = plan, offset, time.monotonic()
            await self.report()

    async def report(self) -> None:
        serving, *tried = self._models.lineup.roles()
        trial = next((f"{role} {served.model.name}" for role, served in tried), None)
        offsets = self._plan_offset, self._forgotten_offset
        if not self._has_left:
            with suppress(*FAILURES):
                await self._roster.sign(
                    Report(self._name, serving[1].model.name, trial, self._models.failure, *offsets)
                )

    async def stop(self) -> None:
        self._has_left = True
        await self._orders.stop()
        with suppress(*FAILURES):
            await self._roster.leave(self._name)
