"""The report for a terminal."""

from collections.abc import Sequence

from models.tables import aligned, percent, printable
from stream.quality.books import ALL, SCOPES
from stream.report import words
from stream.report.figures import Report
from stream.report.words import bounded

_BRIEF_ROWS = ("answers", "labelled", "estimated accuracy (no labels)", "intent F1, micro", "slot F1, micro")


def render(report: Report) -> str:
    heading = (
        f"{words.moment(report.since)} to {words.moment(report.until)} UTC. In percent, with 95% intervals."
    )
    parts = [
        heading,
        *_figures(report, words.ROWS),
        *_worst(report),
        _drift(report, None),
        "\n".join(report.notes),
    ]
    return "\n\n".join(filter(None, parts))


def summary(report: Report) -> str:
    return "\n\n".join([*_figures(report, _BRIEF_ROWS), _drift(report, 5)])


def _figures(report: Report, wanted: Sequence[str]) -> list[str]:
    tables = []
    for title, scopes in words.tables(report).items():
        rows = [row for row in words.rows(scopes) if row[0] in wanted]
        tables.append(aligned([[printable(title), *map(words.segment, SCOPES)], *rows]))
    return tables


def _worst(report: Report) -> list[str]:
    return [
        aligned(
            [[f"weakest {task}s", "mentions", "precision", "recall", "F1"]]
            + [
                [
                    printable(name),
                    str(one.mentions),
                    percent(one.precision),
                    percent(one.recall),
                    bounded(one.f1),
                ]
                for name, one in labels[: words.WORST]
            ]
        )
        for task, labels in words.worst(report.models[ALL]["all"]).items()
    ]


def _drift(report: Report, most: int | None) -> str:
    rows = [
        [
            words.segment(drift.segment),
            printable(words.trait(drift, moved)),
            percent(moved.expected),
            percent(moved.observed),
        ]
        for drift, moved in words.movements(report)[:most]
    ]
    table = aligned([["segment", "what moved", "was", "is"], *rows], left=2)
    return words.verdict(report) + (f"\n{table}" if rows else "")
