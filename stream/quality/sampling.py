"""Answers in; samples and a tally of them all out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress
from operator import attrgetter

import numpy as np

from models import tally
from models.arrays import Numbers
from models.drift_reference import Reference
from models.model import Model
from models.schema import Prediction
from models.tally import SEGMENTS, Counted, Segment, Tally
from stream.core.join import Joined
from stream.quality.ledger import digest
from stream.quality.odds import Odds, default_rates, draws, hedged
from stream.quality.records import Sample, Tallied

MOST_RERUNS = 32  # In one call, so that sampling everything does not double the model's work.
_ENOUGH_FOR_DRIFT = 2500  # Answers in one tally. F1 needs every intent counted, but drift does not.
_RERUN_EVERY = 1000  # Milliseconds. At least one each time, or light traffic would never have enough.
_DEVICE, _UTTERANCE, _INTENT, _CONFIDENCE = map(
    attrgetter, ("utterance.device_id", "utterance.utterance_id", "intent", "confidence")
)


class Sampler:
    def __init__(
        self, model: Model, rates: Mapping[Segment, float | None], reference: Reference | None
    ) -> None:
        """A rate of None is the default one."""
        expected = reference.all_day() if reference else {}
        if reference and reference.source == "examples":
            expected = {segment: hedged(each, model.spec.intents) for segment, each in expected.items()}
        self._model, defaults = model, default_rates(expected)
        self.rates = {s: defaults[s] if (rate := rates[s]) is None else rate for s in SEGMENTS}
        self._odds = {segment: Odds(self.rates[segment], expected.get(segment, {})) for segment in SEGMENTS}
        self._design = digest(model.name, repr([self.rates, expected])).hex()[:12]
        self._tallies: dict[Segment, Tally] = {}
        self._rerun_at, self._share_counted = 0, 1.0

    def sample(
        self, requests: Sequence[Joined], predictions: Sequence[Prediction], now: int
    ) -> list[tuple[Joined, Sample]]:
        """Private ones are not even counted, or F1 would take them to be answered rightly."""
        samples = []
        if not all(is_open := [not request.is_private for request in requests]):
            requests, predictions = list(compress(requests, is_open)), list(compress(predictions, is_open))
        self._share_counted = min(self._share_counted, _share_to_count(self._tallies, len(requests)))
        for segment, mask in tally.by_segment(requests).items():
            samples += self._sample(
                segment, list(compress(requests, mask)), list(compress(predictions, mask)), now
            )
        return samples

    def take_tally(self, now: int) -> Tallied | None:
        """Of everything since the last one."""
        tallies, self._tallies = self._tallies, {}
        self._share_counted = _share_to_count(tallies)
        tallied = Tallied(model=self._model.name, design=self._design, time=now, segments=tallies)
        return tallied if tallies else None

    def _sample(
        self, segment: Segment, requests: list[Joined], predictions: list[Prediction], now: int
    ) -> list[tuple[Joined, Sample]]:
        odds = self._odds[segment]
        drawn = draws(map(_DEVICE, requests), map(_UTTERANCE, requests))
        within_reach = np.flatnonzero(drawn < odds.most)
        answers = [predictions[n] for n in within_reach.tolist()]
        chances = odds.of(map(_INTENT, answers), np.fromiter(map(_CONFIDENCE, answers), float))
        is_chosen = drawn[within_reach] < chances
        again = self._to_run_again(drawn, odds.least, now) if segment == "contextual" else []
        without = tally.without_context(self._model, [requests[n] for n in again]) if again else []
        rerun = dict(zip(again, without, strict=True))
        samples = [
            (requests[n], self._sample_of(requests[n], predictions[n], chance, rerun.get(n), now))
            for n, chance in zip(within_reach[is_chosen].tolist(), chances[is_chosen].tolist(), strict=True)
        ]
        some = np.flatnonzero(drawn < self._share_counted).tolist()
        counts = tally.count_intents(predictions)
        counts |= tally.count_the_rest(
            self._model, [requests[n] for n in some], [predictions[n] for n in some]
        )
        counts |= tally.context_effect([predictions[n] for n in again], without)
        counts["sampled"] = Counted(len(requests), dict(Counter(s.prediction.intent for _, s in samples)))
        tally.add_each(self._tallies, {segment: counts})
        return samples

    def _to_run_again(self, drawn: Numbers, least_chance: float, now: int) -> list[int]:
        """The lowest draws. They favour no kind of answer, so they need no weights."""
        due = abs(now - self._rerun_at) // _RERUN_EVERY
        if due < min(1 / self._share_counted, MOST_RERUNS):  # A busy worker saves them up for one call.
            return []
        self._rerun_at, sampled = now, int(np.count_nonzero(drawn < least_chance))
        return list(np.argsort(drawn)[: min(max(due, sampled), MOST_RERUNS)].tolist())

    def _sample_of(
        self, request: Joined, prediction: Prediction, chance: float, without: Prediction | None, now: int
    ) -> Sample:
        said = request.utterance
        return Sample(
            utterance_id=said.utterance_id,
            device_id=said.device_id,
            timestamp=said.timestamp,
            text=request.text,
            screen=tuple(request.screen),
            prompt=request.prompt,
            earlier=request.earlier,
            confidence=said.confidence,
            alternatives=said.alternatives,
            speech=said.speech,
            context=request.context,
            segment=tally.segment_of(request),
            model=self._model.name,
            predicted_at=now,
            prediction=prediction,
            inclusion_probability=chance,
            design=self._design,
            without_context=without,
        )


def _share_to_count(tallies: Mapping[Segment, Tally], more_answers: int = 0) -> float:
    answers = more_answers + sum(each["intent"].of for each in tallies.values())
    return _ENOUGH_FOR_DRIFT / max(answers, _ENOUGH_FOR_DRIFT)
