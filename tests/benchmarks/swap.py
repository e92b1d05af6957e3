"""`make bench-swap`: the longest time with no answer while a worker under load changes its model.

It prints the figures, and asserts only that every utterance got one answer, with its screen.
"""

import json
import time
from contextlib import closing
from itertools import groupby

import msgspec
import numpy as np
import pytest

from models.bundle import Bundle
from stream.clock import now_ms
from stream.core.rollout import Plan, Release, Trial
from tests.models.test_bundle import FORMAT_3
from tests.support import bundles
from tests.support.deployment import Deployment, metric, peak_memory
from tests.support.events import screen, utterance

DEVICES, SWAPS, PHASE_MS = 2000, 12, 3000


def plans(folder):
    """For each phase. Every model is new to the worker, and every third reads turns."""
    for number in range(SWAPS):
        name = bundles.variation(path := folder / f"model{number}")
        release = Release(name, str(path))
        if number % 3 == 2:
            release = Release(Bundle.load(FORMAT_3).name, str(FORMAT_3))
        yield from (("quiet", None), ("swap", Plan(serving=release)))
    for role in ("canary", "shadow"):
        trial = Trial(Release(name, str(path)), role, 50 if role == "canary" else 100)
        yield from ((role, Plan(trial=trial)), (role, None))


@pytest.mark.parametrize("rate", [2000, 4000, 6000])
def test_swaps(real_kafka, own_redis, generated, tmp_path, capsys, rate):
    phases, texts = [("start", None), *plans(tmp_path)], [example.text for example in generated]
    with closing(Deployment(real_kafka, own_redis.url, tmp_path)) as deployment:
        deployment.create_topics()
        deployment.send([screen("s", 0, device=f"d{n}") for n in range(DEVICES)])
        worker, producer, topics = deployment.start(), deployment.producer(), deployment.topics
        began, sent_at = now_ms(), []
        for number, (_, plan) in enumerate(phases, 1):
            if plan:
                producer.produce(topics.rollouts, msgspec.json.encode(plan), b"plan", partition=0)
            while (now := now_ms()) < began + number * PHASE_MS:
                for n in range(len(sent_at), (now - began) * rate // 1000):
                    said = utterance(str(n), n, texts[n % len(texts)], f"d{n % DEVICES}")
                    producer.produce(topics.utterances, json.dumps(said), said["device_id"])
                    sent_at.append(now)
                time.sleep(0.002)
        producer.flush()
        messages = deployment.read(topics.intents.values(), lambda messages: len(messages) >= len(sent_at))
        shed, memory = (
            metric(worker, "deixis_monitoring_shed_total", kind="shadow"),
            peak_memory(worker.process),
        )
    answers = sorted(
        (m.timestamp()[1], int(e["utterance_id"]), e["model"], e["context"]["status"])
        for m in messages
        for e in [json.loads(m.value())]
    )
    assert sorted((n, status) for _, n, _, status in answers) == [(n, "joined") for n in range(len(sent_at))]
    assert len(list(groupby(model for _, _, model, _ in answers))) > SWAPS
    times, waits = np.array([(at, at - sent_at[n]) for at, n, *_ in answers]).T
    numbers, pauses = (times - began) // PHASE_MS, np.diff(times, prepend=times[0])
    with capsys.disabled():
        print(
            f"\n{rate} a second, {len(answers)} answers, {memory >> 20} MB, {shed:.0f} shed from the shadow"
        )
        for kind in ("quiet", "swap", "canary", "shadow"):
            own = [number for number, (each, _) in enumerate(phases) if each == kind]
            longest = [pauses[numbers == number].max() for number in own]
            median, p99 = np.percentile(waits[np.isin(numbers, own)], [50, 99])
            pause = f"longest pause {np.median(longest):.0f} ms as a rule and {max(longest)} at worst"
            print(f"  {kind:7} {pause}; wait {median:.0f} ms, p99 {p99:.0f} ms")
