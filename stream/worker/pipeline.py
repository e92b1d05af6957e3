"""A running worker's parts, and what each agent does with them."""

import asyncio
import gc
import logging
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from prometheus_client import generate_latest

from models.model import Model
from stream.core.routing import IntentEvent, Router
from stream.settings import Settings
from stream.worker.joiner import Batch, Joiner
from stream.worker.metrics import Metrics
from stream.worker.redis_client import connect, require_redis
from stream.worker.sink import Sink
from stream.worker.source import Fetch, Source
from stream.worker.store import HistoryStore
from stream.worker.topics import Topics, require_topics

log = logging.getLogger("deixis.worker")

STUCK_AFTER = 60.0
_POLL_IDLE = 0.1
_POLL_HOLDING = 0.002
_CLOSE_TIMEOUT = 5.0


class Answered(NamedTuple):
    batch: Batch
    events: list[IntentEvent]


class Pipeline:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._routes = settings.load_routes()
        self._topics = Topics(settings, self._routes)
        self._metrics = Metrics(self._topics)
        self._inference = ThreadPoolExecutor(1, "inference")
        self._joiner: Joiner | None = None
        self._joined = asyncio.Event()  # Clear while the join is at work on a fetch.
        self._joined.set()
        self._is_closing = False
        self._last_fetch: Fetch | None = None
        self._last_turn = time.monotonic()

    async def open(self) -> None:
        """Raises UserError, before anything is read, if the worker could not do its job."""
        settings = self._settings
        self._model = Model.load(Path(settings.model), settings.device)
        self._router = Router(self._routes, self._model.name, self._model.spec)
        if unrouted := self._router.unrouted:
            log.info(
                "%d intents have no route and go to fallback: %s", len(unrouted), ", ".join(unrouted[:5])
            )
        await require_topics(settings, self._topics)
        await require_redis(settings)
        self._redis = connect(settings)
        self._source, self._sink = Source(settings, self._topics), Sink(settings, self._topics)
        # Batches make many short-lived objects and hardly any cycles.
        gc.freeze()
        gc.set_threshold(50_000)

    async def start(self) -> None:
        await self._sink.start()
        await self._source.start()

    async def close(self) -> None:
        """Finishes the batches in flight, commits, and leaves the group."""
        self._is_closing = True
        for stop in (
            self._source.drain,
            self._joined.wait,
            self._source.stop,
            self._sink.stop,
            self._redis.aclose,
        ):
            with suppress(TimeoutError):
                async with asyncio.timeout(_CLOSE_TIMEOUT):
                    await stop()

    def abandon(self) -> None:
        """After an error: send and commit nothing more."""
        self._joined.set()
        self._is_closing = True
        if assignment := self._source.assignment:
            assignment.is_open = False
            assignment.idle.set()

    async def fetches(self) -> AsyncIterator[Fetch]:
        """Each waits for the one before to be joined, because the join may seek and pause."""
        while not self._is_closing:
            holding = self._joiner and self._joiner.is_holding
            fetch = await self._source.fetch(_POLL_HOLDING if holding else _POLL_IDLE)
            self._last_turn = time.monotonic()
            if fetch and not self._is_closing:
                self._last_fetch = fetch._replace(records={})
                self._joined.clear()
                yield fetch
                await self._joined.wait()

    async def join(self, fetch: Fetch) -> AsyncIterator[Batch]:
        assignment = fetch.assignment
        if not self._joiner or self._joiner.assignment is not assignment:
            store = HistoryStore(self._redis, self._settings)
            self._joiner = Joiner(assignment, self._settings, self._topics, store, self._model.spec.turns)
        async for batch in self._joiner.step(fetch):
            if assignment.is_draining:
                break
            assignment.begin(batch.offsets)
            yield batch
        self._joined.set()

    async def understand(self, batch: Batch) -> Answered:
        if not batch.requests or not batch.assignment.is_open:
            return Answered(batch, [])
        return await asyncio.get_running_loop().run_in_executor(self._inference, self._infer, batch)

    def _infer(self, batch: Batch) -> Answered:
        with self._metrics.inference.time():
            predictions = self._model.predict(batch.requests)
        return Answered(batch, self._router.intent_events(batch.requests, predictions))

    async def publish(self, answered: Answered) -> None:
        batch, events = answered
        if batch.assignment.is_open:
            await self._sink.send(batch.slices, events, batch.dead_letters)
            batch.assignment.finish(batch.offsets)
            self._last_turn = time.monotonic()
            self._metrics.delivered(batch, events, self._last_turn, time.time())

    async def commit(self) -> None:
        if assignment := self._source.assignment:
            await assignment.commit()

    def is_ready(self) -> bool:
        """In the consumer group, and reading."""
        return self._last_fetch is not None and self._last_fetch.assignment is self._source.assignment

    def is_healthy(self) -> bool:
        """False once nothing has been fetched or delivered for a while, or one batch has taken that long."""
        assignment = self._source.assignment
        oldest = min(self._last_turn, assignment.waiting_since() if assignment else self._last_turn)
        return time.monotonic() - oldest < STUCK_AFTER

    def exposition(self) -> bytes:
        lag = {}
        if self._last_fetch and self.is_ready():
            assignment = self._last_fetch.assignment
            done = assignment.committed | assignment.finished
            lag = {
                partition: max(0, end - done[partition]) for partition, end in self._last_fetch.ends.items()
            }
        self._metrics.set_state(lag, self._model.name, self._model.backend.device)
        self._metrics.redis_up.set(not self._joiner or self._joiner.redis_is_up)
        return generate_latest(self._metrics.registry)
