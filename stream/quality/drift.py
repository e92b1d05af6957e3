"""Whether recent traffic is unlike the reference, and in what.

Each trait's share is compared with the reference's at the same hours of the day, over trailing windows from
a minute to a day. It has moved only if it is significantly outside a tolerance round the reference, and the
gap is large as well. So a little traffic cannot raise an alarm by chance, nor a lot by a trifle.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from models import tally
from models.drift_reference import HOURS, Reference
from models.tally import SEGMENTS, Counted, Segment, Tally
from stream.quality.odds import Numbers
from stream.quality.timeline import DAY, HOUR, Steps, Timeline

Scope = Segment | Literal["all"]

_OF_ANSWERS = ("intent", "slot", "confidence", "unknown_words", "length", "recogniser")
WATCHED: Mapping[Scope, Sequence[str]] = {
    "contextual": (*_OF_ANSWERS, "screen_type", "referent", "context_effect"),
    "non_contextual": _OF_ANSWERS,
    "all": ("context",),
}
TOLERANCE = 1.5  # A ratio of odds.
MOST_MOVED = 5  # Named for one feature.

_EVIDENCE = 12.0  # A log likelihood ratio. At the edge of the tolerance, one look in two million passes it.
_EFFECT = 0.1  # Cohen's h: from 50% to 55%, 1% to 2.2%, or 0.25% to none.
_LEAST = 50  # Requests, on either side.
_ENOUGH = 20_000  # A window grows no further, so an alarm ends soon after its cause.
_FIRM = 3000  # An hour of the reference takes in its neighbours until it has this many.
_LENGTHS = np.unique(np.geomspace(1, 1440, 24).round().astype(int))  # In steps that had traffic.
_HOURS_APART = np.abs((np.arange(HOURS)[:, None] - np.arange(HOURS) + HOURS // 2) % HOURS - HOURS // 2)


class Moved(Struct, frozen=True):
    trait: str
    expected: float  # Its share in the reference.
    observed: float
    requests: int  # In the window that shows it best.
    since: int  # When that began.
    score: float


class Drift(Struct, frozen=True):
    segment: Scope
    feature: str
    score: float  # The lesser of significance and effect size, each over its threshold. From 1 it is drift.
    moved: list[Moved]  # Those that score at least 1, highest first.


class _Expected(NamedTuple):
    """One feature of the reference."""

    of: Numbers  # By hour.
    having: Numbers  # By hour and trait.
    traits: dict[str, int]
    blend: Numbers  # For each hour, the weight that one request of each hour has in its shares.


class Detector:
    def __init__(self, reference: Reference, tolerance: float = TOLERANCE) -> None:
        self.reference, self._tolerance = reference, tolerance
        self._expected = {
            (scope, feature): expected
            for scope, features in WATCHED.items()
            for feature in features
            if (expected := _expected(list(_by_hour(reference, scope, feature))))
        }

    def drifts(self, timeline: Timeline, now: int) -> list[Drift]:
        """For each feature of which both the reference and the last day have enough."""
        found = []
        for (scope, feature), expected in self._expected.items():
            parts = [
                timeline.steps(self.reference.model, segment, feature, now - DAY, now)
                for segment in _segments(scope)
            ]
            if (steps := _merged(list(filter(None, parts)))) and steps.of.sum() >= _LEAST:
                found.append(Drift(scope, feature, *self._compare(steps, expected)))
        return found

    def _compare(self, steps: Steps, expected: _Expected) -> tuple[float, list[Moved]]:
        sizes = steps.of.cumsum()
        last = min(int(sizes.searchsorted(_ENOUGH)), len(sizes) - 1)
        ends = np.append(_LENGTHS[last >= _LENGTHS] - 1, last)
        ends, kept = ends[sizes[ends] >= _LEAST], slice(last + 1)
        columns = expected.traits | {t: -1 for t in steps.traits if t not in expected.traits}
        places = {trait: place for place, trait in enumerate(columns)}
        counts = np.zeros((len(ends), len(columns)))
        counts[:, [places[trait] for trait in steps.traits]] = steps.having[kept].cumsum(0)[ends]
        size = sizes[ends, None]
        in_hours = (expected.blend[steps.times[kept] // HOUR % HOURS] * steps.of[kept, None]).cumsum(0)[
            ends
        ] / size
        usual = np.pad(in_hours @ expected.having, [(0, 0), (0, len(columns) - len(expected.traits))]).clip(
            0, 1
        )
        seen = (counts / size).clip(0, 1)
        scores = self._scores(seen, size, usual, 1 / (in_hours**2 @ expected.of)[:, None])
        best, traits = scores.argmax(0), list(columns)
        top = scores.max(0)
        moved = [
            Moved(
                traits[n],
                usual.item(w, n),
                seen.item(w, n),
                int(size.item(w)),
                steps.times.item(ends[w]),
                top.item(n),
            )
            for n in np.argsort(-top)[:MOST_MOVED].tolist()
            if top[n] >= 1
            for w in [best.item(n)]
        ]
        return float(top.max(initial=0)), moved

    def _scores(self, seen: Numbers, size: Numbers, usual: Numbers, usual_size: Numbers) -> Numbers:
        low, high = (
            usual * ratio / (1 + usual * (ratio - 1)) for ratio in (1 / self._tolerance, self._tolerance)
        )
        nearest = seen.clip(low, high)
        pooled = (seen * size + nearest * usual_size) / (size + usual_size)
        evidence = size * _divergence(seen, pooled) + usual_size * _divergence(nearest, pooled)
        effect = 2 * np.abs(np.arcsin(np.sqrt(seen)) - np.arcsin(np.sqrt(usual)))
        return np.asarray(np.minimum(evidence.clip(0) / _EVIDENCE, effect / _EFFECT))


def _segments(scope: Scope) -> Sequence[Segment]:
    return SEGMENTS if scope == "all" else [scope]


def _by_hour(reference: Reference, scope: Scope, feature: str) -> Iterator[Counted]:
    for hour in range(HOURS):
        total: Tally = {}
        for segment in _segments(scope):
            tally.add(total, reference.hours.get(hour, {}).get(segment, {}))
        yield total.get(feature, Counted(0, {}))


def _expected(hours: Sequence[Counted]) -> _Expected | None:
    of = np.array([hour.of for hour in hours], float)
    if of.sum() < _LEAST:
        return None
    traits = {trait: n for n, trait in enumerate(sorted({trait for hour in hours for trait in hour.having}))}
    having = np.array([[hour.having.get(trait, 0) for trait in traits] for hour in hours], float)
    within = np.array([(reach >= _HOURS_APART) @ of for reach in range(HOURS // 2 + 1)])
    is_near = (within < _FIRM).sum(0)[:, None] >= _HOURS_APART
    return _Expected(of, having, traits, is_near / (is_near @ of)[:, None])


def _merged(parts: Sequence[Steps]) -> Steps | None:
    if len(parts) < 2:
        return next(iter(parts), None)
    times = np.unique(np.concatenate([part.times for part in parts]))[::-1]
    traits = sorted({trait for part in parts for trait in part.traits})
    of, having = np.zeros(len(times)), np.zeros((len(times), len(traits)))
    for part in parts:
        rows = np.searchsorted(-times, -part.times)
        of[rows] += part.of
        having[rows[:, None], [traits.index(trait) for trait in part.traits]] += part.having
    return Steps(times, of, having, traits)


def _divergence(share: Numbers, other: Numbers) -> Numbers:
    """Kullback and Leibler's, between two coins."""
    one, two = share.clip(1e-12, 1 - 1e-12), other.clip(1e-12, 1 - 1e-12)
    return np.asarray(one * np.log(one / two) + (1 - one) * np.log((1 - one) / (1 - two)))
