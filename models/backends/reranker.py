"""The paper's two-stage system: rules over the ten best labels of a network that cannot see the screen."""

from typing import NamedTuple

import numpy as np

from models import tagging
from models.arrays import Floats, Ints
from models.backends import Outputs, Scores
from models.backends.cpu import CpuBackend
from models.bundle import Reranking, Spec
from models.features.featurizer import Batch

_BEST = 10


class Shortlist(NamedTuple):
    """The best labels for each row or token, along the last axis."""

    labels: Ints
    probabilities: Floats
    on_screen: Floats  # 1 where the label is used for a type that is showing.

    def reranked(self, alpha: float, penalties: Floats) -> tuple[Ints, Floats]:
        """The winners, and their shares of the new scores."""
        scores = self.probabilities + np.float32(alpha) * self.on_screen - penalties[self.labels]
        winners = np.take_along_axis(self.labels, scores.argmax(-1)[..., None], -1)[..., 0]
        return winners, scores.max(-1).clip(0) / scores.clip(0).sum(-1).clip(1)


class Reranker(CpuBackend):
    def __init__(self, graph: bytes, spec: Spec, rules: Reranking) -> None:
        super().__init__(graph)
        self.rules, self._intents = rules, spec.intents
        intent_types = [spec.targets.intents.get(intent, ()) for intent in spec.intents]
        tag_types = [(), *(spec.targets.slots.get(label, ()) for label in spec.slots for _ in range(2))]
        # [item types + 1, labels]
        self._intents_of, self._tags_of = (
            np.array([[key in types for types in used] for key in (None, *spec.item_types)], np.float32)
            for used in (intent_types, tag_types)
        )

    def scores(self, batch: Batch) -> Scores:
        outputs = Outputs(*self.outputs(batch))
        return self.reranked(*self.shortlists(batch, outputs))._replace(encoded=outputs.encoded)

    def shortlists(self, batch: Batch, outputs: Outputs) -> tuple[Shortlist, Shortlist]:
        intents, tokens, _ = outputs
        rows = np.arange(len(intents))
        taggings = tagging.Taggings(tokens[:, :-1], batch.lengths, rows).at(
            np.arange(len(tokens)), rows[:, None]
        )
        tags = np.exp(taggings - taggings.max(2, keepdims=True))
        return (
            _shortlist(intents, self._intents_of[batch.types].max(1)),
            _shortlist(tags / tags.sum(2, keepdims=True), self._tags_of[batch.types].max(1)[:, None]),
        )

    def reranked(self, intents: Shortlist, tags: Shortlist) -> Scores:
        alpha, beta, needs_screen = self.rules.alpha, self.rules.beta, self.rules.needs_screen
        penalties = np.array([beta * (intent in needs_screen) for intent in self._intents], np.float32)
        return Scores(*intents.reranked(alpha, penalties), *tags.reranked(alpha, self._tags_of[0]))


def _shortlist(probabilities: Floats, on_screen: Floats) -> Shortlist:
    best = np.argsort(-probabilities, axis=-1, kind="stable")[..., :_BEST].astype(np.int32)
    return Shortlist(best, *(np.take_along_axis(values, best, -1) for values in (probabilities, on_screen)))
