"""Figures and features in words, for the terminal and the page alike."""

from collections.abc import Mapping
from datetime import UTC, datetime

from models.tables import percent
from stream.quality.books import ALL, SCOPES, Figures
from stream.quality.drift import Drift, Moved, Scope
from stream.quality.scores import Estimate, LabelScores
from stream.report.figures import Report

_TRAITS = {
    "intent": "the intent {}",
    "unsure_intent": "the intent {}, unsure",
    "slot": "the slot {}",
    "confidence": "confidence {}",
    "unknown_words": "unknown words: {}",
    "length": "{} words long",
    "recogniser": "the recogniser's confidence {}",
    "screen_type": "a screen of {}",
    "referent": "a referent {}",
    "context_effect": "context changed the {}",
    "context": "came with a {}",
}
ROWS = (
    "answers",
    "samples",
    "labelled",
    "label coverage",
    "estimated accuracy (no labels)",
    "intent F1, micro",
    "intent F1, macro",
    "slot F1, micro",
    "slot F1, macro",
    "referent accuracy",
    "context changed the intent",
    "context changed the answer",
)
WORST, STRONGEST = 8, 12  # Labels and movements that are listed at first sight.


def bounded(estimate: Estimate | None) -> str:
    return (
        f"{percent(estimate.value)} ({percent(estimate.low)}-{percent(estimate.high)})" if estimate else "-"
    )


def moment(time: int) -> str:
    return f"{datetime.fromtimestamp(time // 1000, UTC):%Y-%m-%d %H:%M}"


def segment(scope: str) -> str:
    return scope.replace("_", "-")


def rows(scopes: Mapping[Scope, Figures]) -> list[tuple[str, ...]]:
    return list(zip(ROWS, *(_column(scopes[scope]) for scope in SCOPES), strict=True))


def _column(figures: Figures) -> list[str]:
    """A cell for each of `ROWS`."""
    intent, slot = figures.intent, figures.slot
    return [
        *(f"{count:,}" for count in (figures.answers, figures.samples, figures.labelled)),
        *map(percent, (figures.coverage, figures.estimated_accuracy)),
        *map(bounded, (intent.micro, intent.macro, slot.micro, slot.macro, figures.referent_accuracy)),
        *(percent(figures.context_changed.get(part)) for part in ("intent", "answer")),
    ]


def tables(report: Report) -> dict[str, dict[Scope, Figures]]:
    """By title. A lone model's figures are those of all."""
    models = {name: scopes for name, scopes in report.models.items() if name != ALL}
    return models if len(models) == 1 else {"all models": report.models[ALL], **models}


def worst(figures: Figures) -> dict[str, list[tuple[str, LabelScores]]]:
    """By task, the weakest first."""
    tasks = {"intent": figures.intent.labels, "slot": figures.slot.labels}
    return {
        task: sorted(labels.items(), key=lambda entry: entry[1].f1.value)
        for task, labels in tasks.items()
        if labels
    }


def movements(report: Report) -> list[tuple[Drift, Moved]]:
    """The strongest first."""
    found = [(drift, moved) for drift in report.drift for moved in drift.moved]
    return sorted(found, key=lambda movement: -movement[1].score)


def trait(drift: Drift, moved: Moved) -> str:
    return _TRAITS[drift.feature].format(moved.trait)


def verdict(report: Report) -> str:
    if not report.reference or not report.drift:
        return "Drift is not measured."
    against = "the examples in the bundle" if report.reference.source == "examples" else "earlier traffic"
    drifted = sum(drift.score >= 1 for drift in report.drift)
    return f"{drifted or 'None'} of {len(report.drift)} features drifted from {against}."
