"""`make bench-dialogue`: a worker's throughput with a prompt before every utterance, beside screens alone.

It prints the figures, and asserts only that the answers had their context.
"""

import random
import time
from contextlib import closing
from itertools import cycle
from pathlib import Path
from statistics import median

import msgspec
from redis import Redis

from models.readers import read_examples
from models.training.recipe import Recipe
from models.training.trainer import train
from tests.support.deployment import Deployment, cpu_seconds, metric, peak_memory
from tests.support.events import prompt, screen, utterance

DEVICES, TURNS, ROUNDS = 10_000, 15, 3


def traffic(turns, screens):
    """Every device holds one long dialogue, with a new screen every other turn. No sentence recurs."""
    rng, lines = random.Random(0), cycle(example for example in turns if example.prompt)
    events = {"screens": [], "prompts": [], "utterances": []}
    for n in range(DEVICES * TURNS):
        device, at, line = f"d{n % DEVICES}", n, next(lines)
        if n // DEVICES % 2 == 0:
            events["screens"].append(screen(f"s{n}", at, msgspec.to_builtins(rng.choice(screens)), device))
        # Spaces make a sentence new without making it longer to read.
        spaces, acts = " " * (n // 4000), msgspec.to_builtins(line.prompt.acts)
        events["prompts"].append(prompt(at, line.prompt.text + spaces, device, acts=acts))
        events["utterances"].append(utterance(f"u{n}", at + 1, line.text + spaces, device))
    return events


def answers_a_cpu_second(deployment, events):
    """Counts the worker's time and Redis's, from when the worker is ready."""
    deployment.create_topics()
    for part in events.values():
        deployment.send(part)
    worker, redis = deployment.start(), Redis.from_url(deployment.settings.redis_url)

    def seconds():
        used = redis.info("cpu")
        return cpu_seconds(worker) + used["used_cpu_sys"] + used["used_cpu_user"]

    start, total = seconds(), len(events["utterances"])
    while metric(worker, "deixis_utterances_total") < total:
        time.sleep(0.25)
    rate = total / (seconds() - start)
    assert metric(worker, "deixis_utterances_total", context_status="joined") == total
    assert metric(worker, "deixis_dialogue_context_total", kind="prompt") == len(events.get("prompts", ()))
    redis.flushdb()
    return rate, peak_memory(worker.process) >> 20


def test_throughput(request, real_kafka, own_redis, tmp_path, capsys):
    data = Path(request.config.getoption("--data"))
    turns, shown = (read_examples(str(data / name / "dev.jsonl.gz")) for name in ("sgd-turns", "sgd-screens"))
    events = traffic(turns, [example.screen for example in shown if len(example.screen) == 5])
    loads = {
        "match": {kind: events[kind] for kind in ("screens", "utterances")},
        "match+pooled-turns": events,
    }
    for variant in loads:
        train("bench", turns + shown, None, {}, Recipe(variant, epochs=2), "cpu").save(tmp_path / variant)
    results = {variant: [] for variant in loads}
    for variant in [*loads] * ROUNDS:
        with closing(Deployment(real_kafka, own_redis.url, tmp_path)) as deployment:
            deployment.environment["DEIXIS_MODEL"] = str(tmp_path / variant)
            results[variant].append(answers_a_cpu_second(deployment, loads[variant]))
    with capsys.disabled():
        for variant, runs in results.items():
            rates, memories = zip(*runs, strict=True)
            each = list(map(round, rates))
            print(f"\n{variant:20}{median(rates):8.0f} a CPU-second {each}, {max(memories):.0f} MB")
        alone, with_prompts = (median(rate for rate, _ in runs) for runs in results.values())
        print(f"ratio {with_prompts / alone:.2f}")
