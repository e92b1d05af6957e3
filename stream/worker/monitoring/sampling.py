"""Answers that were delivered, on their way to `nlu.samples` and `nlu.tallies`.

It takes a short turn on the model's thread now and then. Otherwise no answer waits for it, and it never stops
the worker: what it has no time for is shed, and counted. A commit waits for the samples of what it covers.
"""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import AsyncIterator, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec

from stream.clock import now_ms
from stream.kafka.records import Keyed
from stream.quality.records import Tallied
from stream.worker.inference import Answered, Share
from stream.worker.join.joiner import BATCH
from stream.worker.lineup import Served
from stream.worker.log import describe_failure
from stream.worker.metrics import Metrics
from stream.worker.model_thread import ModelThread
from stream.worker.monitoring.post import Post

log = logging.getLogger("deixis.monitoring")

_WORTH_A_TURN = 512  # Answers. They take a few milliseconds of the model's thread.
_MOST_WAITING = 10 * BATCH


class Delivered(NamedTuple):
    shares: Sequence[Share]
    answers: int
    weight: int


class Sampling:
    def __init__(self, samples: Post, tallies: Post, metrics: Metrics, inference: ModelThread) -> None:
        """Only the thread `inference` may use a sampler's model."""
        self._samples, self._tallies = samples, tallies
        self._untallied: set[Served] = set()
        self._metrics, self._inference = metrics, inference
        self._waiting: deque[Delivered] = deque()
        self._weight = 0  # Of all that is not yet sampled.
        self._offered = self._gathered = self._sampled = self._wanted = 0  # Answers, since it began.
        self._has_work, self._progress = asyncio.Event(), asyncio.Condition()
        self._has_failed = False

    def offer(self, answered: Answered) -> None:
        requests, weight = answered.batch.requests, answered.batch.weight
        if self._weight > _MOST_WAITING:
            self._metrics.shed.labels("answers").inc(len(requests))
        elif requests:
            self._waiting.append(Delivered(answered.shares, len(requests), weight))
            self._offered += len(requests)
            self._weight += weight
            if self._is_due():
                self._has_work.set()

    async def gathered(self) -> AsyncIterator[Delivered]:
        """Small batches together, since the work on a few answers is mostly overhead."""
        while await self._has_work.wait():
            self._has_work.clear()
            while self._is_due():
                shares: list[Share] = []
                answers = weight = 0
                while self._waiting and answers < _WORTH_A_TURN:
                    batch = self._waiting.popleft()
                    shares += batch.shares
                    answers, weight = answers + batch.answers, weight + batch.weight
                self._gathered += answers
                yield Delivered(shares, answers, weight)

    async def sample(self, delivered: Delivered) -> None:
        try:
            chosen = await self._inference.run(self._choose, delivered)
        except Exception as error:
            if not self._has_failed:
                log.error("answers are left out of monitoring: sampling %s", describe_failure(error))
            self._has_failed, chosen = True, []
            self._metrics.shed.labels("answers").inc(delivered.answers)
        for partition, record in chosen:
            self._samples.put(partition, record)
        self._weight -= delivered.weight
        self._sampled += delivered.answers
        async with self._progress:
            self._progress.notify_all()

    async def send_tally(self) -> None:
        await self._sample_all()
        for tallied in await self._inference.run(self._take_tallies):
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
        chosen = []
        for served in {share.served for share in delivered.shares}:
            own = [share for share in delivered.shares if share.served is served]
            requests = list(chain.from_iterable(share.requests for share in own))
            predictions = list(chain.from_iterable(share.predictions for share in own))
            chosen += served.sampler.sample(requests, predictions, now_ms())
            self._untallied.add(served)
        for labels, count in Counter((sample.segment, sample.model) for _, sample in chosen).items():
            self._metrics.samples.labels(*labels).inc(count)
        encode = msgspec.json.encode
        return [
            (request.utterance.record.partition, (s.device_id.encode(), encode(s))) for request, s in chosen
        ]

    def _take_tallies(self) -> list[Tallied]:
        untallied, self._untallied = self._untallied, set()
        return [tallied for served in untallied if (tallied := served.sampler.take_tally(now_ms()))]
