"""A served model: requests in, predictions out. Every command and the worker go through here."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np
from msgspec.structs import replace

from models import tagging
from models.arrays import Floats, Ints, Rows
from models.backends import Backend, Scores, format_1
from models.backends.batching import alike
from models.backends.choice import Device, open_backend
from models.bundle import STARTER, Bundle, Spec
from models.features import hearing
from models.features.encodings import Sentence
from models.features.featurizer import Batch, Features, Featurizer
from models.files import in_chunks
from models.references import choice
from models.schema import OUT_OF_SCOPE, Prediction, Referent, Request, Slot

_DECIMALS = 4


class Model:
    def __init__(self, name: str, spec: Spec, backend: Backend) -> None:
        self.name = name
        self.spec, self.item_types = spec, spec.item_types
        self.backend = backend
        self._featurize = Featurizer(spec)
        self._intents = (*spec.intents, OUT_OF_SCOPE)
        self._is_about_items = np.array([*(intent in spec.targets.intents for intent in spec.intents), False])
        self._sees_mentions = spec.sees_mentions
        self._rejects_under = spec.threshold if OUT_OF_SCOPE in spec.intents else 0.0

    @classmethod
    def load(cls, folder: Path = STARTER, device: Device = "auto") -> Self:
        return cls.open(Bundle.load(folder), device)

    @classmethod
    def open(cls, bundle: Bundle, device: Device = "auto") -> Self:
        if bundle.format == 1:
            bundle = format_1.migrate(bundle)
        return cls(bundle.name, bundle.spec, open_backend(bundle, device))

    def predict(self, requests: Sequence[Request]) -> list[Prediction]:
        """One prediction a request, in order. None depends on the others."""
        predictions = self._read(requests)
        self._put_to_vote(requests, predictions)
        return [
            Prediction(OUT_OF_SCOPE, answer.confidence, (), None)
            if answer.intent == OUT_OF_SCOPE or answer.confidence < self._rejects_under
            else answer
            for answer in predictions
        ]

    def predict_all(self, requests: Iterable[Request]) -> list[Prediction]:
        """For any number: the work's memory stays bounded."""
        return [prediction for chunk in in_chunks(requests) for prediction in self.predict(chunk)]

    def count_words(self, texts: Sequence[str]) -> tuple[Ints, Ints]:
        """How many each text has, and how many of them the model does not know."""
        return self._featurize.count_words(texts)

    def _put_to_vote(self, requests: Sequence[Request], predictions: list[Prediction]) -> None:
        doubted = {
            index: poll
            for index, request in enumerate(requests)
            if request.alternatives
            and (poll := hearing.worth_reading(request, predictions[index], self.spec))
        }
        if reworded := [request for others, _ in doubted.values() for request in others]:
            answers = iter(self._read(reworded))
            for index, (others, shares) in doubted.items():
                winner = hearing.vote([predictions[index], *islice(answers, len(others))], shares)
                predictions[index] = replace(winner, confidence=round(winner.confidence, _DECIMALS))

    def _scores(self, features: Features, groups: Sequence[Rows]) -> Iterator[Scores]:
        """Each batch is made as late as can be, so that it has the sentences encoded in those before."""
        unencoded: deque[list[Sentence]] = deque()

        def batch(rows: Rows) -> Batch:
            made, sentences = self._featurize.batch(features, rows)
            unencoded.append(sentences)
            return made

        for scores in self.backend.run(map(batch, groups)):
            sentences = unencoded.popleft()
            if scores.encoded is not None and len(sentences) > 1:
                self._featurize.sentences.remember(sentences, scores.encoded)
            yield scores

    def _read(self, requests: Sequence[Request]) -> list[Prediction]:
        """The likeliest intent of each text, however unsure."""
        features = self._featurize(requests)
        scores = self._all_scores(features)
        intents = list(map(self._intents.__getitem__, scores.intents.tolist()))
        slots = self._slots(features, scores)
        referents: list[Referent | None] = [None] * len(requests)
        for row in self._is_about_items[scores.intents].nonzero()[0].tolist():
            referents[row] = self._referent(features, row, intents[row], slots[row], scores.pointing)
        return list(
            map(Prediction, intents, _rounded(scores.intent_confidences), slots, referents, strict=True)
        )

    def _all_scores(self, features: Features) -> Scores:
        """By request, and by value in `features.words`. A request with no words gets the intent -1."""
        requests, tokens = len(features.requests), len(features.words.values)
        intents, tags = np.full(requests, -1, np.int32), np.zeros(tokens, np.int32)
        confidences = np.zeros(requests, np.float32)
        tag_confidences, pointing = np.zeros((2, tokens), np.float32)
        groups = list(alike(features, self._featurize.rows_with_words(features), self.backend.batching))
        for rows, scores in zip(groups, self._scores(features, groups), strict=True):
            places = features.words.places(rows)
            intents[rows], confidences[rows] = scores.intents, scores.intent_confidences
            tags[places], tag_confidences[places] = scores.tags, scores.tag_confidences
            if scores.pointing is not None:
                pointing[places] = scores.pointing
        return Scores(
            intents, confidences, tags[:-1], tag_confidences, pointing if self._sees_mentions else None
        )

    def _referent(
        self, features: Features, row: int, intent: str, slots: Sequence[Slot], pointing: Floats | None
    ) -> Referent | None:
        request, targets = features.requests[row], self.spec.targets
        if not (screen := request.screen):
            return None
        if pointing is None:
            meant = choice.by_rule(self._featurize.find(request.text, screen), request.text, slots, targets)
        elif mentions := features.mentions.get(row):
            meant = choice.by_score(mentions, pointing[features.words.starts[row] :])
        else:
            return None
        return (
            choice.referent(meant, screen, targets.intents[intent], self.spec.item_types) if meant else None
        )

    def _slots(self, features: Features, scores: Scores) -> list[tuple[Slot, ...]]:
        requests, labels = features.requests, self.spec.slots
        slots: list[tuple[Slot, ...]] = [()] * len(requests)
        found = tagging.from_tags(scores.tags, scores.tag_confidences, features.words.starts)
        columns = found.rows, found.labels, features.spans[0, found.firsts], features.spans[1, found.lasts]
        for row, label, start, end, confidence in zip(
            *(column.tolist() for column in columns), _rounded(found.confidences), strict=True
        ):
            slots[row] += (Slot(labels[label], requests[row].text[start:end], start, end, confidence),)
        return slots


def _rounded(confidences: Floats) -> list[float]:
    return list(confidences.astype(float).round(_DECIMALS).tolist())
