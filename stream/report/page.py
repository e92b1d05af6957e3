"""The report as one HTML page that loads nothing else and runs no script."""

from pathlib import Path

import jinja2

from stream.quality.books import ALL, SCOPES
from stream.report import plots, words
from stream.report.figures import Report


def render(report: Report) -> str:
    source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    scores = [{(d.segment, d.feature): d for d in period.drift} for period in report.periods]
    return environment.from_string(source).render(
        report=report,
        words=words,
        zip=zip,
        scopes=SCOPES,
        whole=report.models[ALL],
        plots=plots.of(report.periods),
        history={
            key: [each.get(key) for each in scores]
            for key in dict.fromkeys(k for each in scores for k in each)
        },
    )
