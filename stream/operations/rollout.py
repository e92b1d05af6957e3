"""Changing the rollout plan, so that either every worker follows the new one or all go back."""

from collections.abc import Callable

import msgspec

from models.errors import UserError
from stream.core.rollout import Plan
from stream.kafka.orders import PLAN_KEY, read_orders
from stream.kafka.topics import Topics
from stream.operations.orders import give, wait_for
from stream.redis.roster import Report
from stream.settings import Settings


async def advance(settings: Settings, change: Callable[[Plan], Plan], seconds: float) -> list[Report]:
    """Raises UserError, with the old plan back in force, unless every running worker follows."""
    before = (await read_orders(settings)).plan
    reports, fault = await _announce(settings, change(before), seconds)
    if fault:
        await _announce(settings, before, seconds)
        raise UserError(f"{fault}. The rollout is undone")
    return reports


async def roll_back(settings: Settings, seconds: float) -> list[Report]:
    """It stands even if a worker cannot follow."""
    reports, fault = await _announce(settings, (await read_orders(settings)).plan.rolled_back(), seconds)
    if fault:
        raise UserError(f"the rollback stands, but {fault}")
    return reports


async def _announce(settings: Settings, plan: Plan, seconds: float) -> tuple[list[Report], str | None]:
    orders = await give(settings, Topics(settings, {}).rollouts, [(PLAN_KEY, msgspec.json.encode(plan))])
    if orders.plan != plan:
        raise UserError("another rollout command ran at the same time: see `deixis rollout status`")
    try:
        reports = await wait_for(settings, lambda report: report.plan_offset >= orders.plan_offset, seconds)
    except UserError as error:
        raise UserError(f"the order stands, so do not repeat it, but {error}") from None
    for report in reports:
        has_followed = report.plan_offset >= orders.plan_offset
        if report.failure and (has_followed or report.is_loading):
            return reports, f"the worker {report.worker} failed: {report.failure}"
        if not has_followed:
            return reports, f"the worker {report.worker} did not follow within {seconds:g} s"
    return reports, None
