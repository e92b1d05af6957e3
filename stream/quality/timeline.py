"""Tallies by model, segment, feature and time, for a fixed span up to the present."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.arrays import Numbers
from models.tally import Counted, Segment, Tally
from stream.core.durations import HOUR, MINUTE

_MOST_STEPS = 1440
_MOST_TRAITS = 2000  # Of one feature. A model with more labels has the rest left out.


class Steps(NamedTuple):
    """One feature's counts, a row for each step that had any, newest first."""

    times: NDArray[np.int64]  # When each began.
    of: Numbers
    having: Numbers  # A column for each trait.
    traits: list[str]


class _Series:
    """A ring of rows. Column 0 is `of`."""

    def __init__(self, steps: int) -> None:
        self.stamps, self.counts = np.full(steps, -1), np.zeros((steps, 8), np.float32)
        self.columns: dict[str, int] = {}

    def add(self, step: int, counted: Counted) -> None:
        row = step % len(self.stamps)
        if self.stamps[row] > step:
            return
        if self.stamps[row] < step:
            self.stamps[row], self.counts[row] = step, 0
        for trait in counted.having.keys() - self.columns.keys():
            if len(self.columns) < _MOST_TRAITS:
                self.columns[trait] = 1 + len(self.columns)
        if (width := 1 + len(self.columns)) > self.counts.shape[1]:
            self.counts = np.pad(self.counts, [(0, 0), (0, width * 5 // 4 - self.counts.shape[1])])
        having = {self.columns[trait]: n for trait, n in counted.having.items() if trait in self.columns}
        self.counts[row, [0, *having]] += [counted.of, *having.values()]


class Timeline:
    def __init__(self, span: int) -> None:
        self.step = MINUTE * -(-span // (MINUTE * _MOST_STEPS))
        self._steps = span // self.step + 1 + HOUR // self.step  # With room for a clock that is ahead.
        self._series: dict[tuple[str, Segment], dict[str, _Series]] = {}

    def add(
        self, model: str, time: int, tallies: Mapping[Segment, Tally], only: Collection[str] = ()
    ) -> None:
        for segment, tally in tallies.items():
            features = self._series.setdefault((model, segment), {})
            for feature in tally.keys() & (only or tally):
                if feature not in features:
                    features[feature] = _Series(self._steps)
                features[feature].add(time // self.step, tally[feature])

    def forget_before(self, time: int) -> None:
        """Frees the models that have answered nothing since."""
        self._series = {
            key: features
            for key, features in self._series.items()
            if any(series.stamps.max() >= time // self.step for series in features.values())
        }

    def earliest(self, since: int, until: int) -> int | None:
        found = (self.steps(*key, "intent", since, until) for key in self._series)
        return min((steps.times.item(-1) for steps in found if steps), default=None)

    def traits(self, feature: str) -> set[str]:
        return {trait for own in self._series.values() if feature in own for trait in own[feature].columns}

    def steps(self, model: str, segment: Segment, feature: str, since: int, until: int) -> Steps | None:
        """Those that hold any time from `since` to `until`."""
        if not (series := self._series.get((model, segment), {}).get(feature)):
            return None
        stamps = series.stamps
        rows = np.flatnonzero((stamps >= max(0, since // self.step)) & (stamps <= until // self.step))
        rows = rows[np.argsort(-stamps[rows])]
        counts = series.counts[rows, : 1 + len(series.columns)].astype(float)
        steps = Steps(stamps[rows] * self.step, counts[:, 0], counts[:, 1:], list(series.columns))
        return steps if len(rows) else None

    def totals(self, since: int, until: int, *features: str) -> Iterator[tuple[str, Segment, Tally]]:
        for model, segment in self._series:
            tally = {
                feature: Counted(
                    float(steps.of.sum()), dict(zip(steps.traits, steps.having.sum(0).tolist(), strict=True))
                )
                for feature in features
                if (steps := self.steps(model, segment, feature, since, until))
            }
            if tally:
                yield model, segment, tally
