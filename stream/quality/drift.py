"""Whether recent traffic is unlike the reference, and in what.

Each trait's share is compared with the reference's at the same hours of the day, over trailing windows from
a minute to a day. `shifts` says whether it has moved.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from models import tally
from models.arrays import Numbers
from models.drift_reference import HOURS, Reference
from models.tally import SEGMENTS, Counted, Segment, Tally
from stream.core.durations import DAY, HOUR
from stream.quality import shifts
from stream.quality.shifts import Shares
from stream.quality.timeline import Steps, Timeline

Scope = Segment | Literal["all"]

TOLERANCE = 1.5  # A ratio of odds.


class _Way(NamedTuple):
    """How a feature is judged."""

    named: int = 1  # The most traits that are named. Marks on one scale all say the same.
    together: int = 1  # The most that count together, where no request has two of them.
    slack: float = 1.0  # Its power of the tolerance. Some hardly follow what people ask for that day.


_OF_ANSWERS = {
    "intent": _Way(named=5, together=5),
    "unsure_intent": _Way(named=5, together=5),
    "slot": _Way(named=5),
    "confidence": _Way(slack=0.5),
    "unknown_words": _Way(),
    "length": _Way(),
    "recogniser": _Way(slack=0.5),
}
_OF_CONTEXT = {"screen_type": _Way(named=5), "referent": _Way(), "context_effect": _Way()}
_WATCHED: Mapping[Scope, Mapping[str, _Way]] = {
    "contextual": _OF_ANSWERS | _OF_CONTEXT,
    "non_contextual": _OF_ANSWERS,
    "all": {"context": _Way(named=2), "recogniser": _OF_ANSWERS["recogniser"]},
}

_LEAST = 50  # Requests, on either side.
_ENOUGH = 20_000  # A window grows no further: it already shows any large change.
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
    traits: list[str]
    blend: Numbers  # For each hour, the weight that one request of each hour has in its shares.


class Detector:
    def __init__(self, reference: Reference, tolerance: float = TOLERANCE) -> None:
        self.reference, self._tolerance = reference, tolerance
        self._expected = {
            (scope, feature): expected
            for scope, features in _WATCHED.items()
            for feature in features
            if (expected := _expected(list(_by_hour(reference, scope, feature))))
        }

    def drifts(self, timeline: Timeline, now: int, ahead: int = 0) -> list[Drift]:
        """For each feature of which both the reference and the last day have enough."""
        found = []
        for (scope, feature), expected in self._expected.items():
            parts = [
                timeline.steps(self.reference.model, segment, feature, now - DAY, now + ahead)
                for segment in _segments(scope)
            ]
            if (steps := _merged(list(filter(None, parts)))) and steps.of.sum() >= _LEAST:
                way = _WATCHED[scope][feature]
                found.append(Drift(scope, feature, *_compare(steps, expected, way, self._tolerance)))
        return found


def _compare(steps: Steps, expected: _Expected, way: _Way, tolerance: float) -> tuple[float, list[Moved]]:
    """The arrays have a row for each window and a column for each trait."""
    sizes = steps.of.cumsum()
    last = min(int(sizes.searchsorted(_ENOUGH)), len(sizes) - 1)
    ends = np.append(_LENGTHS[last >= _LENGTHS] - 1, last)
    ends, kept = ends[sizes[ends] >= _LEAST], slice(last + 1)
    traits = list(dict.fromkeys([*expected.traits, *steps.traits]))
    columns, size = {trait: n for n, trait in enumerate(traits)}, sizes[ends, None]
    seen, usual = np.zeros((2, len(ends), len(traits)))
    seen[:, [columns[trait] for trait in steps.traits]] = steps.having[kept].cumsum(0)[ends] / size
    weights = expected.blend[steps.times[kept] // HOUR % HOURS] * steps.of[kept, None]
    in_hours = weights.cumsum(0)[ends] / size
    usual[:, : len(expected.traits)] = in_hours @ expected.having
    seen, usual, usual_size = seen.clip(0, 1), usual.clip(0, 1), 1 / (in_hours**2 @ expected.of)[:, None]
    scores = shifts.scores(Shares(seen, size), Shares(usual, usual_size), tolerance**way.slack, way.together)
    top, moved = scores.max(0), []
    for n in np.argsort(-top)[: way.named].tolist():
        if top[n] >= 1:
            row = int(scores[:, n].argmax())
            window = int(size.item(row)), steps.times.item(ends[row])
            moved.append(Moved(traits[n], usual.item(row, n), seen.item(row, n), *window, top.item(n)))
    return float(top.max(initial=0)), moved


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
    traits = sorted({trait for hour in hours for trait in hour.having})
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
