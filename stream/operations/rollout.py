"""Changing the rollout plan, so that either every worker follows the new one or all go back."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import msgspec

from models.errors import UserError
from stream.core.rollout import Plan
from stream.kafka.orders import PLAN_KEY, read_plan
from stream.kafka.topics import Topics
from stream.operations.orders import give, require_every_report, wait_for
from stream.redis.roster import Report
from stream.settings import Settings

_UNDO_WITHIN = 5.0  # Seconds that it waits for the workers. They go back whether or not it does.


async def advance(settings: Settings, change: Callable[[Plan], Plan], seconds: float) -> list[Report]:
    """Raises UserError, with the old plan in force, unless every running worker follows."""
    before = await read_plan(settings)
    plan = change(before)
    await require_every_report(settings)
    _heed_interruption()
    try:
        reports = await _followed(settings, await _write(settings, plan), seconds)
        _heed_interruption()
    except (UserError, asyncio.CancelledError) as error:  # The second is Ctrl-C.
        if await read_plan(settings) != plan:
            raise
        offset = await _write(settings, before)
        with suppress(UserError):
            await _followed(settings, offset, min(seconds, _UNDO_WITHIN))
        raise UserError(f"{str(error) or 'interrupted'}. The rollout is undone") from None
    return reports


async def roll_back(settings: Settings, seconds: float) -> list[Report]:
    """It stands even if a worker cannot follow, or Redis cannot say."""
    plan = (await read_plan(settings)).rolled_back()
    offset = await _write(settings, plan)
    try:
        reports = await _followed(settings, offset, seconds)
        await require_every_report(settings)
    except (UserError, asyncio.CancelledError) as error:
        model = plan.serving.name if plan.serving else "the workers' DEIXIS_MODEL"
        why = str(error) or "interrupted"
        raise UserError(
            f"rolled back to {model}, so do not repeat this. It is not confirmed: {why}"
        ) from None
    return reports


def _heed_interruption() -> None:
    """aiokafka swallows a cancellation that comes while a client closes."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError


async def _write(settings: Settings, plan: Plan) -> int:
    """Gives its offset."""
    orders = await give(settings, Topics(settings, {}).rollouts, [(PLAN_KEY, msgspec.json.encode(plan))])
    if orders.plan != plan:
        raise UserError("another rollout command ran at the same time: see `deixis rollout status`")
    return orders.plan_offset


async def _followed(settings: Settings, offset: int, seconds: float) -> list[Report]:
    reports = await wait_for(settings, lambda report: report.plan_offset >= offset, seconds)
    for report in reports:
        has_followed = report.plan_offset >= offset
        if report.failure and (has_followed or report.is_loading):
            raise UserError(f"the worker {report.worker} failed: {report.failure}")
        if not has_followed:
            raise UserError(f"the worker {report.worker} did not follow within {seconds:g} s")
    return reports
