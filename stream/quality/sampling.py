"""Answers in; samples and a tally of them all out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress
from operator import attrgetter

import numpy as np

from models import tally
from models.model import Model
from models.schema import Prediction
from models.tally import SEGMENTS, Counted, Segment, Tally
from stream.core.join import Joined
from stream.quality.ledger import digest
from stream.quality.odds import Numbers, Odds, default_rates, draws
from stream.quality.records import Sample, Tallied

MOST_RERUNS = 32  # In one call, so that sampling everything does not double the model's work.
_RERUN_EVERY = 1000  # Milliseconds. At least so often, or light traffic would never have enough.
_DEVICE, _UTTERANCE, _INTENT, _CONFIDENCE = map(
    attrgetter, ("utterance.device_id", "utterance.utterance_id", "intent", "confidence")
)


class Sampler:
    def __init__(
        self, model: Model, rates: Mapping[Segment, float | None], expected: Mapping[Segment, Tally]
    ) -> None:
        """A rate of None is the default one. `expected` is the reference, all day."""
        self._model, defaults = model, default_rates(expected)
        self.rates = {s: defaults[s] if (rate := rates[s]) is None else rate for s in SEGMENTS}
        self._odds = {segment: Odds(self.rates[segment], expected.get(segment, {})) for segment in SEGMENTS}
        self._design = digest(model.name, repr([self.rates, expected])).hex()[:12]
        self._tallies: dict[Segment, Tally] = {}
        self._rerun_at = 0

    def sample(
        self, requests: Sequence[Joined], predictions: Sequence[Prediction], now: int
    ) -> list[tuple[Joined, Sample]]:
        samples = []
        for segment, mask in tally.by_segment(requests).items():
            samples += self._sample(
                segment, list(compress(requests, mask)), list(compress(predictions, mask)), now
            )
        return samples

    def take_tally(self, now: int) -> Tallied | None:
        """Of everything since the last one."""
        tallies, self._tallies = self._tallies, {}
        tallied = Tallied(model=self._model.name, design=self._design, time=now, segments=tallies)
        return tallied if tallies else None

    def _sample(
        self, segment: Segment, requests: list[Joined], predictions: list[Prediction], now: int
    ) -> list[tuple[Joined, Sample]]:
        odds = self._odds[segment]
        drawn = draws(map(_DEVICE, requests), map(_UTTERANCE, requests))
        chances = odds.of(map(_INTENT, predictions), np.fromiter(map(_CONFIDENCE, predictions), float))
        again = self._to_run_again(drawn, odds.least, now) if segment == "contextual" else []
        without = tally.without_context(self._model, [requests[n] for n in again]) if again else []
        rerun = dict(zip(again, without, strict=True))
        samples = [
            (requests[n], self._sample_of(requests[n], predictions[n], chances.item(n), rerun.get(n), now))
            for n in np.flatnonzero(drawn < chances).tolist()
        ]
        counts = tally.count(self._model, requests, predictions)
        counts |= tally.context_effect([predictions[n] for n in again], without)
        counts["sampled"] = Counted(len(requests), dict(Counter(s.prediction.intent for _, s in samples)))
        tally.add_each(self._tallies, {segment: counts})
        return samples

    def _to_run_again(self, drawn: Numbers, least_chance: float, now: int) -> list[int]:
        """The lowest draws. They favour no kind of answer, so they need no weights."""
        due = max(int(np.count_nonzero(drawn < least_chance)), (now - self._rerun_at) // _RERUN_EVERY)
        if due:
            self._rerun_at = now
        return list(np.argsort(drawn)[: min(due, MOST_RERUNS)].tolist()) if due else []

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
