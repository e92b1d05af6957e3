"""`make bench`: the traffic of `deixis bench` through deixis, plain Faust and Quix Streams, taking turns."""

import asyncio
import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import msgspec

from models import tables
from models.model import Model
from stream.bench import runs, traffic
from stream.settings import Settings
from tests.benchmarks.peers.plot import draw
from tests.support.servers import KafkaCluster, RedisServer

ROOT, ROUNDS, RATE, SECONDS = Path(__file__).parents[3], 3, 1000, 8
COLUMNS = ("Utterances a CPU-second", "Wrong screens, %", "p50, ms", "p99, ms", "Memory, MB")


def peer(module, *arguments, packages=()):
    def launch(environment, log):
        path = {"PYTHONPATH": os.pathsep.join(map(str, [ROOT, *packages]))}
        command = [sys.executable, "-m", f"tests.benchmarks.peers.{module}", *arguments]
        with log.open("ab") as output:
            return subprocess.Popen(
                command, env=os.environ | environment | path, stdout=output, stderr=output, cwd=log.parent
            )

    return launch


ENGINES = {
    "deixis": runs.launch_worker,
    "Quix Streams": peer("quix", packages=[ROOT / ".venv/quix"]),
    "Plain Faust": peer("plain_faust", "worker"),
}


def figures(name, backlog, live, utterances):
    for faults in (backlog.faults, live.faults):
        assert not faults.lost and not faults.unlike_replay, f"{name}: {faults}"
        assert name != "deixis" or not any(msgspec.structs.astuple(faults)), faults
    wrong = 100 * backlog.faults.wrong_screen / utterances
    return backlog.per_cpu_second, wrong, live.p50_ms, live.p99_ms, backlog.memory_bytes >> 20


def main(plot=None):
    logging.getLogger("aiokafka").addHandler(logging.NullHandler())  # It reports retries on new topics.
    shape, rounds = traffic.Shape(), {name: [] for name in ENGINES}
    with (
        tempfile.TemporaryDirectory() as name,
        KafkaCluster(Path(name)) as kafka,
        RedisServer(Path(name, "redis")) as redis,
    ):
        settings = Settings(f"kafka://{kafka.address}", redis.url, device="cpu")
        tracer = traffic.Tracer(traffic.generated_examples(), shape)
        contest = runs.Contest(tracer, Model.load(device="cpu"), settings)
        asyncio.run(contest.run(runs.launch_worker, RATE, 20))  # A broker is slow until its JIT has run.
        for engine in [*ENGINES] * ROUNDS:
            measured = asyncio.run(contest.run(ENGINES[engine], RATE, SECONDS))
            rounds[engine].append(figures(engine, *measured, shape.utterances))
            print(engine, *map(round, rounds[engine][-1]), flush=True)
    medians = {engine: list(map(median, zip(*each, strict=True))) for engine, each in rounds.items()}
    rows = [
        [engine, *(f"{value:,.0f}" for value in values), f"{medians['deixis'][0] / values[0]:.1f}"]
        for engine, values in medians.items()
    ]
    print("\n" + tables.aligned([["", *COLUMNS, "deixis's rate over it"], *rows]))
    if plot:
        draw(COLUMNS, medians, plot)


if __name__ == "__main__":
    main(*sys.argv[1:])
