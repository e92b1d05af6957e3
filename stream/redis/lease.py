"""Choosing one worker to be the monitor. Two at once only repeat each other, so a lease in Redis will do."""

import math
import time
import uuid
from contextlib import suppress

from stream.redis.client import FAILURES, run_all
from stream.redis.connection import Client
from stream.settings import Settings

_LASTS_MS = 6000
_HOLD = """
if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1
"""


class Lease:
    def __init__(self, redis: Client, settings: Settings, is_wanted: bool) -> None:
        self._redis, self._key, self._name = redis, settings.qualified("monitor.v1"), uuid.uuid4().hex
        self.is_held, self._wanted_from = False, 0.0 if is_wanted else math.inf

    async def renew(self) -> None:
        """Takes it if it is free. While Redis is away, each worker stays as it was."""
        if self._is_wanted():
            await self._hold(_LASTS_MS)

    async def stand_aside(self, seconds: float = math.inf) -> None:
        self._wanted_from = max(self._wanted_from, time.monotonic() + seconds)
        if self.is_held:
            self.is_held = False
            await self._hold(1)

    def _is_wanted(self) -> bool:
        return time.monotonic() >= self._wanted_from

    async def _hold(self, milliseconds: int) -> None:
        with suppress(*FAILURES):
            (won,) = await run_all(self._redis, [("EVAL", _HOLD, 1, self._key, self._name, milliseconds)])
            self.is_held = bool(won) and self._is_wanted()
