"""Evidently, on windows of the same traffic, with a column for each thing that deixis watches.

A report takes too long for thousands of windows, so its own tests are called column by column.
`check_against_report` shows that they give a report's scores.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from evidently import DataDefinition, Dataset, Report
from evidently.legacy.calculations.stattests import get_stattest
from evidently.legacy.core import ColumnType
from evidently.presets import DataDriftPreset

from tests.benchmarks.drift.days import MINUTES

_CATEGORIES = ("intent", "slot", "screen_type", "referent")
_NUMBERS = ("confidence", "unknown_words", "length", "recogniser")
_TYPES = dict.fromkeys(_CATEGORIES, ColumnType.Categorical) | dict.fromkeys(_NUMBERS, ColumnType.Numerical)
_REFERENCE_ROWS = 10_000
DEFAULT_THRESHOLD = 0.1


class Setup(NamedTuple):
    window: int  # Requests.
    method: str | None = None  # None for the defaults: Jensen-Shannon, and Wasserstein for numbers.
    same_hours: bool = False  # The reference is cut to the window's time of day.

    def __str__(self):
        hours = "the same hours" if self.same_hours else "all day"
        return f"{self.method or 'default tests'} on {self.window:,} requests, against {hours}"


AS_IT_COMES = Setup(1000)
SETUPS = [
    Setup(window, method, same_hours)
    for window in (125, 250, 500, 1000, 2000, 4000)
    for method in (None, "psi")
    for same_hours in (False, True)
]


class Peer:
    def __init__(self, world, reference):
        words, unknown = world.model.count_words([request.text for request in world.requests])
        categories = {
            "intent": [answer.intent for answer in world.answers],
            "slot": [answer.slots[0].label if answer.slots else "" for answer in world.answers],
            "screen_type": [request.screen[0].type if request.screen else "" for request in world.requests],
            "referent": [answer.referent is not None for answer in world.answers],
        }
        self._columns = {
            name: np.unique(values, return_inverse=True)[1] for name, values in categories.items()
        } | {
            "confidence": np.array([answer.confidence for answer in world.answers]),
            "unknown_words": unknown / words.clip(1),
            "length": words,
            "recogniser": np.array([request.confidence for request in world.requests]),
        }
        order = np.random.default_rng(0).permutation(len(reference.kinds))
        self._kinds, self._minutes = reference.kinds[order], reference.minutes[order]

    def scores(self, stretch, setup):
        """For each whole window, a score for each column."""
        tests = [
            get_stattest(column, column, _TYPES[name], setup.method)
            for name, column in self._table(self._kinds[:_REFERENCE_ROWS]).items()
        ]
        for end in range(setup.window, len(stretch.kinds) + 1, setup.window):
            first, last = stretch.minutes[[end - setup.window, end - 1]]
            kinds = self._kinds
            if setup.same_hours:  # With half an hour on either side.
                kinds = kinds[(self._minutes - first + 30) % MINUTES <= last - first + 60]
            usual, seen = (
                self._table(kinds[:_REFERENCE_ROWS]),
                self._table(stretch.kinds[end - setup.window : end]),
            )
            yield np.array(
                [
                    test(usual[name], seen[name], _TYPES[name], None).drift_score
                    for name, test in zip(_TYPES, tests, strict=True)
                ]
            )

    def check_against_report(self, stretch):
        definition = DataDefinition(categorical_columns=list(_CATEGORIES), numerical_columns=list(_NUMBERS))
        seen, usual = (
            Dataset.from_pandas(pd.DataFrame(self._table(kinds)), definition)
            for kinds in (stretch.kinds[: AS_IT_COMES.window], self._kinds[:_REFERENCE_ROWS])
        )
        _, *columns = Report([DataDriftPreset()]).run(seen, usual).dict()["metrics"]
        assert {column["config"]["threshold"] for column in columns} == {DEFAULT_THRESHOLD}
        reported = {column["config"]["column"]: column["value"] for column in columns}
        np.testing.assert_allclose(
            next(self.scores(stretch, AS_IT_COMES)), [reported[name] for name in _TYPES]
        )

    def _table(self, kinds):
        return {name: pd.Series(self._columns[name][kinds]) for name in _TYPES}
