"""`make bench-drift`: false alerts in a calm month, and the requests it takes to catch each mishap.

Both get a calm week as their reference. Each setup of Evidently is tuned to one false alert a month, on the
calm month itself and the one before it. The best setups are then picked by their results.
"""

import multiprocessing
import sys
from pathlib import Path

import numpy as np

from models.tables import aligned
from tests.benchmarks.drift.days import A_DAY, MINUTES, MISHAPS, Stretch, World
from tests.benchmarks.drift.ours import Watcher
from tests.benchmarks.drift.peer import AS_IT_COMES, DEFAULT_THRESHOLD, SETUPS, Peer
from tests.benchmarks.population import population

WEEK, MONTH = 7 * MINUTES, 30 * MINUTES
TRIALS = 12  # Of each mishap, at every other hour of the day. One that goes unnoticed for a day is missed.


class Contest:
    def __init__(self, data, seed):
        self.world = world = World(population(data), seed)
        reference = world.stretch(range(WEEK), (seed, 0))
        self.tuning = world.stretch(range(WEEK, WEEK + MONTH), (seed, 1))
        start = WEEK + MONTH
        self.calm = world.stretch(range(start, start + MONTH), (seed, 2))
        self.onsets = [start + (2 + 2 * n) * MINUTES + n * MINUTES // TRIALS for n in range(TRIALS)]
        self.trials = {
            mishap: [world.stretch(range(at, at + MINUTES), (seed, at), mishap) for at in self.onsets]
            for mishap in MISHAPS
        }
        self.watcher, self.peer = Watcher(world, reference), Peer(world, reference)

    def our_false_alerts(self):
        return [named for _, named in self.watcher.fork().alerts(self.calm)]

    def our_catches(self):
        catches = {mishap: [] for mishap in MISHAPS}
        for n, at in enumerate(self.onsets):
            watcher = self.watcher.fork()
            watcher.count(self._calm(*self.calm.minutes.searchsorted([at - MINUTES, at])))
            for mishap, found in catches.items():
                found.append(next(watcher.fork().alerts(self.trials[mishap][n]), (np.inf, None)))
        return catches

    def tuned(self, setup):
        """Each column's threshold is as far out in its own tail, and two windows in two months pass any."""
        earlier, calm = (list(self.peer.scores(month, setup)) for month in (self.tuning, self.calm))
        usual, high = np.quantile(earlier + calm, [0.5, 0.99], axis=0)
        thresholds = usual + (high - usual) * np.sort(((earlier + calm - usual) / (high - usual)).max(1))[-3]

        def is_alarm(scores):
            return (scores > thresholds * (1 + 1e-9)).any()

        return list(map(is_alarm, calm)), self.peers_delays(setup, is_alarm)

    def untuned(self, least_columns):
        def is_alarm(scores):
            return (scores >= DEFAULT_THRESHOLD).sum() >= least_columns

        alarms = list(map(is_alarm, self.peer.scores(self.calm, AS_IT_COMES)))
        return alarms, self.peers_delays(AS_IT_COMES, is_alarm)

    def peers_delays(self, setup, is_alarm):
        """Its windows run on from the start of the month, so a mishap begins part-way through one."""
        delays = {mishap: [] for mishap in MISHAPS}
        for n, at in enumerate(self.onsets):
            onset = int(self.calm.minutes.searchsorted(at))
            before = self._calm(onset - onset % setup.window, onset)
            for mishap, found in delays.items():
                stretch = Stretch(*map(np.concatenate, zip(before, self.trials[mishap][n], strict=True)))
                windows = enumerate(self.peer.scores(stretch, setup), start=1)
                found.append(
                    next((w for w, s in windows if is_alarm(s)), np.inf) * setup.window - len(before.kinds)
                )
        return delays

    def _calm(self, start, end):
        return Stretch(self.calm.minutes[start:end], self.calm.kinds[start:end])


def _call(method, *arguments):
    return getattr(contest, method)(*arguments)


def _cells(delays):
    def cell(found):
        missed = np.isinf(found).sum()
        return f"{np.median(found):,.0f}".replace("inf", "never") + (f" ({missed} missed)" if missed else "")

    return [cell(delays[mishap]) for mishap in MISHAPS]


def _peers_row(name, alarms, delays):
    began = np.count_nonzero(np.diff(alarms, prepend=False) & alarms)
    return [name, f"{began} ({np.mean(alarms):.1%} of windows)", *_cells(delays)]


def _best(tuned):
    """The setup that is best over all mishaps, and the best at each."""
    medians = {
        setup: np.median([delays[mishap] for mishap in MISHAPS], axis=1).clip(max=A_DAY)
        for setup, (_, delays) in tuned.items()
    }
    best = {"over all": min(SETUPS, key=lambda setup: np.log(medians[setup]).sum())}
    return best | {f"at {m}": min(SETUPS, key=lambda s, n=n: medians[s][n]) for n, m in enumerate(MISHAPS)}


def main():
    contest.peer.check_against_report(contest.calm)
    jobs = [("our_false_alerts",), ("our_catches",), ("untuned", 1), ("untuned", 4)]
    with multiprocessing.get_context("fork").Pool() as pool:
        results = pool.starmap(_call, jobs + [("tuned", setup) for setup in SETUPS], 1)
    false_alerts, catches, any_column, half, *rest = results
    tuned = dict(zip(SETUPS, rest, strict=True))
    ours = {mishap: [requests for requests, _ in found] for mishap, found in catches.items()}
    rows = [
        ["median requests to catch", "false alerts", *MISHAPS],
        ["deixis", str(len(false_alerts)), *_cells(ours)],
        _peers_row("as it comes, any column", *any_column),
        _peers_row("as it comes, half of the columns", *half),
        *(_peers_row(f"tuned: {setup}", *result) for setup, result in tuned.items()),
    ]
    print(f"{len(contest.calm.kinds):,} requests in the calm month\n{aligned(rows)}")
    for how, setup in _best(tuned).items():
        print(f"Evidently's best {how}: {setup}")
    print("deixis's false alerts:", false_alerts)
    for mishap, found in catches.items():
        print(f"{mishap} was first named as:", sorted({named for _, named in found if named}))


if __name__ == "__main__":
    contest = Contest(Path(sys.argv[1]), seed=int(sys.argv[2]) if sys.argv[2:] else 1)
    main()
