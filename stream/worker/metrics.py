"""Every metric. Each is updated once a batch, and no label holds anything that a device sent."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter

import numpy as np
from aiokafka import TopicPartition
from numpy.typing import ArrayLike
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

from stream.core.events import CAUSES, FEEDS, Feed
from stream.core.join import STATUSES
from stream.core.routing import IntentEvent
from stream.worker.joiner import Batch
from stream.worker.topics import Topics

_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 30.0, 60.0, 600.0)
_DIALOGUE_FIELDS = {"prompt": "prompt_timestamp", "turns": "earlier_turns", "degraded": "dialogue"}


class _BulkHistogram(Collector):
    """A histogram of seconds that takes many observations in one call."""

    def __init__(self, name: str, description: str, registry: CollectorRegistry) -> None:
        self._name, self._description = name, description
        self._counts, self._sum = np.zeros(len(_SECONDS) + 1, np.int64), 0.0
        registry.register(self)

    def observe(self, values: ArrayLike) -> None:
        seconds = np.maximum(values, 0)
        self._counts += np.bincount(np.searchsorted(_SECONDS, seconds), minlength=len(self._counts))
        self._sum += seconds.sum()

    def collect(self) -> Iterator[HistogramMetricFamily]:
        buckets = zip([*map(str, _SECONDS), "+Inf"], self._counts.cumsum().tolist(), strict=True)
        yield HistogramMetricFamily(self._name, self._description, list(buckets), self._sum)


class Metrics:
    def __init__(self, topics: Topics) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        self._answers = Counter(
            "deixis_utterances", "Utterances answered.", ["route", "context_status"], registry=registry
        )
        self._dialogues = Counter(
            "deixis_dialogue_context",
            "Answers that had a prompt, had earlier turns, or may have lacked either.",
            ["kind"],
            registry=registry,
        )
        self._dead_letters = Counter(
            "deixis_dead_letters",
            "Records sent to the dead-letter topic.",
            ["topic", "cause"],
            registry=registry,
        )
        self.skipped = Counter(
            "deixis_skipped_records",
            "Records that Kafka removed before they were read.",
            ["topic", "cause"],
            registry=registry,
        )
        self._too_late = {
            feed: Counter(
                f"deixis_late_{feed}",
                f"{feed.title()} that arrived after an answer which would have used them.",
                registry=registry,
            )
            for feed in FEEDS
        }
        self.rebalances = Counter(
            "deixis_rebalances", "Times that partitions were assigned.", registry=registry
        )
        self._latency = _BulkHistogram(
            "deixis_latency_seconds", "From fetching an utterance to Kafka confirming its answer.", registry
        )
        self._age = _BulkHistogram(
            "deixis_answer_age_seconds",
            "From an utterance's record time to Kafka confirming its answer.",
            registry,
        )
        self._batch_size = Histogram(
            "deixis_batch_size",
            "Utterances in a batch.",
            buckets=[2**n for n in range(13)],
            registry=registry,
        )
        self.inference = Histogram(
            "deixis_inference_seconds", "The model's time for a batch.", buckets=_SECONDS, registry=registry
        )
        self._lag = Gauge(
            "deixis_lag_records",
            "Records not yet finished, in each partition that this worker owns.",
            ["topic", "partition"],
            registry=registry,
        )
        self._redis_up = Gauge(
            "deixis_redis_up", "0 while context cannot be stored or read.", registry=registry
        )
        self._model = Gauge(
            "deixis_model_info", "The model being served, and where.", ["model", "device"], registry=registry
        )
        for route, status in itertools.product(topics.intents, STATUSES):
            self._answers.labels(route, status)
        for kind in _DIALOGUE_FIELDS:
            self._dialogues.labels(kind)
        for topic, cause in itertools.product(topics.inputs, CAUSES):
            self._dead_letters.labels(topic, cause)
        for topic, removal in itertools.product(topics.inputs, ("deleted", "compacted")):
            self.skipped.labels(topic, removal)

    def delivered(self, batch: Batch, events: Sequence[IntentEvent], now: float, wall_time: float) -> None:
        _count(self._dead_letters, [(letter.record.topic, letter.cause) for letter in batch.dead_letters])
        if events:
            _count(self._answers, [(event.route, event.context.status) for event in events])
            contexts = [event.context for event in events]
            for kind, field in _DIALOGUE_FIELDS.items():
                self._dialogues.labels(kind).inc(sum(map(bool, map(attrgetter(field), contexts))))
            self._batch_size.observe(len(events))
            arrivals = np.repeat([s.arrived for s in batch.slices], [len(s.utterances) for s in batch.slices])
            self._latency.observe(now - arrivals)
            self._age.observe(wall_time - np.array([r.utterance.record_time for r in batch.requests]) / 1000)

    def take_too_late(self, counts: collections.Counter[Feed]) -> None:
        while counts:
            feed, count = counts.popitem()
            self._too_late[feed].inc(count)

    def set_state(
        self, lag: Mapping[TopicPartition, int], model: str, device: str, redis_is_up: bool
    ) -> None:
        self._redis_up.set(redis_is_up)
        self._lag.clear()
        for partition, records in lag.items():
            self._lag.labels(*partition).set(records)
        self._model.clear()
        self._model.labels(model, device).set(1)


def _count(counter: Counter, labels: Iterable[tuple[str, str]]) -> None:
    for values, count in collections.Counter(labels).items():
        counter.labels(*values).inc(count)
