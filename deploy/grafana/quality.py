"""Is it still right, and what changed?"""

from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.models.dashboard import VariableOption

from deploy.grafana.panels import (
    SHARE,
    About,
    Panel,
    board,
    choice,
    graph,
    listing,
    monitored,
    number,
    rate,
    series,
)
from models.tally import SEGMENTS
from stream import metrics
from stream.quality.books import ALL
from stream.report.words import segment as in_words

_BOTH = "|".join(SEGMENTS)
_FROM_LABELS = "From the labels of the last 24 hours' samples. Too few labels show as no data."
_ESTIMATE = "The mean confidence in the intent. It uses no labels, and cannot see a confident mistake."
_TOP = 10


def dashboard() -> Dashboard:
    rows = {"Now": _now(), "Is it still right?": _scores(), "What changed?": _drift(), "Labels": _labels()}
    # With an "All", Grafana also escapes a name such as `cnn+memory`.
    models = choice("model", series(metrics.WINDOW, model=".+-.+")).include_all(True).all_value(ALL)
    models.current(VariableOption(True, "All", "$__all"))
    return board("deixis-quality", "deixis: model quality", "now-24h", rows).with_variable(models)


def _now() -> list[Panel]:
    by_segment = "{{segment}}"
    return [
        *(
            number(
                About(f"{task.capitalize()} F1", _FROM_LABELS, SHARE),
                {by_segment: monitored(metrics.F1, "segment", segment=_BOTH, task=task, average="micro")},
                6,
            )
            for task in ("intent", "slot")
        ),
        number(
            About("Estimated accuracy", _ESTIMATE, SHARE),
            {by_segment: monitored(metrics.ESTIMATE, "segment", segment=_BOTH, window="24h")},
            6,
        ),
        number(
            About("Features that drifted", "See *What moved*."),
            {"": f"sum({series('deixis:drift_score')} >= bool 1)"},
            3,
            bad_from=1,
        ),
        number(
            About("Age of these figures", "Since the monitor last read Kafka.", "s"),
            {"": f"time() - max({series('deixis:monitor')})"},
            3,
            bad_from=300,
        ),
    ]


def _scores() -> list[Panel]:
    def f1(task: str, segment: str) -> Panel:
        which = {"task": task, "segment": segment}
        return graph(
            About(
                f"{task.capitalize()} F1, {in_words(segment)}",
                f"{_FROM_LABELS} Dashes are 95% intervals.",
                SHARE,
            ),
            {
                "{{average}}": monitored(metrics.F1, "average", **which),
                "{{average}} {{bound}}": monitored(metrics.F1_BOUND, "average, bound", **which),
            },
            6,
        )

    def weakest(task: str) -> Panel:
        columns = {
            "F1": metrics.LABEL_F1,
            "precision": metrics.LABEL_PRECISION,
            "recall": metrics.LABEL_RECALL,
            "mentions": metrics.LABEL_MENTIONS,
        }
        # The monitor has each label's figures for each segment of all models, and each model's whole traffic.
        which = {"task": task, "model": ALL, "segment": _BOTH}
        return listing(
            About(f"{task.capitalize()}s, weakest first", f"Of all models together. {_FROM_LABELS}", SHARE),
            {name: monitored(metric, "label, segment", **which) for name, metric in columns.items()},
            counts=["mentions"],
        )

    return [
        *(f1(task, segment) for task in ("intent", "slot") for segment in SEGMENTS),
        graph(
            About("Micro F1 by model", _FROM_LABELS, SHARE),
            {"{{model}} {{task}}": series("deixis:model_f1", segment=ALL, average="micro")},
        ),
        graph(
            About("Referent accuracy", f"{metrics.REFERENT.meaning}.", SHARE),
            {
                "referent": monitored(metrics.REFERENT, "", segment=ALL),
                "referent {{bound}}": monitored(metrics.REFERENT_BOUND, "bound", segment=ALL),
            },
        ),
        graph(
            About("Estimated accuracy, last hour", _ESTIMATE, SHARE),
            {"{{segment}}": monitored(metrics.ESTIMATE, "segment", segment=_BOTH, window="1h")},
        ),
        weakest("intent"),
        weakest("slot"),
    ]


def _drift() -> list[Panel]:
    sides = {
        side: monitored(metrics.DRIFT_SHARE, "segment, feature, trait", side=side)
        for side in ("observed", "expected")
    }
    by_intent = f"sum by (intent) (increase({series(metrics.INTENTS)}[1h] @ end()))"
    return [
        graph(
            About("Drift", "From 1, a change is both significant and large. Scores are cut off at 5."),
            {"{{segment}} {{feature}}": f"clamp_max({series('deixis:drift_score')}, 5)"},
            12,
            line_at=1,
        ),
        listing(About("What moved", f"{metrics.DRIFT_SHARE.meaning}.", SHARE), sides)
        .no_value("Nothing")
        .height(8),
        graph(
            About(
                "Context changed the answer",
                "Samples of the last hour, run again without their context. It falls when screens are wrong.",
                SHARE,
            ),
            {"{{part}}": monitored(metrics.CONTEXT_CHANGED, "part", window="1h")},
            12,
        ),
        graph(
            About("The commonest intents", f"The {_TOP} commonest in its last hour.", "ops"),
            {"{{intent}}": f"{rate(metrics.INTENTS, 'intent')} and topk({_TOP}, {by_intent})"},
            12,
        ),
    ]


def _labels() -> list[Panel]:
    return [
        graph(
            About("Samples", f"{metrics.SAMPLES.meaning}.", "ops"),
            {"{{segment}}": rate(metrics.SAMPLES, "segment")},
            6,
        ),
        graph(
            About("Labelled samples", "Of the last 24 hours."),
            {"{{segment}}": monitored(metrics.WINDOW, "segment", segment=_BOTH, kind="labelled")},
            6,
        ),
        graph(
            About("Label coverage", "The share of the last 24 hours' samples that have a label.", SHARE),
            {"{{segment}}": monitored(metrics.COVERAGE, "segment", segment=_BOTH)},
            6,
        ),
        graph(
            About(
                "Labels that do not count", "Those of no recent sample, and records that could not be read."
            ),
            {
                "of no sample": monitored(metrics.UNMATCHED, ""),
                "unreadable {{topic}}": f"max by (topic) ({series(metrics.UNREADABLE)})",
            },
            6,
        ),
    ]
