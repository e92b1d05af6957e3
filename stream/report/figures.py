"""The monitor's figures for any window, and how they moved within it."""

from contextlib import closing
from typing import Literal

from msgspec import Struct

from models.drift_reference import Reference
from stream.archive import Archive
from stream.core.durations import DAY
from stream.quality.books import ALL, Books, ByModel
from stream.quality.drift import Detector, Drift, Scope
from stream.quality.records import Label, Sample, Tallied
from stream.quality.scores import Estimate

_PERIODS = 24


class Glance(Struct, frozen=True):
    answers: int
    estimated_accuracy: float | None
    intent_accuracy: Estimate | None  # Which is micro F1.
    context_changed: dict[str, float]


class Period(Struct, frozen=True):
    since: int
    until: int
    segments: dict[Scope, Glance]
    drift: list[Drift]  # As it stood at the end.


class Against(Struct, frozen=True):
    model: str
    source: Literal["examples", "traffic"]


class Report(Struct, frozen=True):
    since: int
    until: int
    models: ByModel
    reference: Against | None
    drift: list[Drift]  # At the end of the window.
    periods: list[Period]  # From the first that had any traffic.
    unmatched_labels: int
    notes: list[str]


def report(archive: Archive, since: int, until: int, reference: Reference | None, tolerance: float) -> Report:
    books = Books(max(DAY, until - since), until)
    with closing(books.ledger):
        archive.read([Label, Sample], since, books.add)
        archive.read([Tallied], min(since, until - DAY), books.add)  # Drift may look back a day.
        detector = Detector(reference, tolerance) if reference else None
        models = books.figures(since, until)
        drift = detector.drifts(books.timeline, until) if detector else []
        return Report(
            since,
            until,
            models,
            Against(reference.model, reference.source) if reference else None,
            drift,
            _periods(books, detector, since, until),
            books.ledger.unmatched(),
            _notes(archive, books, since, models, reference),
        )


def _periods(books: Books, detector: Detector | None, since: int, until: int) -> list[Period]:
    """Each is a whole number of the timeline's steps, so none shares a tally with another."""
    step = books.timeline.step
    first, last = books.earliest(since, until) // step, until // step
    length = -(-(last + 1 - first) // _PERIODS)
    periods = []
    for start in range(first, last + 1, length) if first <= last else ():
        begins, ends = max(since, start * step), min(until, (start + length) * step - 1)
        segments = {
            scope: Glance(each.answers, each.estimated_accuracy, each.intent.micro, each.context_changed)
            for scope, each in books.figures(begins, ends)[ALL].items()
        }
        periods.append(
            Period(begins, ends, segments, detector.drifts(books.timeline, ends) if detector else [])
        )
    return periods


def _notes(
    archive: Archive, books: Books, since: int, models: ByModel, reference: Reference | None
) -> list[str]:
    notes, whole = [], models[ALL]["all"]
    if archive.files is not None and (earlier := sum(books.ledger.sampled(0, since - 1).values())):
        notes.append(f"{earlier:,} earlier samples are left out: more --hours would take them in.")
    if not whole.answers and not whole.samples:
        notes.append("Nothing was answered in this time.")
    elif archive.files is not None and Tallied not in archive.files:
        notes.append("Answers, the estimate and drift come from tallies: give --tallies.")
    elif not reference:
        notes.append("The bundle has no reference, so drift is not measured: `deixis reference` makes one.")
    elif reference.model not in models:
        notes.append(
            f"Drift is not measured, since {reference.model} gave none of these answers: give --model."
        )
    if unmatched := books.ledger.unmatched():
        notes.append(f"{unmatched:,} labels are not counted, being of no sample that was read.")
    return notes
