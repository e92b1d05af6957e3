"""F1 over all traffic, estimated from labelled samples.

A mistake weighs the inverse of its sample's inclusion probability. How often each intent was predicted is
known exactly, so only the mistakes are estimated, and the rest of its answers are right. Slots and referents
are weighed whole. Labelled samples are taken to be a random part of their predicted intent's samples, among
those of one design: the same model, rates and reference.

With everything sampled, each weight is 1 and the figures are those of `deixis evaluate`.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from models.arrays import Numbers
from models.schema import Span
from models.tally import Segment

LEAST_LABELS = 20  # With fewer, a figure is not given.
LEAST_MENTIONS = 10  # The same for one intent or slot: the times that it was predicted or expected.
_Z = 1.96

Stratum = tuple[str, Segment, str]  # A design, a segment and a predicted intent.


class Mention(NamedTuple):
    label: str
    right: int
    predicted: int
    expected: int


class Outcome(Struct, frozen=True, array_like=True):
    """One sample set against its label."""

    model: str
    design: str
    segment: Segment
    probability: float
    predicted: str
    expected: str
    slots: tuple[Mention, ...] | None  # None where they are not labelled.
    is_referent_right: bool | None


Outcomes = Mapping[Outcome, int]


class Estimate(Struct, frozen=True):
    value: float
    low: float  # Of a 95% interval.
    high: float


class LabelScores(Struct, frozen=True):
    f1: Estimate
    precision: float | None
    recall: float | None
    mentions: int


class TaskScores(Struct, frozen=True):
    labelled: int
    micro: Estimate | None = None
    macro: Estimate | None = None  # The mean over labels that were expected or predicted.
    labels: dict[str, LabelScores] = {}


class _Part(NamedTuple):
    """What one sample adds to one label's totals."""

    label: str
    mentions: int
    right: float
    predicted: float
    expected: float


def slot_mentions(predicted: Iterable[Span], expected: Iterable[Span]) -> tuple[Mention, ...]:
    got, wanted = set(predicted), set(expected)
    counts = [Counter(label for label, _, _ in spans) for spans in (got & wanted, got, wanted)]
    return tuple(Mention(label, *(each[label] for each in counts)) for label in sorted(counts[1] | counts[2]))


def intent_scores(outcomes: Outcomes, answers_per_sample: Mapping[Stratum, float]) -> TaskScores:
    """Where a stratum's answers were not counted, a sample stands for as many as it weighs."""

    def parts(outcome: Outcome) -> list[_Part]:
        weight = 1 / outcome.probability
        answers = answers_per_sample.get((outcome.design, outcome.segment, outcome.predicted), weight)
        if outcome.predicted == outcome.expected:
            return [_Part(outcome.predicted, 1, answers, answers, answers)]
        rest = answers - weight
        return [_Part(outcome.predicted, 1, rest, answers, rest), _Part(outcome.expected, 1, 0, 0, weight)]

    return _scores([(times, parts(outcome)) for outcome, times in outcomes.items()])


def slot_scores(outcomes: Outcomes) -> TaskScores:
    return _scores(
        [
            (times, [_weighed(mention, outcome) for mention in outcome.slots])
            for outcome, times in outcomes.items()
            if outcome.slots is not None
        ]
    )


def referent_accuracy(outcomes: Outcomes) -> Estimate | None:
    return _scores(
        [
            (times, [_weighed(Mention("", outcome.is_referent_right, 1, 1), outcome)])
            for outcome, times in outcomes.items()
            if outcome.is_referent_right is not None
        ]
    ).micro


def _weighed(mention: Mention, outcome: Outcome) -> _Part:
    label, right, predicted, expected = mention
    chance = outcome.probability
    return _Part(label, max(predicted, expected), right / chance, predicted / chance, expected / chance)


def _scores(samples: Sequence[tuple[int, Sequence[_Part]]]) -> TaskScores:
    """Each comes with how many were like it. A variance is that of the figure's linear approximation."""
    labelled = sum(times for times, _ in samples)
    names: dict[str, int] = {}
    table = [
        (row, names.setdefault(part.label, len(names)), *part[1:])
        for row, (_, parts) in enumerate(samples)
        for part in parts
    ]
    if labelled < LEAST_LABELS or not table:
        return TaskScores(labelled)
    columns, times = np.array(table, float).T, np.array([times for times, _ in samples])
    (row, label), (mentions, right, predicted, expected) = columns[:2].astype(int), columns[2:]

    def by_label(values: Numbers) -> Numbers:
        return np.bincount(label, times[row] * values).astype(float)

    def variance(influences: Numbers) -> float:
        return float(times @ np.bincount(row, influences, len(times)) ** 2)

    support, hits, got = by_label(mentions), by_label(right), by_label(predicted)
    if support.sum() < LEAST_MENTIONS:
        return TaskScores(labelled)
    total = by_label(predicted + expected).sum()
    micro = max(0.0, 2 * hits.sum() / total)
    # One heavy mistake can outweigh all of a rare intent's answers.
    missed, hits = by_label(expected - right), hits.clip(0)
    sizes = got + hits + missed
    f1, counted = 2 * hits / sizes, predicted + expected
    on_label = (2 * right - f1[label] * counted) / sizes[label]
    share = (predicted + expected - right) / (got + missed)[label]
    variances, effective_sizes = by_label(on_label**2), 1 / by_label(share**2)
    labels = {
        name: LabelScores(
            _estimate(f1[n], variances[n], effective_sizes[n]),
            float(hits[n] / got[n]) if got[n] else None,
            float(hits[n] / (hits[n] + missed[n])) if hits[n] + missed[n] else None,
            int(support[n]),
        )
        for name, n in sorted(names.items())
        if support[n] >= LEAST_MENTIONS
    }
    on_micro, micro_share = (
        (2 * right - micro * counted) / total,
        share * (got + missed)[label] / (got + missed).sum(),
    )
    # Most samples hold none of the heavy mistakes that cost a rare label dearly, so allow for one more.
    heaviest = (predicted + expected - right).max()
    unseen = np.mean((f1 * heaviest / (sizes + heaviest)) ** 2) / len(f1) ** 2
    return TaskScores(
        labelled,
        _estimate(micro, variance(on_micro), 1 / variance(micro_share)),
        _estimate(f1.mean(), variance(on_label / len(f1)) + unseen, 1 / variance(share / len(f1))),
        labels,
    )


def _estimate(value: float, variance: float, effective_size: float) -> Estimate:
    """Wilson's interval, for the number of plain samples that would give this variance."""
    value = min(float(value), 1.0)
    size = float(value * (1 - value) / variance if variance > 1e-18 and 0 < value < 1 else effective_size)
    shrink = _Z**2 / size
    centre = (value + shrink / 2) / (1 + shrink)
    half = _Z * sqrt(value * (1 - value) / size + shrink / (4 * size)) / (1 + shrink)
    return Estimate(value, max(0.0, min(value, centre - half)), min(1.0, max(value, centre + half)))
