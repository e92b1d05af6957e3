"""Running a shadow model on what was already answered, and counting where the two differ.

It takes short turns on the model's thread, and none while the worker is behind. What piles up meanwhile is
shed long before sampling sheds anything.
"""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Sequence
from itertools import compress
from typing import NamedTuple

from models import tally
from models.schema import Prediction
from stream.core.join import Joined
from stream.core.rollout import difference
from stream.worker.inference import Answered, attempt
from stream.worker.join.joiner import BATCH
from stream.worker.lineup import Lineup
from stream.worker.metrics import Metrics
from stream.worker.model_thread import ModelThread

_A_TURN = 64  # Requests.
_MOST_WAITING = 2 * BATCH
_GATHER_FOR = 0.05  # Seconds. The work on a few requests is mostly overhead.


class Shadowed(NamedTuple):
    lineup: Lineup
    requests: Sequence[Joined]
    answers: Sequence[Prediction]  # The serving model's.


class Shadow:
    def __init__(self, metrics: Metrics, inference: ModelThread, is_behind: Callable[[], bool]) -> None:
        self._metrics, self._inference, self._is_behind = metrics, inference, is_behind
        self._waiting: deque[tuple[Shadowed, int]] = deque()
        self._weight, self._has_work = 0, asyncio.Event()

    def offer(self, answered: Answered) -> None:
        batch, lineup = answered.batch, answered.lineup
        if not (lineup.trial and lineup.trial.role == "shadow" and batch.requests):
            return
        takes = lineup.trial.takes(request.utterance.device_id for request in batch.requests)
        if self._weight > _MOST_WAITING:
            self._metrics.shed.labels("shadow").inc(sum(takes))
            return
        requests, answers = (
            list(compress(batch.requests, takes)),
            list(compress(answered.shares[0].predictions, takes)),
        )
        self._waiting.append((Shadowed(lineup, requests, answers), batch.weight))
        self._weight += batch.weight
        self._has_work.set()

    async def turns(self) -> AsyncIterator[Shadowed]:
        while await self._has_work.wait():
            await asyncio.sleep(_GATHER_FOR)
            lineup, requests, answers = self._gather()
            for start in range(0, len(requests), _A_TURN):
                while self._is_behind():  # noqa: ASYNC110 - Lag has no event.
                    await asyncio.sleep(_GATHER_FOR)
                yield Shadowed(lineup, requests[start : start + _A_TURN], answers[start : start + _A_TURN])

    async def compare(self, shadowed: Shadowed) -> None:
        lineup, requests, answers = shadowed
        assert lineup.tried
        if not (share := await self._inference.run(attempt, lineup.tried, requests, lineup)):
            self._metrics.trial_failed(lineup.tried)
            return
        outcomes = zip(
            map(tally.segment_of, requests),
            map(difference, answers, share.predictions, strict=True),
            strict=True,
        )
        self._metrics.shadowed(share, Counter(outcomes))
        await asyncio.sleep(share.seconds)  # Answers get at least half of the time.

    def _gather(self) -> Shadowed:
        lineup, requests, answers = self._waiting[0][0].lineup, list[Joined](), list[Prediction]()
        while self._waiting and self._waiting[0][0].lineup is lineup:
            shadowed, weight = self._waiting.popleft()
            requests += shadowed.requests
            answers += shadowed.answers
            self._weight -= weight
        if not self._waiting:
            self._has_work.clear()
        return Shadowed(lineup, requests, answers)
