"""A worker following its orders, and saying how far it has got."""

import os
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from aiokafka.errors import KafkaError

from models.errors import UserError
from stream.core.rollout import Plan
from stream.kafka.connection import explain
from stream.kafka.orders import Orders
from stream.redis.client import FAILURES
from stream.redis.roster import Report, Roster
from stream.worker.lineup import Models

_RETRY_AFTER = 15.0  # A bundle may still be on its way to this machine.


class Control:
    def __init__(
        self, orders: Orders, models: Models, roster: Roster, join_pauses: Callable[[], Awaitable[object]]
    ) -> None:
        """`join_pauses` waits for the join to end a step."""
        self._orders, self._models, self._roster, self._join_pauses = orders, models, roster, join_pauses
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        self._plan, self._tried_at = Plan(), 0.0
        self._plan_offset = self._forgotten_offset = -1
        self._is_loading = self._has_left = False

    async def start(self) -> None:
        """It reads the orders again once it is on the roster: a command cannot have waited for it before."""
        orders = self._orders
        try:
            await orders.catch_up()
            await self._models.open(orders.plan)
            self._note_followed(orders.plan, orders.plan_offset)
            await self.report()
            await orders.catch_up()
        except (KafkaError, UserError) as error:
            await self.stop()
            raise error if isinstance(error, UserError) else UserError(explain(error)) from None
        self._forgotten_offset = orders.forgotten_offset
        await self.follow_plan()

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
            self._is_loading = True
            await self.report()
            await self._models.follow(plan)
            self._note_followed(plan, offset)
            await self.report()

    async def report(self) -> None:
        (_, serving), *tried = self._models.lineup.roles()
        report = Report(
            self._name,
            serving.model.name,
            next((f"{role} {served.model.name}" for role, served in tried), None),
            self._models.failure,
            self._is_loading,
            self._plan_offset,
            self._forgotten_offset,
        )
        if not self._has_left:
            with suppress(*FAILURES):
                await self._roster.sign(report)

    async def stop(self) -> None:
        self._has_left = True
        await self._orders.aclose()
        with suppress(*FAILURES):
            await self._roster.leave(self._name)

    def _note_followed(self, plan: Plan, offset: int) -> None:
        self._plan, self._plan_offset, self._tried_at = plan, offset, time.monotonic()
        self._is_loading = False
