"""A simulated day with no servers: what workers and a labeller would have left on the monitoring topics."""

import random
from collections.abc import Iterator, Sequence
from itertools import chain, groupby

from models.model import Model
from stream.core.durations import DAY, MINUTE
from stream.core.events import Change, Feed, decode_change, decode_utterance
from stream.offline import replay
from stream.quality.records import Label, Sample, Tallied
from stream.quality.sampling import Sampler
from stream.settings import Settings
from stream.simulation.devices import LABELLED, Devices, mishaps_at

UTTERANCES = 40_000
_SAMPLE_RATE = 0.08  # Unless one is set.
_TALLY_EVERY = 5 * MINUTE


def day(
    model: Model, settings: Settings, drift: bool, seed: int, end: int
) -> Iterator[Sample | Label | Tallied]:
    devices, dice = Devices(seed, "day"), random.Random(seed)
    exchanges = [
        devices.exchange(end - DAY + DAY * n // UTTERANCES, mishaps_at(n / UTTERANCES) if drift else ())
        for n in range(UTTERANCES)
    ]
    truth = {exchange.label.utterance_id: exchange.label for exchange in exchanges}
    screens = replay.histories(_changes("screens", [exchange.screen for exchange in exchanges]))
    prompts = replay.histories(_changes("prompts", [exchange.prompt for exchange in exchanges]))
    said = filter(None, (decode_utterance(e.utterance, n, end) for n, e in enumerate(exchanges)))
    reference = settings.load_reference(model.name)
    rates = {
        segment: _SAMPLE_RATE if rate is None else rate for segment, rate in settings.sample_rates().items()
    }
    sampler = Sampler(model, rates, reference)
    joined = chain.from_iterable(replay.join(said, screens, prompts, model.spec.turns, settings))
    for _, group in groupby(joined, lambda request: request.utterance.timestamp // _TALLY_EVERY):
        requests = list(group)
        now = requests[-1].utterance.timestamp
        for _, sample in sampler.sample(requests, model.predict(requests), now):
            yield sample
            if dice.random() < LABELLED:
                yield truth[sample.utterance_id]
        if tallied := sampler.take_tally(now):
            yield tallied


def _changes(feed: Feed, events: Sequence[bytes | None]) -> Iterator[Change]:
    return (decode_change(feed, event, number, 0) for number, event in enumerate(events) if event)
