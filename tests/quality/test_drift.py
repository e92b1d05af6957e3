import numpy as np
import pytest

from models.drift_reference import Reference
from models.tally import Counted
from stream.core.durations import DAY, HOUR, MINUTE
from stream.quality.drift import Detector
from stream.quality.timeline import Timeline
from tests.support.events import T0

NAMES = [f"intent {n}" for n in range(1, 109)]
ZIPF = 1 / np.arange(1, 109)


def drawn(random, count, weights):
    counts = random.multinomial(count, weights / weights.sum()).tolist()
    return {
        "non_contextual": {
            "intent": Counted(count, {name: n for name, n in zip(NAMES, counts, strict=True) if n})
        }
    }


def watch(minutes, reference=None, start=T0):
    """Each minute has a number of requests and their intents' weights. Gives what had moved after each."""
    random, timeline, seen = np.random.default_rng(0), Timeline(DAY), []
    hours = {hour: drawn(random, *each) for hour, each in (reference or {0: (100_000, ZIPF)}).items()}
    detector = Detector(Reference(model="m", source="traffic", hours=hours))
    for n, (count, weights) in enumerate(minutes):
        timeline.add("m", start + n * MINUTE, drawn(random, count, weights))
        seen.append(
            [moved for drift in detector.drifts(timeline, start + n * MINUTE) for moved in drift.moved]
        )
    return seen


def changed(place, times):
    return ZIPF * np.where(np.arange(108) == place, times, 1)


@pytest.mark.parametrize("size", [300, 100_000])
@pytest.mark.parametrize("a_minute", [5, 200, 100_000])
def test_a_hundred_intents_do_not_drift_by_chance(a_minute, size):
    assert not any(watch([(a_minute, ZIPF)] * 400, {0: (size, ZIPF)}))


def test_a_trifle_is_not_drift_however_significant():
    assert not any(watch([(1_000_000, changed(0, 1.2))] * 5 + [(1_000_000, changed(107, 2))] * 5))


def test_the_tenth_commonest_intent_vanishes_and_comes_back():
    seen = watch([(200, ZIPF)] * 100 + [(200, changed(9, 0))] * 20 + [(200, ZIPF)] * 15)
    assert not any(seen[:100])
    (moved,) = seen[106]
    assert (moved.trait, moved.observed, moved.expected) == ("intent 10", 0, pytest.approx(0.019, abs=0.002))
    assert not seen[-1]


def test_an_intent_that_the_reference_never_had():
    (moved,) = watch([(500, changed(50, 10))], {0: (100_000, changed(50, 0))})[0]
    assert (moved.trait, moved.expected) == ("intent 51", 0)


def test_a_topic_spread_over_several_intents_is_caught_though_each_moves_little():
    spread = ZIPF + 0.035 * np.isin(np.arange(108), [20, 21, 22, 23])
    alone = ZIPF + 0.035 * (np.arange(108) == 20)
    assert not any(watch([(200_000, alone)]))
    (moved,) = watch([(200_000, spread)])
    assert len(moved) > 1 and {each.trait for each in moved} <= {f"intent {n}" for n in range(21, 25)}


def test_the_morning_is_compared_with_mornings():
    morning, midnight = changed(20, 30), T0 - T0 % DAY
    reference = {hour: (10_000, morning if hour == 7 else ZIPF) for hour in range(24)}
    assert not any(watch([(500, morning)] * 60 + [(500, ZIPF)] * 60, reference, midnight + 7 * HOUR))
    assert watch([(500, morning)], reference, midnight + 15 * HOUR)[0][0].trait == "intent 21"
