"""The page's plots, as SVG. They hold only numbers and fixed words."""

import base64
import io
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure

from models.tally import SEGMENTS
from stream.report import words
from stream.report.figures import Period

_COLOURS = {"contextual": "#0b6bcb", "non_contextual": "#c2570c", "intent": "#0b6bcb", "answer": "#6b7785"}

_Draw = Callable[[Axes, Sequence[float], Sequence[Period]], None]


def of(periods: Sequence[Period]) -> dict[str, str]:
    """By title, each as a data URL. One with nothing to show is left out."""
    drawers = {
        "Intent accuracy from labels, with 95% intervals": _accuracy,
        "Estimated accuracy, from confidence alone": _estimate,
        "How often the context changed the answer": _context,
        "Answers a minute": _traffic,
    }
    return {title: plot for title, draw in drawers.items() if periods and (plot := _plot(draw, periods))}


def _plot(draw: _Draw, periods: Sequence[Period]) -> str | None:
    figure = Figure((5.6, 2.5), layout="constrained")
    axes = figure.subplots()
    draw(axes, [_day((period.since + period.until) // 2) for period in periods], periods)
    if not any(np.isfinite(np.asarray(line.get_ydata())).any() for line in axes.lines):
        return None
    axes.set_xlim(_day(periods[0].since), _day(periods[-1].until + 1000))
    axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))  # type: ignore[no-untyped-call]
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.grid(axis="y", color="#e3e7ec")
    axes.tick_params(length=0, labelsize=9, labelcolor="#4a5562")
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _day(time: int) -> float:
    return float(date2num(datetime.fromtimestamp(time / 1000, UTC)))  # type: ignore[no-untyped-call]


def _line(
    axes: Axes, times: Sequence[float], name: str, values: Sequence[float | None], scale: float = 100
) -> None:
    label = words.segment(name) if name in SEGMENTS else {"intent": "the intent", "answer": "any part"}[name]
    axes.plot(
        times, scale * np.array(values, float), color=_COLOURS[name], marker="o", markersize=3, label=label
    )
    if scale == 100:
        axes.yaxis.set_major_formatter("{x:g}%")


def _accuracy(axes: Axes, times: Sequence[float], periods: Sequence[Period]) -> None:
    for segment in SEGMENTS:
        found = [period.segments[segment].intent_accuracy for period in periods]
        _line(axes, times, segment, [each.value if each else None for each in found])
        low, high = (
            100 * np.array([(each.low, each.high) if each else (None, None) for each in found], float).T
        )
        axes.vlines(times, low, high, color=_COLOURS[segment], alpha=0.22, linewidth=5)


def _estimate(axes: Axes, times: Sequence[float], periods: Sequence[Period]) -> None:
    for segment in SEGMENTS:
        _line(axes, times, segment, [period.segments[segment].estimated_accuracy for period in periods])


def _context(axes: Axes, times: Sequence[float], periods: Sequence[Period]) -> None:
    for part in ("intent", "answer"):
        _line(
            axes, times, part, [period.segments["contextual"].context_changed.get(part) for period in periods]
        )
    axes.set_ylim(bottom=0)


def _traffic(axes: Axes, times: Sequence[float], periods: Sequence[Period]) -> None:
    if any(period.segments["all"].answers for period in periods):
        for segment in SEGMENTS:
            rates = [p.segments[segment].answers / max(p.until - p.since, 10_000) for p in periods]
            _line(axes, times, segment, rates, scale=60_000)
        axes.set_ylim(bottom=0)
