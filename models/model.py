"""A served model: requests in, predictions out. Every command and the worker go through here."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np
from msgspec.structs import replace

from models import format_1, hearing, tagging, tokenizer
from models.arrays import Floats, Ints, Rows
from models.backends import Backend, Scores
from models.backends.choice import Device, open_backend
from models.bundle import STARTER, Bundle, Spec
from models.dialogue.encodings import Sentence
from models.features import Batch, Features, Featurizer
from models.references import choice
from models.references.mentions import Mention
from models.schema import OUT_OF_SCOPE, Prediction, Referent, Request, Slot

_NO_WORDS = Prediction(OUT_OF_SCOPE, 0.0, (), None)
_DECIMALS = 4
_USUAL_WIDTH = 32  # Tokens or items in a row. A batch of wider rows has fewer of them.
_USUAL_ITEMS = 8


class Model:
    def __init__(self, name: str, spec: Spec, backend: Backend) -> None:
        self.name = name
        self.spec = spec
        self.backend = backend
        self._featurize = Featurizer(spec)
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
            if scores.encoded is not None:
                self._featurize.sentences.remember(sentences, scores.encoded)
            yield scores

    def _read(self, requests: Sequence[Request]) -> list[Prediction]:
        """The likeliest intent of each text, however unsure."""
        features = self._featurize(requests)
        groups = list(_alike(features, self._featurize.rows_with_words(features), self.backend.batch_rows))
        predictions = [_NO_WORDS] * len(requests)
        names, about_items = self.spec.intents, self.spec.targets.intents
        for rows, scores in zip(groups, self._scores(features, groups), strict=True):
            indices = rows.tolist()
            slots = self._slots([requests[i] for i in indices], scores, features.words.lengths[rows])
            confidences = scores.intent_confidences.astype(float).round(_DECIMALS).tolist()
            answers = zip(indices, scores.intents.tolist(), confidences, strict=True)
            for row, (index, label, confidence) in enumerate(answers):
                intent, found, referent = names[label], slots.get(row, ()), None
                if intent in about_items:
                    pointing = None if scores.pointing is None else scores.pointing[row]
                    mentions = features.mentions.get(index, ())
                    referent = self._referent(requests[index], intent, found, mentions, pointing)
                predictions[index] = Prediction(intent, confidence, found, referent)
        return predictions

    def _referent(
        self,
        request: Request,
        intent: str,
        slots: Sequence[Slot],
        mentions: Sequence[Mention],
        pointing: Floats | None,
    ) -> Referent | None:
        if not (screen := request.screen):
            return None
        targets = self.spec.targets
        if self._sees_mentions and pointing is not None:
            meant = choice.by_score(mentions, pointing)
        else:
            meant = choice.by_rule(self._featurize.find(request.text, screen), request.text, slots, targets)
        return (
            choice.referent(meant, screen, targets.intents[intent], self.spec.item_types) if meant else None
        )

    def _slots(self, requests: Sequence[Request], scores: Scores, lengths: Ints) -> dict[int, list[Slot]]:
        confidences = scores.tag_confidences.astype(float).round(_DECIMALS)
        slots: dict[int, list[Slot]] = {}
        for row, label, first, last, confidence in tagging.from_tags(scores.tags, confidences, lengths):
            if row not in slots:
                slots[row] = []
                text = requests[row].text
                spans = tokenizer.spans(text)
            start, end = spans[first][0], spans[last][1]
            slots[row].append(Slot(self.spec.slots[label], text[start:end], start, end, confidence))
        return slots


def _alike(features: Features, rows: Rows, most: int) -> Iterator[Rows]:
    """Groups of rows with similar numbers of tokens and items, so that little is padded."""
    tokens = features.words.lengths[rows]
    items = features.items.lengths[rows]
    order = np.lexsort((tokens, np.log2(items.clip(_USUAL_ITEMS)).round()))
    rows, widths = rows[order], np.maximum(tokens, items)[order]
    while len(rows):
        cells = np.maximum.accumulate(widths[:most]) * np.arange(1, len(widths[:most]) + 1)
        size = max(1, int(cells.searchsorted(most * _USUAL_WIDTH, side="right")))
        # A lone row goes twice: its matrix products would take another path, and round differently.
        yield rows[:size] if min(size, len(rows)) > 1 else rows[[0, 0]]
        rows, widths = rows[size:], widths[size:]
