"""The monitor's figures, as Prometheus reads them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from stream import metrics
from stream.core.durations import DAY, HOUR
from stream.metrics import Metric
from stream.quality.books import ALL, Books, ByModel, Figures
from stream.quality.drift import Detector, Drift
from stream.quality.scores import Estimate, TaskScores

MOST_MODELS = 4  # The busiest have series of their own. All count in `model="all"`.
CLOCKS_APART = HOUR // 2  # Other workers' may be ahead.

_Point = tuple[Metric, Sequence[str], float | None]


class _Points(Collector):
    def __init__(self, points: Iterator[_Point]) -> None:
        self._points = points

    def collect(self) -> Collection[GaugeMetricFamily]:
        families = {m: GaugeMetricFamily(m.name, m.meaning, labels=m.labels) for m in metrics.OF_THE_MONITOR}
        for metric, labels, value in self._points:
            if value is not None:
                families[metric].add_metric(labels, value)
        return families.values()


def exposition(books: Books, detector: Detector | None, own_labels: Collection[str], now: int) -> bytes:
    """`own_labels` are the served model's intents and slots."""
    return generate_latest(_Points(_points(books, detector, own_labels, now)))


def _points(
    books: Books, detector: Detector | None, own_labels: Collection[str], now: int
) -> Iterator[_Point]:
    until = now + CLOCKS_APART
    yield metrics.UPDATED, [], now / 1000
    yield metrics.UNMATCHED, [], books.ledger.unmatched()
    day = _busiest(books.figures(now - DAY, until))
    hour = _busiest(books.figures(now - HOUR, until, with_labels=False))
    # A label that no model gives is the labeller's own word. It counts in the averages, but has no series.
    named = {*own_labels, *books.timeline.traits("intent"), *books.timeline.traits("slot")}
    for model, scopes in day.items():
        for scope, figures in scopes.items():
            yield from _labelled([model, scope], figures, named if ALL in (model, scope) else ())
    for window, models in (("24h", day), ("1h", hour)):
        for model, scopes in models.items():
            for scope, figures in scopes.items():
                yield metrics.ESTIMATE, [model, scope, window], figures.estimated_accuracy
            for part, share in scopes["contextual"].context_changed.items():
                yield metrics.CONTEXT_CHANGED, [model, part, window], share
    if detector:
        yield metrics.REFERENCE, [detector.reference.model, detector.reference.source], 1
        for drift in detector.drifts(books.timeline, now, CLOCKS_APART):
            yield from _drift(drift)


def _busiest(models: ByModel) -> ByModel:
    return dict(islice(models.items(), 1 + MOST_MODELS))


def _labelled(labels: list[str], figures: Figures, named: Collection[str]) -> Iterator[_Point]:
    for kind in ("answers", "samples", "labelled"):
        yield metrics.WINDOW, [*labels, kind], getattr(figures, kind)
    yield metrics.COVERAGE, labels, figures.coverage
    yield from _bounded(metrics.REFERENT, metrics.REFERENT_BOUND, labels, figures.referent_accuracy)
    tasks: Mapping[str, TaskScores] = {"intent": figures.intent, "slot": figures.slot}
    for task, scores in tasks.items():
        yield from _bounded(metrics.F1, metrics.F1_BOUND, [*labels, task, "micro"], scores.micro)
        yield from _bounded(metrics.F1, metrics.F1_BOUND, [*labels, task, "macro"], scores.macro)
        for name, one in scores.labels.items():
            if name in named:
                own = [*labels, task, name]
                yield from _bounded(metrics.LABEL_F1, metrics.LABEL_F1_BOUND, own, one.f1)
                yield metrics.LABEL_PRECISION, own, one.precision
                yield metrics.LABEL_RECALL, own, one.recall
                yield metrics.LABEL_MENTIONS, own, one.mentions


def _bounded(value: Metric, bound: Metric, labels: list[str], estimate: Estimate | None) -> Iterator[_Point]:
    if estimate:
        yield value, labels, estimate.value
        yield bound, [*labels, "low"], estimate.low
        yield bound, [*labels, "high"], estimate.high


def _drift(drift: Drift) -> Iterator[_Point]:
    labels = [drift.segment, drift.feature]
    yield metrics.DRIFT_SCORE, labels, drift.score
    for moved in drift.moved:
        yield metrics.DRIFT_SHARE, [*labels, moved.trait, "expected"], moved.expected
        yield metrics.DRIFT_SHARE, [*labels, moved.trait, "observed"], moved.observed
