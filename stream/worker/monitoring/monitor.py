"""Live F1 and drift for the whole deployment, on the one worker that holds the lease.

It reads the last day of the labels and of every worker's samples and tallies, and keeps nothing that it
could not read again. So a label finds its sample whatever their partitions, and a new monitor comes to the
same figures. It exports none until it has caught up. It has a thread of its own, and rests after each step.
"""

import asyncio
import functools
import logging
import math
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from typing import NamedTuple

from aiokafka.errors import KafkaError

from models.errors import UserError
from stream.clock import now_ms
from stream.core.durations import DAY, HOUR
from stream.kafka.follower import Follower, Reading
from stream.kafka.topics import Topics
from stream.quality.books import Books
from stream.quality.exposition import CLOCKS_APART, exposition
from stream.quality.records import Kind, Label
from stream.redis.lease import Lease
from stream.settings import Settings
from stream.worker.lineup import Models
from stream.worker.log import describe_failure
from stream.worker.metrics import Metrics

log = logging.getLogger("deixis.monitoring")

_LOOK_EVERY = 5.0
_PIECE = 200  # Records.
_REST_AFTER_READING, _REST_AFTER_FIGURES = 3, 100  # Times the processor time that the step took.
_LONGEST_REST = 20.0
_RETRY_AFTER = 30.0


class _Term:
    """One spell as the monitor."""

    def __init__(self) -> None:
        self.books, self.exposition, self.has_failed = Books(DAY), b"", False
        self.refreshed_at = self.rested_at = -math.inf
        self.has_new_labels = False


class Step(NamedTuple):
    term: _Term
    reading: Reading[Kind] | None  # None once it has caught up.
    began: int  # When it asked Kafka what there was.


class Monitor:
    def __init__(
        self,
        settings: Settings,
        topics: Topics,
        lease: Lease,
        models: Models,
        metrics: Metrics,
    ) -> None:
        self._settings, self.lease, self._models, self._metrics = settings, lease, models, metrics
        self._kinds = topics.monitoring
        self._thread = ThreadPoolExecutor(1, "monitor")
        self._term: _Term | None = None

    @property
    def exposition(self) -> bytes:
        return self._term.exposition if self._term and self.lease.is_held else b""

    async def steps(self) -> AsyncIterator[Step]:
        while True:
            while not self.lease.is_held:  # noqa: ASYNC110 - A timer asks Redis.
                await asyncio.sleep(0.2)
            log.info("this worker is the monitor")
            term = self._term = _Term()
            follower = Follower(self._settings, self._kinds, now_ms() - DAY - HOUR)
            try:
                while self._goes_on(term):
                    async for step in self._look(term, follower):
                        yield step
                    await asyncio.sleep(min(_LOOK_EVERY, self._settings.tally_every_s))
            finally:
                self._term = None
                await follower.aclose()
            if term.has_failed:  # Another worker may do better.
                await self.lease.stand_aside(_RETRY_AFTER)

    async def take(self, step: Step) -> None:
        term, reading, began = step
        try:
            if reading:
                term.books.end = now_ms() + CLOCKS_APART
                await self._read(term, reading)
            else:
                await self._refresh(term, began)
        except Exception as error:  # Such as a full disk.
            if not term.has_failed:
                log.error("the monitor stands aside: it %s", describe_failure(error))
            term.has_failed = True

    def _goes_on(self, term: _Term) -> bool:
        return self.lease.is_held and not term.has_failed

    async def _look(self, term: _Term, follower: Follower[Kind]) -> AsyncIterator[Step]:
        began = now_ms()
        try:
            async with aclosing(follower.catch_up()) as readings:
                async for reading in readings:
                    if not self._goes_on(term):
                        return
                    yield Step(term, reading, began)
        except (KafkaError, UserError) as error:
            why = error if isinstance(error, UserError) else type(error).__name__
            log.warning("the monitor cannot read Kafka (%s)", why)
        except Exception as error:
            log.error("the monitor stands aside: reading %s", describe_failure(error))
            term.has_failed = True
        else:
            yield Step(term, None, began)

    async def _read(self, term: _Term, reading: Reading[Kind]) -> None:
        refused = []
        for start in range(0, len(reading.raws), _PIECE):
            piece = reading.raws[start : start + _PIECE]
            unread, seconds = await self._timed(functools.partial(term.books.add, reading.kind, piece))
            refused += unread
            await asyncio.sleep(_REST_AFTER_READING * seconds)
        term.has_new_labels |= reading.kind is Label
        if refused:
            self._metrics.unreadable.labels(reading.partition.topic).inc(len(refused))
            message = "the monitor cannot read %d records of %s[%d], the first at offset %d: %s"
            log.warning(message, len(refused), *reading.partition, *refused[0])

    async def _refresh(self, term: _Term, began: int) -> None:
        now = time.monotonic()
        is_due = term.has_new_labels or now - term.refreshed_at >= 1.5 * self._settings.tally_every_s
        if is_due and now >= term.rested_at:
            serving = self._models.lineup.serving
            own_labels = {*serving.model.spec.intents, *serving.model.spec.slots}

            def figures() -> bytes:
                term.books.forget_before(began - DAY)
                return exposition(term.books, serving.detector, own_labels, began)

            term.exposition, seconds = await self._timed(figures)
            term.has_new_labels, term.refreshed_at = False, now
            term.rested_at = now + min(_LONGEST_REST, _REST_AFTER_FIGURES * seconds)

    async def _timed[Result](self, work: Callable[[], Result]) -> tuple[Result, float]:
        def timed() -> tuple[Result, float]:
            start = time.thread_time()
            return work(), time.thread_time() - start

        return await asyncio.get_running_loop().run_in_executor(self._thread, timed)
