"""A running worker's parts, and what each agent does with them."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from pathlib import Path

from prometheus_client import generate_latest

from models.drift_reference import Reference
from models.model import Model
from stream.core.routing import Router
from stream.garbage import collect_seldom
from stream.kafka.topics import Topics, require_topics
from stream.quality.drift import Detector
from stream.quality.sampling import Sampler
from stream.redis.client import connect, require_redis
from stream.redis.lease import Lease
from stream.redis.store import HistoryStore
from stream.settings import Settings
from stream.worker.assignment import Fetch
from stream.worker.inference import Answered, answer
from stream.worker.joiner import IDLE_PATIENCE, Batch, Joiner
from stream.worker.metrics import Metrics
from stream.worker.model_thread import ModelThread
from stream.worker.monitor import Monitor
from stream.worker.post import Post
from stream.worker.sampling import Sampling
from stream.worker.sink import Sink
from stream.worker.source import Source
from stream.worker.vitals import Vitals

log = logging.getLogger("deixis.worker")

_CLOSE_TIMEOUT = 1.0


class Pipeline:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._routes = settings.load_routes()
        self._topics = Topics(settings, self._routes)
        self._metrics = Metrics(self._topics)
        self._inference = ModelThread()
        self._joiner: Joiner | None = None
        self._joined = asyncio.Event()  # Clear while the join is at work on a fetch.
        self._joined.set()
        self._is_closing = False

    async def open(self) -> None:
        """Raises UserError, before anything is read, if the worker could not do its job."""
        settings = self._settings
        self._model = Model.load(Path(settings.model), settings.device)
        self._router = Router(self._routes, self._model.name, self._model.spec)
        if unrouted := self._router.unrouted:
            log.info(
                "%d intents have no route and go to fallback: %s", len(unrouted), ", ".join(unrouted[:5])
            )
        reference = settings.load_reference(self._model.name)
        missing = await require_topics(settings, self._topics)
        await require_redis(settings)
        self._redis = connect(settings)
        self._open_monitoring(reference, missing)
        self._source = Source(settings, self._topics, self._metrics, self.sampling.settled)
        self._sink = Sink(settings, self._topics)
        self.vitals = Vitals(self._source, settings.stuck_after_s)
        collect_seldom()

    def _open_monitoring(self, reference: Reference | None, missing: Sequence[str]) -> None:
        settings, topics, metrics, model = self._settings, self._topics, self._metrics, self._model
        if missing:
            log.error("monitoring lacks %s: run `deixis topics create`, then restart", ", ".join(missing))
        if not reference:
            log.warning("the bundle has no reference, so drift is not measured: `deixis reference` makes one")
        sampler = Sampler(model, settings.sample_rates(), reference)
        metrics.sampling(model.spec.intents, sampler.rates)
        shed = metrics.shed.labels("records")
        samples, tallies = (
            Post(settings, name, name not in missing, shed) for name in (topics.samples, topics.tallies)
        )
        self.sampling = Sampling(sampler, samples, tallies, metrics, self._inference)
        detector = Detector(reference, settings.drift_tolerance) if reference else None
        lease = Lease(self._redis, settings, is_wanted=not missing)
        self.monitor = Monitor(settings, topics, lease, detector, model.spec, metrics)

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
        self._metrics.take_too_late(self._joiner.too_late)
        self._joined.set()

    async def understand(self, batch: Batch) -> Answered:
        if not batch.requests or not batch.assignment.is_open:
            return Answered(batch)
        return await self._inference.run(self._infer, batch)

    def _infer(self, batch: Batch) -> Answered:
        with self._metrics.inference.time():
            return answer(batch, self._model, self._router)

    async def publish(self, answered: Answered) -> None:
        batch, events, _ = answered
        assignment = batch.assignment
        async with assignment.sending:
            if not assignment.is_open:
                return
            letters = await self._sink.send(
                batch.requests, events, batch.dead_letters, lambda: assignment.is_open
            )
            if letters is not None:
                assignment.finish(batch.offsets)
                self.sampling.offer(answered)
                self.vitals.delivered()
                self._metrics.delivered(
                    batch._replace(dead_letters=letters), events, time.monotonic(), time.time()
                )

    async def commit(self) -> None:
        if assignment := self._source.assignment:
            await assignment.commit()

    def exposition(self) -> bytes:
        redis_is_up = not self._joiner or self._joiner.redis.is_up
        self._metrics.set_state(self.vitals.lag(), self._model.name, self._model.backend.device)
        self._metrics.redis_up.set(redis_is_up)
        self._metrics.ready.set(self.vitals.is_ready())
        return generate_latest(self._metrics.registry) + self.monitor.exposition
