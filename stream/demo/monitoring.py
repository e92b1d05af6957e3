"""The end of the demo: a few seconds of simulated traffic, and what monitoring makes of it."""

import sys

from models.bundle import STARTER, Bundle
from stream.archive import Archive
from stream.clock import now_ms
from stream.kafka.commands import run
from stream.report import figures, text
from stream.settings import Settings
from stream.simulation.live import Simulation

SETTINGS = {"DEIXIS_SAMPLE_RATE": "0.3", "DEIXIS_TALLY_EVERY_S": "1"}  # The worker's.
_RATE, _SECONDS = 500, 3


def show(settings: Settings) -> None:
    print(
        f"\nNow {_RATE * _SECONDS:,} generated requests, with generated labels for their samples ...",
        flush=True,
    )
    run(
        Simulation(settings, seed=1).run(
            _RATE, _SECONDS, True, lambda mishap: print(f"  from now on: a {mishap}")
        )
    )
    archive, now = Archive(settings, None, sys.exit), now_ms()
    reference = settings.load_reference(Bundle.load(STARTER).name)
    print("\n" + text.summary(figures.report(archive, 0, now, reference, settings.drift_tolerance)))
    print("\nA whole day, with plots: deixis simulate --drift --out day && deixis report day --html day.html")
