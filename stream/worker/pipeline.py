"""A running worker's parts, and what each agent does with them."""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from prometheus_client import generate_latest

from stream.garbage import collect_seldom
from stream.kafka.admin import partitions_of
from stream.kafka.orders import Orders
from stream.kafka.topics import Topics
from stream.redis.checks import require_redis
from stream.redis.connection import connect
from stream.redis.lease import Lease
from stream.redis.roster import Roster
from stream.redis.store import HistoryStore
from stream.settings import Settings, misspelt
from stream.worker.assignment import Fetch
from stream.worker.control import Control
from stream.worker.inference import Answered, Work, answer
from stream.worker.join.joiner import IDLE_PATIENCE, Joiner
from stream.worker.lineup import Models
from stream.worker.metrics import Metrics
from stream.worker.model_thread import ModelThread
from stream.worker.monitoring.monitor import Monitor
from stream.worker.monitoring.post import Post
from stream.worker.monitoring.sampling import Sampling
from stream.worker.monitoring.shadow import Shadow
from stream.worker.sink import Sink
from stream.worker.source import Source
from stream.worker.vitals import Vitals

log = logging.getLogger("deixis.worker")

_CLOSE_TIMEOUT = 1.0


class Pipeline:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        routes = settings.load_routes()
        self._topics, self._models = Topics(settings, routes), Models(settings, routes)
        self._metrics = Metrics(self._topics)
        self._inference = ModelThread()
        self._joiner: Joiner | None = None
        self._joined = asyncio.Event()  # Clear while the join is at work on a fetch.
        self._joined.set()
        self._is_closing = False

    async def open(self) -> None:
        """Raises UserError, before anything is read, if the worker could not do its job."""
        settings, topics, metrics = self._settings, self._topics, self._metrics
        for mistake in misspelt(os.environ):
            log.warning(mistake)
        optional = [topic for topic in topics.every if topic not in topics.used]
        found = {
            partition.topic for partition in await partitions_of(settings, *topics.every, may_lack=optional)
        }
        for advice in await require_redis(settings):
            log.warning(advice)
        self._redis, self._orders = connect(settings), Orders(settings)
        roster = Roster(self._redis, settings)
        self.control = Control(self._orders, self._models, roster, self._joined.wait)
        await self.control.start()
        if lacking := self._orders.missing:
            log.error("rollouts and forgetting lack %s: run `deixis topics create`", ", ".join(lacking))
        self._open_monitoring([topic for topic in topics.monitoring if topic not in found])
        self._source = Source(settings, topics, metrics, self.sampling.settled)
        self._sink = Sink(settings, topics)
        self.vitals = Vitals(self._source, settings.stuck_after_s)
        self.shadow = Shadow(metrics, self._inference, self.vitals.is_behind)
        collect_seldom()

    def _open_monitoring(self, missing: Sequence[str]) -> None:
        settings, topics, metrics = self._settings, self._topics, self._metrics
        if missing:
            log.error("monitoring lacks %s: run `deixis topics create`, then restart", ", ".join(missing))
        shed = metrics.shed.labels("records")
        samples, tallies = (
            Post(settings, name, name not in missing, shed) for name in (topics.samples, topics.tallies)
        )
        self.sampling = Sampling(samples, tallies, metrics, self._inference)
        lease = Lease(self._redis, settings, is_wanted=not missing)
        self.monitor = Monitor(settings, topics, lease, self._models, metrics)

    async def start(self) -> None:
        await self._sink.start()
        await self._source.start()

    async def close(self) -> None:
        """Finishes the batches in flight, commits, and leaves the group."""
        self._is_closing = True
        await self._source.hand_over()
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_TIMEOUT):
                await asyncio.gather(
                    self._source.stop(),
                    self._sink.stop(),
                    self.sampling.close(),
                    self.control.stop(),
                    self.monitor.lease.stand_aside(),
                )
                await self._joined.wait()
                await self._redis.aclose()

    def abandon(self) -> None:
        """After an error: send nothing more."""
        self._joined.set()
        self._is_closing = True
        if assignment := self._source.assignment:
            assignment.close()

    async def fetches(self) -> AsyncIterator[Fetch]:
        """Each waits for the one before to be joined, because the join may seek and pause."""
        while not self._is_closing:
            fetch = await self._source.fetch(self._joiner.patience if self._joiner else IDLE_PATIENCE)
            if fetch and not self._is_closing:
                self.vitals.fetched(fetch)
                self._joined.clear()
                yield fetch
                await self._joined.wait()

    async def join(self, fetch: Fetch) -> AsyncIterator[Work]:
        assignment, lineup = fetch.assignment, self._models.lineup
        if not self._joiner or self._joiner.assignment is not assignment:
            forgotten = self._orders.forgotten
            store = HistoryStore(self._redis, self._settings, forgotten)
            self._joiner = Joiner(assignment, self._settings, self._topics, store, lineup.turns, forgotten)
        self._joiner.finder.read_turns(lineup.turns)
        async for batch in self._joiner.step(fetch):
            if assignment.is_draining:
                break
            assignment.begin(batch.offsets)
            yield Work(batch, lineup)
        self._metrics.take_too_late(self._joiner.too_late)
        self._joined.set()

    async def understand(self, work: Work) -> Answered:
        if not work.batch.requests or not work.batch.assignment.is_open:
            return Answered(*work)
        return await self._inference.run(answer, *work)

    async def publish(self, answered: Answered) -> None:
        batch = answered.batch
        assignment = batch.assignment
        async with assignment.sending:
            if not assignment.is_open:
                return
            letters = await self._sink.send(
                batch.requests, answered.events, batch.dead_letters, lambda: assignment.is_open
            )
            if letters is not None:
                assignment.finish(batch.offsets)
                self.sampling.offer(answered)
                self.shadow.offer(answered)
                self.vitals.delivered()
                sent = answered._replace(batch=batch._replace(dead_letters=letters))
                self._metrics.delivered(sent, time.monotonic(), time.time())

    async def commit(self) -> None:
        if assignment := self._source.assignment:
            await assignment.commit()

    def exposition(self) -> bytes:
        redis_is_up = not self._joiner or self._joiner.redis.is_up
        self._metrics.set_state(self.vitals.lag(), self._models.lineup)
        self._metrics.rollout_failing.set(bool(self._models.failure))
        self._metrics.redis_up.set(redis_is_up)
        self._metrics.ready.set(self.vitals.is_ready())
        return generate_latest(self._metrics.registry) + self.monitor.exposition
