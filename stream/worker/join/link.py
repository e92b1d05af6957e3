"""Losing Redis, and getting back to it without holding up the answers."""

import asyncio
import logging
from collections.abc import Callable

from redis.exceptions import RedisError

from stream.redis.store import HistoryStore
from stream.worker.join.feed import ContextFeed

log = logging.getLogger("deixis.redis")

_RETRY_AFTER = 0.5
_QUICK_REPLY = 0.05


class RedisLink:
    def __init__(self, feed: ContextFeed, store: HistoryStore, clock: Callable[[], float]) -> None:
        self._feed, self._store, self._clock = feed, store, clock
        self._probe: asyncio.Task[bool] | None = None
        self._next_attempt = 0.0
        self.is_up = True

    def worked(self) -> None:
        if not self.is_up:
            log.info("Redis answers again")
        self.is_up = True

    def failed(self, error: Exception) -> None:
        """The first failure is retried at once."""
        if self.is_up:
            log.warning("cannot use Redis (%r): answers wait briefly, then are degraded", error)
        else:
            self._next_attempt = self._clock() + _RETRY_AFTER
        self.is_up = False
        self._feed.detach()

    async def mend(self, now: int) -> None:
        """Attaches once Redis responds. It is asked in the background, since it may hang."""
        if self._clock() < self._next_attempt:
            return
        probe = self._probe or asyncio.create_task(self._store.responds())
        await asyncio.wait([probe], timeout=0 if self._probe else _QUICK_REPLY)
        self._probe = None if probe.done() else probe
        if probe.done():
            if not probe.result():
                raise RedisError("no reply")
            await self._feed.attach(now)
