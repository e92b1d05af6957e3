"""`make faults`: rounds of every fault on three brokers, until there have been enough."""

import itertools
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

import click

from tests.faults.faults import FAULTS
from tests.faults.rounds import play
from tests.support.servers import KafkaCluster


@click.command()
@click.option("--utterances", default=5_000_000, show_default=True)
@click.option("--faults", default=200, show_default=True)
@click.option("--rate", default=2400, show_default=True, help="Utterances a second.")
@click.option("--seed", default=0, show_default=True, help="Of the first round.")
@click.option("--only", multiple=True, type=click.Choice(list(FAULTS)))
def main(utterances, faults, rate, seed, only):
    names = list(only) or [*FAULTS, "kill -9", "1 to 4 to 2 workers"]
    counts, breaches, episodes, memory = Counter(), Counter(), [], 0
    folder = Path(tempfile.mkdtemp(prefix="deixis-faults-"))
    print(f"Logs are in {folder}, and stay there after a breach.", flush=True)
    with KafkaCluster(folder, 3) as kafka:
        for number in itertools.count(seed):
            (place := folder / f"round-{number}").mkdir()
            verdict, played, peak = play(kafka, place, number, names, rate)
            counts += verdict.counts
            episodes, memory = episodes + played, max(memory, peak)
            (place / "episodes.log").write_text("".join(f"{episode}\n" for episode in played))
            print(f"round {number}: {counts['utterances']:,} utterances and {len(episodes)} faults so far")
            for kind, descriptions in verdict.breaches.items():
                breaches[kind] += len(descriptions)
                print(f"  {len(descriptions)} {kind}", *descriptions[:3], sep="\n    ")
            sys.stdout.flush()
            if counts["utterances"] >= utterances and len(episodes) >= faults:
                break
    _summarise(episodes)
    print(", ".join(f"{count:,} {what}" for what, count in counts.most_common()))
    print(f"The largest worker took {memory >> 20} MB. Breaches: {dict(breaches) or 'none'}.")
    if breaches:
        sys.exit(1)
    shutil.rmtree(folder)


def _summarise(episodes):
    by_name = defaultdict(list)
    for episode in episodes:
        by_name[episode.name].append(episode)
    print("\n| Fault | Times | Silence, median | At most | Longest wait | Degraded | Repeats |")
    for name in filter(by_name.get, FAULTS):
        own = by_name[name]
        silences, wait = [e.silence / 1000 for e in own], max(e.longest_wait for e in own) / 1000
        seconds = " | ".join(f"{each:.1f}" for each in (median(silences), max(silences), wait))
        degraded, repeats = sum(e.degraded for e in own), sum(e.repeats for e in own)
        print(f"| {name} | {len(own)} | {seconds} | {degraded:,} | {repeats:,} |")


if __name__ == "__main__":
    main()
