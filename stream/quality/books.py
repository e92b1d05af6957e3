"""Samples, labels and tallies in, and figures out: for the worker's monitor and `deixis report` alike."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from models import tally
from models.tally import SEGMENTS, Counted, Segment, Tally
from stream.core.events import BadRecord
from stream.quality import records, scores
from stream.quality.drift import Scope
from stream.quality.ledger import Arrived, Ledger
from stream.quality.records import Kind, Label, Raw, Sample, Tallied
from stream.quality.scores import Estimate, Outcomes, TaskScores
from stream.quality.timeline import Timeline

ALL = "all"  # In place of a model or a segment.
SCOPES: tuple[Scope, ...] = (*SEGMENTS, "all")

_OF_DESIGNS = "intent", "sampled"


class Figures(Struct, frozen=True):
    """Of one model or all, in one segment or both. Each is None where too little supports it."""

    answers: int
    samples: int
    labelled: int
    coverage: float | None  # The share of samples that have a label.
    estimated_accuracy: float | None  # The mean confidence in the intent. It needs no labels.
    intent: TaskScores
    slot: TaskScores
    referent_accuracy: Estimate | None
    context_changed: dict[str, float]  # How often it changed the `intent`, and any part of the `answer`.


ByModel = dict[str, dict[Scope, Figures]]


class Books:
    def __init__(self, span: int, end: int | None = None) -> None:
        """Tallies are kept for the last `span` milliseconds, up to any `end`."""
        self.ledger, self.timeline, self.end = Ledger(), Timeline(span), end
        self._designs = Timeline(span)  # With a design in the place of each model.

    def add(self, kind: Kind, raws: Iterable[Raw]) -> list[tuple[int, BadRecord]]:
        """Gives the place of each record that cannot be read, and why."""
        refused: list[tuple[int, BadRecord]] = []
        if kind is Sample:
            self.ledger.add_samples(sample for sample, _ in records.decode_all(Sample, raws, refused))
        elif kind is Label:
            labels = records.decode_all(Label, raws, refused)
            self.ledger.add_labels(Arrived(label, raw.time, raw.place) for label, raw in labels)
        else:
            for tallied, _ in records.decode_all(Tallied, raws, refused):
                if tallied.time <= (self.end or tallied.time):
                    self.timeline.add(tallied.model, tallied.time, tallied.segments)
                    if tallied.design:
                        self._designs.add(tallied.design, tallied.time, tallied.segments, _OF_DESIGNS)
        return refused

    def forget_before(self, time: int) -> None:
        self.ledger.forget_before(time)
        self.timeline.forget_before(time)
        self._designs.forget_before(time)

    def earliest(self, since: int, until: int) -> int:
        """When traffic began, between these times."""
        found = [self.ledger.earliest(since), self.timeline.earliest(since, until)]
        return max(since, min((time for time in found if time is not None), default=until + 1))

    def figures(self, since: int, until: int, with_labels: bool = True) -> ByModel:
        """By model, `ALL` first and then the busiest, for what was answered between these times."""
        outcomes = self.ledger.outcomes(since, until) if with_labels else {}
        sampled = self.ledger.sampled(since, until)
        features = "intent", "expected_right", "context_effect"
        tallies = {
            (model, segment): each for model, segment, each in self.timeline.totals(since, until, *features)
        }
        answers_per_sample = {
            (design, segment, intent): each["intent"].having.get(intent, 0) / count
            for design, segment, each in self._designs.totals(since, until, *_OF_DESIGNS)
            if len(each) == len(_OF_DESIGNS)
            for intent, count in each["sampled"].having.items()
            if count and each["intent"].having.get(intent, 0) >= count
        }

        def of(model: str, scope: Scope) -> Figures:
            total: Tally = {}
            for each in _within(tallies, model, scope):
                tally.add(total, each)
            own = {o: n for o, n in outcomes.items() if model in (ALL, o.model) and scope in (ALL, o.segment)}
            return _figures(own, answers_per_sample, total, sum(_within(sampled, model, scope)))

        found = {ALL: {scope: of(ALL, scope) for scope in SCOPES}}
        models = sorted({model for model, _ in [*sampled, *tallies]})
        for model in models:
            found[model] = found[ALL] if len(models) == 1 else {scope: of(model, scope) for scope in SCOPES}
        return dict(
            sorted(found.items(), key=lambda entry: (-entry[1]["all"].answers, -entry[1]["all"].samples))
        )


def _within[Value](values: Mapping[tuple[str, Segment], Value], model: str, scope: Scope) -> list[Value]:
    return [value for key, value in values.items() if model in (ALL, key[0]) and scope in (ALL, key[1])]


def _figures(
    outcomes: Outcomes, answers_per_sample: Mapping[scores.Stratum, float], total: Tally, samples: int
) -> Figures:
    labelled = sum(outcomes.values())
    return Figures(
        answers=round(total["intent"].of) if "intent" in total else 0,
        samples=samples,
        labelled=labelled,
        coverage=labelled / samples if samples else None,
        estimated_accuracy=_shares(total.get("expected_right")).get("intent"),
        intent=scores.intent_scores(outcomes, answers_per_sample),
        slot=scores.slot_scores(outcomes),
        referent_accuracy=scores.referent_accuracy(outcomes),
        context_changed=_shares(total.get("context_effect")),
    )


def _shares(counted: Counted | None) -> dict[str, float]:
    if not counted or counted.of < scores.LEAST_LABELS:
        return {}
    return {trait: min(1.0, count / counted.of) for trait, count in counted.having.items()}
