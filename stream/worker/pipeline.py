"""A running worker's parts, and what each agent does with them."""

import asyncio
import gc
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from traceback import extract_tb
from typing import NamedTuple

from aiokafka import TopicPartition
from prometheus_client import generate_latest

from models.errors import UserError
from models.model import Model
from stream.core.health import Watch
from stream.core.isolation import predict_apart
from stream.core.routing import IntentEvent, Router
from stream.settings import Settings
from stream.worker.assignment import Fetch
from stream.worker.dead_letters import DeadLetter
from stream.worker.joiner import Batch, Joiner
from stream.worker.metrics import Metrics
from stream.worker.redis_client import connect, require_redis
from stream.worker.sink import Sink
from stream.worker.source import Source
from stream.worker.store import HistoryStore
from stream.worker.topics import Topics, require_topics

log = logging.getLogger("deixis.worker")

_POLL_IDLE = 0.1
_POLL_HOLDING = 0.002
_CLOSE_TIMEOUT = 1.0
_BUSY_FETCH = 1000  # Records. With so many to do, a worker may leave a partition to wait its turn.
_GIVE_UP_AFTER = 4  # Times the wait before it is called stuck.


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
        self._ends: dict[TopicPartition, int] = {}
        self._watch = Watch()
        self._done = Counter[str]()  # Fetches, busy ones, and batches sent.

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
        self._source, self._sink = Source(settings, self._topics, self._metrics), Sink(settings, self._topics)
        # Batches make many short-lived objects and hardly any cycles.
        gc.freeze()
        gc.set_threshold(50_000)

    async def start(self) -> None:
        await self._sink.start()
        await self._source.start()

    async def close(self) -> None:
        """Finishes the batches in flight, commits, and leaves the group."""
        self._is_closing = True
        await self._source.hand_over()
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_TIMEOUT):
                await asyncio.gather(self._source.stop(), self._sink.stop())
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
            holding = self._joiner and self._joiner.is_holding
            fetch = await self._source.fetch(_POLL_HOLDING if holding else _POLL_IDLE)
            if fetch and not self._is_closing:
                self._done["fetches"] += 1
                self._done["busy fetches"] += sum(map(len, fetch.records.values())) >= _BUSY_FETCH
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
        self._metrics.take_too_late(self._joiner.too_late)
        self._joined.set()

    async def understand(self, batch: Batch) -> Answered:
        if not batch.requests or not batch.assignment.is_open:
            return Answered(batch, [])
        return await asyncio.get_running_loop().run_in_executor(self._inference, self._infer, batch)

    def _infer(self, batch: Batch) -> Answered:
        with self._metrics.inference.time():
            results = predict_apart(self._model.predict, batch.requests)
        predictions = [result for result in results if not isinstance(result, Exception)]
        if len(predictions) < len(results):
            batch = _without_failures(batch, results)
        return Answered(batch, self._router.intent_events(batch.requests, predictions))

    async def publish(self, answered: Answered) -> None:
        batch, events = answered
        assignment = batch.assignment
        async with assignment.sending:
            if not assignment.is_open:
                return
            letters = await self._sink.send(
                batch.requests, events, batch.dead_letters, lambda: assignment.is_open
            )
            if letters is not None:
                assignment.finish(batch.offsets)
                self._done["batches"] += 1
                self._metrics.delivered(
                    batch._replace(dead_letters=letters), events, time.monotonic(), time.time()
                )

    async def commit(self) -> None:
        if assignment := self._source.assignment:
            await assignment.commit()

    async def measure_lag(self) -> None:
        """A fetch says where a partition ends only while it is being read."""
        if assignment := self._source.assignment:
            self._ends = dict(await self._source.ends(assignment.partitions) or {})

    def watch(self) -> None:
        """Once a second. Raises UserError when the worker has been stuck for long: another may do better."""
        outstanding: dict[str, Hashable] = {"reading": self._done["fetches"]}
        if fetch := self._current_fetch():
            if fetch.assignment.is_busy:
                outstanding["answering"] = self._done["batches"]
            for partition in fetch.positions.keys() - fetch.assignment.paused():
                if (position := fetch.positions[partition]) < self._ends.get(partition, 0):
                    outstanding["reading {}[{}]".format(*partition)] = position, self._done["busy fetches"]
        self._watch.tick(outstanding)
        if stuck := self._watch.stuck(seconds := _GIVE_UP_AFTER * self._settings.stuck_after_s):
            raise UserError(f"no progress for {seconds} s in {', '.join(stuck)}")

    def stuck(self) -> list[str]:
        """What has work to do and has done none for a while."""
        return self._watch.stuck(self._settings.stuck_after_s)

    def is_ready(self) -> bool:
        """In the consumer group, and reading."""
        return self._current_fetch() is not None

    def _current_fetch(self) -> Fetch | None:
        fetch = self._last_fetch
        return fetch if fetch and fetch.assignment is self._source.assignment else None

    def exposition(self) -> bytes:
        lag = {}
        if fetch := self._current_fetch():
            done = fetch.assignment.committed | fetch.assignment.finished
            lag = {
                p: max(0, fetch.ends.get(p, 0) - offset, self._ends.get(p, 0) - offset)
                for p, offset in done.items()
            }
        redis_is_up = not self._joiner or self._joiner.redis_is_up
        self._metrics.set_state(lag, self._model.name, self._model.backend.device, redis_is_up)
        return generate_latest(self._metrics.registry)


def _without_failures(batch: Batch, results: Sequence[object]) -> Batch:
    """Those that the model failed on become dead letters. An error's own message might quote the user."""
    requests, letters = [], []
    for request, result in zip(batch.requests, results, strict=True):
        if isinstance(result, Exception):
            file, line, *_ = extract_tb(result.__traceback__)[-1]
            why = f"the model raised {type(result).__name__} in {Path(file).name}, line {line}"
            letters.append(DeadLetter(request.utterance.record, "inference_failed", why))
        else:
            requests.append(request)
    log.error(
        "%d of %d utterances go to the dead-letter topic: %s", len(letters), len(results), letters[0].message
    )
    return batch._replace(requests=requests, dead_letters=[*batch.dead_letters, *letters])
