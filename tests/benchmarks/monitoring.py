"""`make bench-monitoring`: what monitoring at its default rates costs a worker that is also the monitor.

It prints the figures, and asserts only that one worker monitored and the other did not.
"""

import random
from contextlib import closing
from pathlib import Path
from statistics import median

import msgspec

from models.readers import read_examples
from tests.benchmarks.throughput import answers_a_cpu_second
from tests.support.deployment import Deployment, metric
from tests.support.events import screen, utterance

DEVICES, UTTERANCES, ROUNDS = 10_000, 200_000, 7
APPS = {"without": "tests.benchmarks.unmonitored", "with": "stream.app"}


def traffic(data):
    """Requests from HWU64, spliced so that few recur, and a five-item screen for every two."""
    rng = random.Random(0)
    texts = [example.text.split() for example in read_examples(str(data / "hwu64/fold1-train.json.gz"))]
    shown = read_examples(str(data / "sgd-screens/dev.jsonl.gz"))
    screens = [msgspec.to_builtins(example.screen) for example in shown if len(example.screen) == 5]
    events = {"screens": [], "utterances": []}
    for n in range(UTTERANCES):
        device, (one, other) = f"d{n % DEVICES}", rng.sample(texts, 2)
        if n // DEVICES % 2 == 0:
            events["screens"].append(screen(f"s{n}", n, rng.choice(screens), device))
        text = " ".join(one[: (len(one) + 1) // 2] + other[len(other) // 2 :])
        events["utterances"].append(
            utterance(f"u{n}", n + 1, text, device, confidence=round(rng.random(), 2))
        )
    return events


def test_cost(request, real_kafka, own_redis, tmp_path, capsys):
    events, rates = traffic(Path(request.config.getoption("--data"))), {name: [] for name in APPS}
    for turn in range(ROUNDS):
        for name in sorted(APPS, reverse=bool(turn % 2)):
            with closing(Deployment(real_kafka, own_redis.url, tmp_path)) as deployment:
                rates[name].append(answers_a_cpu_second(deployment, events, app=APPS[name])[0])
                samples = metric(deployment.workers[0], "deixis_samples_total")
                assert bool(samples) == (name == "with")
    costs = [100 * (1 - one / other) for one, other in zip(rates["with"], rates["without"], strict=True)]
    with capsys.disabled():
        for name, runs in rates.items():
            print(f"\n{name:8}{median(runs):8.0f} a CPU-second {list(map(round, runs))}")
        print(f"cost {median(costs):.1f}% {[round(cost, 1) for cost in costs]}")
