"""Figures as text for a terminal, in percent."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from models.evaluation import Confusion, Figures, LabelFigures

Report = Mapping[str, Figures]  # By segment.


def summary(report: Report) -> str:
    rows = [
        ["", "", "intent F1", "", "slot F1", "", "accuracy", "", "calibration"],
        ["", "examples", "micro", "macro", "micro", "macro", "frame", "referent", "error"],
    ]
    for segment, row in report.items():
        f1s = row.intent_f1.micro, row.intent_f1.macro, row.slot_f1.micro, row.slot_f1.macro
        values = *f1s, row.frame_accuracy, row.referent_accuracy, row.calibration_error
        rows.append([segment.replace("_", "-"), str(row.examples), *map(percent, values)])
    return aligned(rows)


def details(figures: Figures) -> str:
    """Each label, worst first, and the commonest confusions."""
    tables = [
        aligned(_labels("intent", figures.intents)),
        aligned(_labels("slot", figures.slots)),
        aligned(_confusions("intent", figures.intent_confusions), left=2),
        aligned(_confusions("slot", figures.slot_confusions), left=2),
    ]
    return "\n\n".join(table for table in tables if "\n" in table)


def comparison(reports: Mapping[str, Sequence[Report]]) -> str:
    """Each variant's mean over its seeds, with its relative gain over the first variant."""
    tables = []
    for average in ("micro", "macro"):
        columns = [(s, task) for s in ("contextual", "non_contextual") for task in ("intent", "slot")]
        rows = [
            [f"{average} F1", *(segment.replace("_", "-") for segment, _ in columns), "all"],
            ["", *(task for _, task in columns), "frame accuracy"],
        ]
        first: list[float | None] = []
        for variant, seeds in reports.items():
            means = [
                _mean([getattr(getattr(r[s], f"{task}_f1"), average) for r in seeds]) for s, task in columns
            ]
            means.append(_mean([report["all"].frame_accuracy for report in seeds]))
            rows.append(
                [variant, *(map(_with_gain, means, first, strict=True) if first else map(percent, means))]
            )
            first = first or means
        tables.append(aligned(rows if average == "micro" else [row[:-1] for row in rows]))
    return "\n\n".join(tables)


def costs(reports: Mapping[str, Sequence[Report]], seconds: Mapping[str, float]) -> str:
    """Each variant's scores on all the examples, beside its processor time for one."""
    rows = [["all examples", "intent accuracy", "slot F1", "microseconds each"]]
    for variant, seeds in reports.items():
        means = (_mean([getattr(r["all"], f1).micro for r in seeds]) for f1 in ("intent_f1", "slot_f1"))
        rows.append([variant, *map(percent, means), f"{1e6 * seconds[variant]:.0f}"])
    return aligned(rows)


def aligned(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """The first `left` columns are set to the left, and the rest to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(f"{cell:{'<' if n < left else '>'}{widths[n]}}" for n, cell in enumerate(row)).rstrip()
        for row in rows
    )


def _labels(kind: str, labels: Mapping[str, LabelFigures]) -> list[list[str]]:
    return [[kind, "expected", "precision", "recall", "F1"]] + [
        [printable(name), str(row.expected), *map(percent, (row.precision, row.recall, row.f1))]
        for name, row in sorted(labels.items(), key=lambda entry: entry[1].f1)
    ]


def _confusions(kind: str, confusions: Sequence[Confusion]) -> list[list[str]]:
    return [[f"expected {kind}", "predicted", "count"]] + [
        [printable(row.expected or "(none)"), printable(row.predicted or "(none)"), str(row.count)]
        for row in confusions
    ]


def printable(label: str) -> str:
    return label if label.isprintable() else repr(label)


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def percent(value: float | None) -> str:
    return "-" if value is None else f"{100 * value:.1f}"


def _with_gain(value: float | None, reference: float | None) -> str:
    return f"{percent(value)} ({value / reference - 1:+.1%})" if value and reference else percent(value)
