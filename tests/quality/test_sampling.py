from collections import Counter

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from models.examples import Query
from models.tally import SEGMENTS, Counted, count_examples, segment_of
from stream.quality.odds import Odds, default_rates, draws
from stream.quality.sampling import Sampler
from stream.settings import Settings
from tests.support.events import T0


def take(model, reference, requests, answers, batch=500, **rates):
    sampler = Sampler(model, Settings(**rates).sample_rates(), reference)
    parts = [slice(n, n + batch) for n in range(0, len(requests), batch)]
    samples = [sample for part in parts for _, sample in sampler.sample(requests[part], answers[part], T0)]
    return samples, sampler.take_tally(T0).segments


def test_a_rate_of_one_takes_everything_with_the_context_that_was_used(starter, reference, traffic):
    requests, answers, _ = (part[:1500] for part in traffic)
    samples, _ = take(starter, reference, requests, answers, sample_rate=1)
    assert len(samples) == len(requests)
    assert {sample.inclusion_probability for sample in samples} == {1}
    assert any(sample.screen for sample in samples) and any(sample.prompt for sample in samples)
    as_examples = [msgspec.json.decode(msgspec.json.encode(sample), type=Query) for sample in samples]
    assert starter.predict(as_examples) == [sample.prediction for sample in samples]


def test_each_segment_has_its_own_rate_and_everything_is_counted(starter, reference, traffic):
    requests, answers, _ = traffic
    samples, tallies = take(starter, reference, requests, answers, sample_rate=0, contextual_sample_rate=0.2)
    sizes = Counter(map(segment_of, requests))
    assert {sample.segment for sample in samples} == {"contextual"}
    assert len(samples) == pytest.approx(0.2 * sizes["contextual"], rel=0.15)
    assert sum(1 / s.inclusion_probability for s in samples) == pytest.approx(sizes["contextual"], rel=0.15)
    assert {segment: tallies[segment]["intent"].of for segment in SEGMENTS} == sizes


def test_heavy_traffic_has_all_its_intents_counted_and_a_fair_part_of_the_rest(starter, reference, traffic):
    sampler, tallies = Sampler(starter, dict.fromkeys(SEGMENTS), reference), []
    for _ in range(2):
        sampler.sample(*traffic[:2], T0)
        tallies.append(sampler.take_tally(T0).segments["contextual"])
    whole = count_examples(starter, traffic[0])["contextual"]
    for tally in tallies:  # The first had no earlier one to show how heavy the traffic is.
        some, every = tally["referent"], whole["referent"]
        assert tally["intent"] == whole["intent"]
        assert some.of < every.of / 2
        assert some.having["found"] / some.of == pytest.approx(every.having["found"] / every.of, abs=0.05)


def test_a_replay_picks_the_same_events_in_any_order_and_batches(starter, reference, traffic):
    requests, answers, _ = traffic
    first, _ = take(starter, reference, requests, answers, sample_rate=0.05)
    again, _ = take(starter, reference, requests[::-1], answers[::-1], batch=77, sample_rate=0.05)
    picked = [{(s.utterance_id, s.inclusion_probability) for s in samples} for samples in (first, again)]
    assert len(picked[0]) > 300
    assert picked[0] == picked[1]


def test_rare_intents_and_unsure_answers_are_boosted():
    odds = Odds(0.01, {"intent": Counted(10_000, {"common": 9000, "middling": 990, "rare": 10})})
    common, rare, unseen, unsure = odds.of(["common", "rare", "unseen", "common"], np.array([1, 1, 1, 0.6]))
    assert 0 < 3 * common < rare <= unseen
    assert unsure > 5 * common >= 5 * 0.01 / 4


def test_examples_that_lack_an_intent_do_not_make_it_look_rare(starter, reference, traffic):
    lacking = min(set(starter.spec.intents) - {answer.intent for answer in traffic[1]})
    requests, answers = traffic[0], [replace(answer, intent=lacking) for answer in traffic[1]]
    of_traffic, of_examples = (
        len(take(starter, replace(reference, source=source), requests, answers, sample_rate=0.01)[0])
        for source in ("traffic", "examples")
    )
    assert 2 * of_examples < of_traffic


def test_by_default_the_rarer_segment_is_not_starved():
    sizes = {"contextual": 10_000, "non_contextual": 90_000}
    rates = default_rates({segment: {"intent": Counted(size, {})} for segment, size in sizes.items()})
    assert [rates[segment] * size for segment, size in sizes.items()] == pytest.approx([250, 250], rel=0.01)


def test_ids_in_a_row_draw_as_if_at_random():
    drawn = draws(["d1"] * 100_000, map(str, range(100_000)))
    assert np.histogram(drawn, 10)[0] == pytest.approx([10_000] * 10, rel=0.04)
    assert abs(np.corrcoef(drawn[1:], drawn[:-1])[0, 1]) < 0.01
    assert np.mean(drawn < 0.005) == pytest.approx(0.005, rel=0.15)


def test_light_traffic_is_all_run_again_without_its_context(starter, reference, traffic):
    pairs = [pair for pair in zip(*traffic[:2], strict=True) if segment_of(pair[0]) == "contextual"][:100]
    sampler = Sampler(starter, dict.fromkeys(SEGMENTS), reference)
    for n, (request, answer) in enumerate(pairs):
        sampler.sample([request], [answer], T0 + 1000 * n)
    bare = starter.predict([Query(request.text, confidence=request.confidence) for request, _ in pairs])
    changed = sum(answer.intent != other.intent for (_, answer), other in zip(pairs, bare, strict=True))
    effect = sampler.take_tally(T0).segments["contextual"]["context_effect"]
    assert (effect.of, effect.having["intent"]) == (100, changed)
    assert 10 < changed < effect.having["answer"]
