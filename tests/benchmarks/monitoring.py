"""`make bench-monitoring`: what monitoring at its default rates costs a worker that is also the monitor.

It prints the figures, and asserts only that one worker monitored and the other did not.
"""

import os
import random
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

import msgspec
import numpy as np
from redis import Redis

from models.readers import read_examples
from tests.support.deployment import Deployment, cpu_seconds, metric
from tests.support.events import screen, utterance

DEVICES, UTTERANCES, WARM, ROUNDS = 10_000, 300_000, 50_000, 5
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


def answers_a_cpu_second(deployments):
    """The workers share one core, so whatever slows the machine slows both. Their start is not counted."""
    workers = {name: deployment.launch(app=APPS[name]) for name, deployment in deployments.items()}
    for worker in workers.values():
        os.sched_setaffinity(worker.process.pid, {min(os.sched_getaffinity(0))})
    for worker in workers.values():
        worker.wait_until_ready()

    def progress():
        time.sleep(2)
        return np.array([(metric(w, "deixis_utterances_total"), cpu_seconds(w)) for w in workers.values()])

    while (first := progress())[:, 0].min() < WARM:
        pass
    while (now := progress())[:, 0].max() < UTTERANCES:
        last = now
    sampled = {name: metric(w, "deixis_samples_total") / UTTERANCES for name, w in workers.items()}
    assert sampled["with"] > 0 == sampled["without"]
    assert metric(workers["with"], "deixis_window_events", kind="samples")
    return dict(zip(workers, np.divide(*(last - first).T), strict=True)), sampled["with"]


def test_cost(request, real_kafka, own_redis, tmp_path, capsys):
    events, costs = traffic(Path(request.config.getoption("--data"))), []
    for turn in range(ROUNDS):
        with ExitStack() as stack:
            deployments = {}
            for name in sorted(APPS, reverse=bool(turn % 2)):
                (folder := tmp_path / f"{name}-{turn}").mkdir()
                deployments[name] = stack.enter_context(
                    closing(Deployment(real_kafka, own_redis.url, folder))
                )
                deployments[name].create_topics()
                for part in events.values():
                    deployments[name].send(part)
            rates, sampled = answers_a_cpu_second(deployments)
        Redis.from_url(own_redis.url).flushdb()
        costs.append(1 - rates["with"] / rates["without"])
        with capsys.disabled():
            each = ", ".join(f"{rates[name]:.0f} {name}" for name in APPS)
            print(f"\na CPU-second: {each}; {sampled:.1%} sampled; cost {costs[-1]:.1%}", end="")
    with capsys.disabled():
        print(f"\nmedian cost {median(costs):.1%}")
