"""A worker's own metrics. Each is updated at most once a batch, and starts at zero."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from aiokafka import TopicPartition
from numpy.typing import ArrayLike
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

from models.schema import OUT_OF_SCOPE
from models.tally import SEGMENTS, Segment
from stream import metrics
from stream.core.events import CAUSES, Feed
from stream.core.join import STATUSES
from stream.core.rollout import DIFFERENCES, Difference
from stream.core.routing import IntentEvent
from stream.kafka.topics import Topics
from stream.metrics import Metric
from stream.quality.records import Tallied
from stream.worker.inference import Answered, Share
from stream.worker.lineup import Lineup, Served

_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 30.0, 60.0, 600.0)
_MODELS_KEPT = 4  # The series of those before are dropped.
_DIALOGUE_KINDS = "prompt", "turns", "degraded"


class _BulkHistogram(Collector):
    """A histogram of seconds that takes many observations in one call."""

    def __init__(self, metric: Metric, registry: CollectorRegistry) -> None:
        self._metric = metric
        self._counts, self._sum = np.zeros(len(_SECONDS) + 1, np.int64), 0.0
        registry.register(self)

    def observe(self, values: ArrayLike) -> None:
        seconds = np.maximum(values, 0)
        self._counts += np.bincount(np.searchsorted(_SECONDS, seconds), minlength=len(self._counts))
        self._sum += seconds.sum()

    def collect(self) -> Iterator[HistogramMetricFamily]:
        buckets = zip([*map(str, _SECONDS), "+Inf"], self._counts.cumsum().tolist(), strict=True)
        yield HistogramMetricFamily(self._metric.name, self._metric.meaning, list(buckets), self._sum)


class Metrics:
    def __init__(self, topics: Topics) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry, self._topics = CollectorRegistry(), topics
        self._recent: list[str] = []  # Models, the last to be in a lineup first.
        self._in_lineup: set[tuple[str, str]] = set()  # With their roles, when last read.
        self._answers = self._counter(metrics.UTTERANCES)
        self._intents = self._counter(metrics.INTENTS)
        self._dialogues = self._counter(metrics.DIALOGUE_CONTEXT, _DIALOGUE_KINDS)
        # Answers by `_kind_of`. They reach the counters only when those are read.
        self._unpublished = collections.Counter[tuple[object, ...]]()
        self._dead_letters = self._counter(metrics.DEAD_LETTERS, topics.inputs, CAUSES)
        self.skipped = self._counter(metrics.SKIPPED, topics.inputs, ["deleted", "compacted"])
        self._too_late = {
            "screens": self._counter(metrics.LATE_SCREENS),
            "prompts": self._counter(metrics.LATE_PROMPTS),
        }
        self.rebalances = self._counter(metrics.REBALANCES)
        self._latency = _BulkHistogram(metrics.LATENCY, self.registry)
        self._age = _BulkHistogram(metrics.ANSWER_AGE, self.registry)
        self._batch_size = self._histogram(metrics.BATCH_SIZE, [2**n for n in range(13)])
        self._inference = self._histogram(metrics.INFERENCE, _SECONDS)
        self.ready, self.redis_up = self._gauge(metrics.READY), self._gauge(metrics.REDIS_UP)
        self._lag, self._model = self._gauge(metrics.LAG), self._gauge(metrics.MODEL)
        self._sample_rate = self._gauge(metrics.SAMPLE_RATE)
        self.samples = self._counter(metrics.SAMPLES)
        self._shadow, self._trial_failures = (
            self._counter(metrics.SHADOW),
            self._counter(metrics.TRIAL_FAILURES),
        )
        self.rollout_failing = self._gauge(metrics.ROLLOUT_FAILING)
        self.shed = self._counter(metrics.SHED, ["answers", "records", "shadow"])
        self.unreadable = self._counter(metrics.UNREADABLE, topics.monitoring)

    def delivered(self, answered: Answered, now: float, wall_time: float) -> None:
        batch, lineup, events, shares, has_canary_failed = answered
        for share in shares:
            self._inference.labels(share.served.model.name).observe(share.seconds)
        if has_canary_failed and lineup.tried:
            self.trial_failed(lineup.tried)
        for letter in batch.dead_letters:
            self._dead_letters.labels(letter.record.topic, letter.cause).inc()
        if events:
            self._unpublished.update(map(_kind_of, events))
            self._batch_size.observe(len(events))
            arrivals = np.repeat([s.arrived for s in batch.slices], [len(s.utterances) for s in batch.slices])
            self._latency.observe(now - arrivals)
            self._age.observe(wall_time - np.array([r.utterance.record_time for r in batch.requests]) / 1000)

    def trial_failed(self, tried: Served) -> None:
        self._trial_failures.labels(tried.model.name).inc()

    def shadowed(self, share: Share, counts: Mapping[tuple[Segment, Difference], int]) -> None:
        name = share.served.model.name
        self._inference.labels(name).observe(share.seconds)
        for labels, count in counts.items():
            self._shadow.labels(name, *labels).inc(count)

    def tallied(self, tallied: Tallied) -> None:
        for segment, tally in tallied.segments.items():
            for intent, count in tally["intent"].having.items():
                self._intents.labels(tallied.model, segment, intent).inc(count)

    def take_too_late(self, counts: collections.Counter[Feed]) -> None:
        while counts:
            feed, count = counts.popitem()
            self._too_late[feed].inc(count)

    def set_state(self, lag: Mapping[TopicPartition, int], lineup: Lineup) -> None:
        """Comes before the registry is read."""
        while self._unpublished:
            (model, route, status, *dialogue), count = self._unpublished.popitem()
            self._answers.labels(model, route, status).inc(count)
            for kind in itertools.compress(_DIALOGUE_KINDS, dialogue):
                self._dialogues.labels(kind).inc(count)
        self._lag.clear()
        for partition, records in lag.items():
            self._lag.labels(self._topics.feeds.get(partition.topic, "utterances"), *partition).set(records)
        self._model.clear()
        for role, served in lineup.roles():
            self._model.labels(served.model.name, role, served.model.backend.device).set(1)
            if (served.model.name, role) not in self._in_lineup:
                self._start_at_zero(served, role)
        self._in_lineup = {(served.model.name, role) for role, served in lineup.roles()}
        current = [name for name, _ in self._in_lineup]
        self._recent = list(dict.fromkeys([*current, *self._recent]))
        for segment, rate in lineup.serving.sampler.rates.items():
            self._sample_rate.labels(segment).set(rate)
        by_model = (
            self._answers,
            self._intents,
            self._inference,
            self.samples,
            self._shadow,
            self._trial_failures,
        )
        while len(self._recent) > _MODELS_KEPT:
            retired = self._recent.pop()
            for metric in by_model:
                metric.remove_by_labels({"model": retired})

    def _start_at_zero(self, served: Served, role: str) -> None:
        name = served.model.name
        self._inference.labels(name)
        if role != "serving":
            self._trial_failures.labels(name)
        if role == "shadow":
            _touch(self._shadow, [name], SEGMENTS, DIFFERENCES)
        else:
            _touch(self._answers, [name], self._topics.intents, STATUSES)
            _touch(self._intents, [name], SEGMENTS, {*served.model.spec.intents, OUT_OF_SCOPE})
            _touch(self.samples, SEGMENTS, [name])

    def _counter(self, metric: Metric, *values: Iterable[str]) -> Counter:
        """`values` are those that each label can have."""
        counter = Counter(metric.name, metric.meaning, metric.labels, registry=self.registry)
        if values:
            _touch(counter, *values)
        return counter

    def _gauge(self, metric: Metric) -> Gauge:
        return Gauge(metric.name, metric.meaning, metric.labels, registry=self.registry)

    def _histogram(self, metric: Metric, buckets: Sequence[float]) -> Histogram:
        return Histogram(metric.name, metric.meaning, metric.labels, buckets=buckets, registry=self.registry)


def _touch(counter: Counter, *values: Iterable[str]) -> None:
    for labels in itertools.product(*values):
        counter.labels(*labels)


def _kind_of(event: IntentEvent) -> tuple[object, ...]:
    """Its model, route and status, and then whether it has each of `_DIALOGUE_KINDS`."""
    context = event.context
    has_prompt = context.prompt_timestamp is not None
    return event.model, event.route, context.status, has_prompt, context.earlier_turns > 0, context.dialogue
