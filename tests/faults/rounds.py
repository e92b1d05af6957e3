"""A round: fresh topics, live traffic, a seeded schedule of faults, and the oracle's verdict."""

import gc
import random
from contextlib import closing

from tests.faults.faults import FAULTS
from tests.faults.logs import read_logs
from tests.faults.oracle import Episode, judge
from tests.faults.stage import Stage
from tests.faults.traffic import now_ms

# Partitions of utterances, screens and prompts. The last leaves one of four workers with none.
LAYOUTS = [(4, 6, 3), (6, 4, 4), (3, 5, 2), (4, 4, 4), (1, 1, 1)]


def play(kafka, folder, seed, names, rate, sabotage=""):
    """Gives the verdict, the episodes, and the most memory that a worker took."""
    rng, episodes = random.Random(seed), []
    with closing(Stage(kafka, folder, rng, LAYOUTS[seed % len(LAYOUTS)], sabotage)) as stage:
        stage.open(rate, skewed_for=2 + 3 * len(names))
        stage.wait(2)
        for name in rng.sample(names, len(names)):
            fault, began = FAULTS[name], now_ms()
            fault.strike(stage)
            stage.settle()
            episodes.append(Episode(name, began, now_ms(), fault.may_degrade, fault.may_repeat))
            stage.wait(rng.uniform(0.2, 0.6))
        stage.end_traffic()
        gc.disable()  # Millions of objects, and no cycles.
        try:
            verdict = judge(read_logs(stage.deployment), episodes)
        finally:
            gc.enable()
    for description in stage.breaches:
        verdict.breach("conduct", description)
    for episode in episodes:
        if episode.silence > 1000 * FAULTS[episode.name].resumes_within_s:
            verdict.breach("slow", episode)
    return verdict, episodes, stage.peak_memory
