"""What each running worker says of itself, so that a command can wait for them all.

workers.v1   a hash: for each worker, Redis's time in seconds, a space, and its `Report` in JSON
"""

import msgspec
from msgspec import Struct

from stream.redis.client import run_all
from stream.redis.connection import Client
from stream.settings import Settings

_LASTS = 10  # Seconds. By then a silent worker has also lost its partitions.

# ARGV: a worker, or '' only to read; and its report, or '' as it leaves. Gives the reports that are fresh.
_EXCHANGE = f"""
local key, now, fresh = KEYS[1], tonumber(redis.call('TIME')[1]), {{}}
redis.call('HDEL', key, ARGV[1])  -- First, since a full server lets a script that has begun to write go on.
if ARGV[2] ~= '' then
    redis.call('HSET', key, ARGV[1], now .. ' ' .. ARGV[2])
    redis.call('EXPIRE', key, {_LASTS})
end
local all = redis.call('HGETALL', key)
for i = 1, #all, 2 do
    local time, report = string.match(all[i + 1], '(%d+) (.*)')
    if now - tonumber(time) > {_LASTS} then
        redis.call('HDEL', key, all[i])
    elseif ARGV[1] == '' then
        table.insert(fresh, report)
    end
end
return fresh
"""


class Report(Struct, frozen=True):
    worker: str
    serving: str
    trial: str | None  # Its role and its model's name.
    failure: str | None  # Why it does not follow the plan.
    is_loading: bool
    plan_offset: int  # Of the last that it has tried to follow.
    forgotten_offset: int  # It stores nothing more of the devices up to this one.


class Roster:
    def __init__(self, redis: Client, settings: Settings) -> None:
        self._redis, self._key = redis, settings.qualified("workers.v1")

    async def sign(self, report: Report) -> None:
        await self._exchange(report.worker, msgspec.json.encode(report))

    async def leave(self, worker: str) -> None:
        await self._exchange(worker, b"")

    async def reports(self) -> list[Report]:
        found = [msgspec.json.decode(report, type=Report) for report in await self._exchange("", b"")]
        return sorted(found, key=lambda report: report.worker)

    async def _exchange(self, worker: str, report: bytes) -> list[bytes]:
        (fresh,) = await run_all(self._redis, [("EVAL", _EXCHANGE, 1, self._key, worker, report)])
        return list(fresh)
