"""Answers that were delivered, on their way to `nlu.samples` and `nlu.tallies`.

It takes a short turn on the model's thread now and then. Otherwise no answer waits for it, and it never stops
the worker: what it has no time for is shed, and counted. A commit waits for the samples of what it covers.
"""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

import msgspec

from models.schema import Prediction
from stream.clock import now_ms
from stream.core.join import Joined
from stream.kafka.records import Keyed
from stream.quality.sampling import Sampler
from stream.worker.inference import Answered, describe_failure
from stream.worker.joiner import BATCH
from stream.worker.metrics import Metrics
from stream.worker.model_thread import ModelThread
from stream.worker.post import Post

log = logging.getLogger("deixis.monitoring")

_WORTH_A_TURN = 512  # Answers. They take a few milliseconds of the model's thread.
_MOST_WAITING = 10 * BATCH


class Delivered(NamedTuple):
    requests: Sequence[Joined]
    predictions: Sequence[Prediction]
    weight: int


class Sampling:
    def __init__(
        self, sampler: Sampler, samples: Post, tallies: Post, metrics: Metrics, inference: ModelThread
    ) -> None:
        """Only the thread `inference` may use the sampler's model."""
        self._sampler, self._samples, self._tallies = sampler, samples, tallies
        self._metrics, self._inference = metrics, inference
        self._waiting: deque[Delivered] = deque()
        self._weight = 0  # Of all that is not yet sampled.
        self._offered = self._gathered = self._sampled = self._wanted = 0  # Answers, since it began.
        self._has_work, self._progress = asyncio.Event(), asyncio.Condition()
        self._has_failed = False

    def offer(self, answered: Answered) -> None:
        requests, weight = answered.batch.requests, sum(held.weight for held in answered.batch.slices)
        if self._weight > _MOST_WAITING:
            self._metrics.shed.labels("answers").inc(len(requests))
        elif requests:
            self._waiting.append(Delivered(requests, answered.predictions, weight))
            self._offered += len(requests)
            self._weight += weight
            if self._is_due():
                self._has_work.set()

    async def gathered(self) -> AsyncIterator[Delivered]:
        """Small batches together, since the work on a few answers is mostly overhead."""
        while await self._has_work.wait():
            self._has_work.clear()
            while self._is_due():
                requests: list[Joined] = []
                predictions: list[Prediction] = []
                weight = 0
                while self._waiting and len(requests) < _WORTH_A_TURN:
                    batch = self._waiting.popleft()
                    requests += batch.requests
                    predictions += batch.predictions
                    weight += batch.weight
                self._gathered += len(requests)
                yield Delivered(requests, predictions, weight)

    async def sample(self, delivered: Delivered) -> None:
        try:
            chosen = await self._inference.run(self._choose, delivered)
        except Exception as error:
            if not self._has_failed:
                log.error("answers are left out of monitoring: sampling %s", describe_failure(error))
            self._has_failed, chosen = True, []
            self._metrics.shed.labels("answers").inc(len(delivered.requests))
        for partition, record in chosen:
            self._samples.put(partition, record)
        self._weight -= delivered.weight
        self._sampled += len(delivered.requests)
        async with self._progress:
            self._progress.notify_all()

    async def send_tally(self) -> None:
        await self._sample_all()
        if tallied := await self._inference.run(self._sampler.take_tally, now_ms()):
            self._metrics.tallied(tallied)
            self._tallies.put(0, (None, msgspec.json.encode(tallied)))
            self._tallies.hurry()

    async def send_for_ever(self) -> None:
        await asyncio.gather(self._samples.send_for_ever(), self._tallies.send_for_ever())

    async def settled(self) -> None:
        """Returns once Kafka has the samples of all that was offered, unless it is not taking them."""
        await self._sample_all()
        await self._samples.flush()

    async def close(self) -> None:
        await self.send_tally()
        await asyncio.gather(self._samples.flush(), self._tallies.flush())
        await asyncio.gather(self._samples.stop(), self._tallies.stop())

    async def _sample_all(self) -> None:
        wanted = self._wanted = self._offered
        self._has_work.set()
        async with self._progress:
            await self._progress.wait_for(lambda: self._sampled >= wanted)

    def _is_due(self) -> bool:
        waiting = self._offered - self._gathered
        return (
            waiting >= _WORTH_A_TURN
            or self._gathered < self._wanted
            or (waiting > 0 and self._weight > BATCH)
        )

    def _choose(self, delivered: Delivered) -> list[tuple[int, Keyed]]:
        """Each takes the partition number of its utterance."""
        chosen = self._sampler.sample(delivered.requests, delivered.predictions, now_ms())
        for segment, count in Counter(sample.segment for _, sample in chosen).items():
            self._metrics.samples.labels(segment).inc(count)
        encode = msgspec.json.encode
        return [
            (request.utterance.record.partition, (s.device_id.encode(), encode(s))) for request, s in chosen
        ]
