"""A served model: requests in, predictions out. Every command and the worker go through here."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from models import tagging, tokenizer
from models.backends import Backend, Scores
from models.backends.choice import Device, open_backend
from models.bundle import STARTER, Bundle, Spec
from models.features import Features, Featurizer, Ints, Rows
from models.referents import find_referent
from models.schema import OUT_OF_SCOPE, Prediction, Request, Slot

_NO_WORDS = Prediction(OUT_OF_SCOPE, 0.0, (), None)
_DECIMALS = 4
_USUAL_WIDTH = 32  # Tokens or items in a row. A batch of wider rows has fewer of them.
_USUAL_ITEMS = 8


class Model:
    def __init__(self, name: str, spec: Spec, backend: Backend) -> None:
        self.name = name
        self.spec = spec
        self.backend = backend
        self._featurize = Featurizer(spec.words, spec.item_types)
        self._rejects_under = spec.threshold if OUT_OF_SCOPE in spec.intents else 0.0

    @classmethod
    def load(cls, folder: Path = STARTER, device: Device = "auto") -> Self:
        bundle = Bundle.load(folder)
        return cls(bundle.name, bundle.spec, open_backend(bundle, device))

    def predict(self, requests: Sequence[Request]) -> list[Prediction]:
        """One prediction a request, in order. None depends on the others."""
        features = self._featurize(requests)
        groups = list(_alike(features, self._featurize.rows_with_words(features), self.backend.batch_rows))
        predictions = [_NO_WORDS] * len(requests)
        for rows, scores in zip(groups, self.backend.run(map(features.batch, groups)), strict=True):
            indices = rows.tolist()
            decoded = self._decode([requests[i] for i in indices], scores, features.words.lengths[rows])
            for index, prediction in zip(indices, decoded, strict=True):
                predictions[index] = prediction
        return predictions

    def _decode(self, requests: Sequence[Request], scores: Scores, lengths: Ints) -> Iterator[Prediction]:
        slots = self._slots(requests, scores, lengths)
        confidences = scores.intent_confidences.astype(float).round(_DECIMALS).tolist()
        for row, (label, confidence) in enumerate(zip(scores.intents.tolist(), confidences, strict=True)):
            intent = self.spec.intents[label]
            if intent == OUT_OF_SCOPE or confidence < self._rejects_under:
                yield Prediction(OUT_OF_SCOPE, confidence, (), None)
            elif found := slots.get(row):
                yield Prediction(
                    intent, confidence, found, find_referent(intent, found, requests[row].screen)
                )
            else:
                yield Prediction(intent, confidence, (), None)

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
    items = features.items.lengths[features.screen_of[rows]]
    order = np.lexsort((tokens, np.log2(items.clip(_USUAL_ITEMS)).round()))
    rows, widths = rows[order], np.maximum(tokens, items)[order]
    while len(rows):
        cells = np.maximum.accumulate(widths[:most]) * np.arange(1, len(widths[:most]) + 1)
        size = max(1, int(cells.searchsorted(most * _USUAL_WIDTH, side="right")))
        yield rows[:size]
        rows, widths = rows[size:], widths[size:]
