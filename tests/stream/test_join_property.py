"""The join against a plain oracle, over random arrival orders, fetch boundaries, owners and crashes."""

import random
from collections import Counter
from contextlib import closing

import pytest

from stream.core import history
from stream.redis import store
from stream.worker.join import finder, joiner, local
from tests.support.events import FILMS, screen, utterance
from tests.support.simulation import World

MAX_AGE_S = 20
DEGRADED = ("degraded", None)


def oracle(asked, sent):
    screens = [e for e in sent if "items" in e and e["device_id"] == asked["device_id"]]
    if "screen_id" in asked:
        candidates = [e for e in screens if e["screen_id"] == asked["screen_id"]]
    else:
        candidates = [e for e in screens if e["timestamp"] <= asked["timestamp"]]
    if not candidates:
        return DEGRADED if "screen_id" in asked else ("none", None)
    shown = sorted(candidates, key=lambda e: e["timestamp"])[-1]  # Stable, so the later of a tie.
    if asked["timestamp"] - shown["timestamp"] > MAX_AGE_S * 1000:
        return "stale", None
    return "joined" if shown["items"] else "blank", shown["screen_id"]


def random_traffic(rng):
    """Coarse times, so that there are ties. Arrival runs from nearly in order to wholly shuffled."""
    events, devices, span = [], rng.randint(1, 5), rng.choice([30, 300, 3000])
    for n in range(rng.randint(20, 160)):
        device, at = f"d{rng.randrange(devices)}", 1000 * rng.randrange(span)
        if rng.random() < 0.55:
            events.append(screen(f"s{n}", at, FILMS if rng.random() < 0.9 else [], device))
        else:
            names = [e["screen_id"] for e in events if "items" in e and e["device_id"] == device]
            named = {"screen_id": rng.choice([*names, "unknown"])} if rng.random() < 0.15 else {}
            events.append(utterance(f"u{n}", at, device=device, **named))
    disorder = rng.choice([0, 10_000, 10**9])
    return sorted(events, key=lambda e: e["timestamp"] + rng.uniform(0, disorder))


def play(redis_url, seed):
    """Gives each answer's context, with those that the oracle allows."""
    rng = random.Random(seed)
    events = random_traffic(rng)

    with closing(World(redis_url, rng.randint(1, 3), rng.randint(1, 3), screen_max_age_s=MAX_AGE_S)) as world:
        workers, busy = rng.randint(1, 3), rng.choice([0, 0.1, 0.7])
        answered = world.play(events, rng, workers, busy, commits=0.3, crashes=0.01, flushes=0.01)

    places = {e["utterance_id"]: place for place, e in enumerate(events) if "utterance_id" in e}
    assert answered.keys() == places.keys()
    for joined, sent_by_then in world.answers:
        # Every screen sent before the utterance counts. Those sent while it waited may.
        place = places[joined.utterance.utterance_id]
        allowed = {oracle(events[place], events[:known]) for known in range(place, sent_by_then + 1)}
        yield (joined.context.status, joined.context.screen_id), allowed


@pytest.mark.parametrize("seed", range(60))
def test_the_join_equals_the_oracle(redis_url, seed):
    for context, allowed in play(redis_url, seed):
        assert context in allowed


def test_with_hardly_any_memory_it_is_right_or_degraded_and_never_wrong(redis_url, monkeypatch):
    monkeypatch.setattr(store, "KEPT_ENTRIES", 3)
    monkeypatch.setattr(store, "MOST_ENTRIES", 12)
    monkeypatch.setattr(history, "_SLACK", 2)
    for module in (local, finder):
        monkeypatch.setattr(module, "USUAL_REACH", 2)
    monkeypatch.setattr(local, "FEED_BYTES", 6000)
    outcomes = Counter()
    for seed in range(100, 160):
        for context, allowed in play(redis_url, seed):
            assert context in allowed or context == DEGRADED, f"seed {seed}"
            outcomes[context in allowed] += 1
    assert outcomes[True] > outcomes[False] > 0


def test_the_oracle_catches_a_join_that_does_not_wait_for_screens(redis_url, monkeypatch):
    async def no_fence(self):
        self._gate.set_fence(self._gate.wanting_fence(self._clock()), {})

    monkeypatch.setattr(joiner.Joiner, "_fence", no_fence)
    assert any(context not in allowed for seed in range(10) for context, allowed in play(redis_url, seed))
