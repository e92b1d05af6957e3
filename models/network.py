"""The context-CNN+BiLSTM of Naik, Metallinou and Goel (2018) and our additions to it, in torch.

This is the only description of the network: training runs it, the ONNX graph is traced from it, and
the GPU runs it with fused kernels in place of some modules. A variant is a choice of context
encoders. Shapes use B rows, T tokens, C intent classes and L slot labels.
"""

from typing import cast

import torch
from torch import Tensor, nn

from models import screen_encoders
from models.bundle import Spec
from models.features import PAD
from models.lstm import PeepholeBiLSTM
from models.references import marks as marking

_PAIR_HASH = 7919


class WordTable(nn.Module):
    """One vector a word, stored at half precision."""

    vectors: Tensor

    def __init__(self, vectors: Tensor) -> None:
        super().__init__()
        self.register_buffer("vectors", vectors.half())

    def forward(self, ids: Tensor) -> Tensor:
        return nn.functional.embedding(ids, self.vectors).float()


class MarkTable(nn.Module):
    """One vector a mark: the sum of one for each of its parts, so that rare marks share what they learn."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.types, self.counts, self.places = (
            nn.Parameter(torch.zeros(size, spec.widths.word)) for size in marking.shape(spec)
        )

    def forward(self, marks: Tensor) -> Tensor:
        table = self.types[:, None, None] + self.counts[:, None] + self.places
        return nn.functional.embedding(marks, table.flatten(0, 2))


def word_pairs(words: Tensor, buckets: int) -> Tensor:
    """A bucket for each word with the one before it. Padding gets bucket 0, which nothing else does."""
    before = nn.functional.pad(words, (1, 0))[:, :-1]
    return ((before.long() * _PAIR_HASH + words) % buckets + 1) * (words != PAD)


class NGrams(nn.Module):
    """A linear model of the intent beside the BiLSTM: each word, pair, mark and key adds a row of logits.

    The rows are 8-bit integers, so their sums are exact whatever the padding.
    """

    words: Tensor
    pairs: Tensor
    weights: Tensor  # The words' sum is divided by the root of the sum of these.
    marks: Tensor
    keys: Tensor
    steps: Tensor  # What 1 stands for in the words' rows, and in the screen's.
    bias: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.sees_keys, self.sees_marks = spec.variant in screen_encoders.BY_VARIANT, spec.sees_mentions
        rows = {"words": len(spec.words), "pairs": spec.widths.pairs + 1}
        rows |= {"marks": marking.count(spec)} if self.sees_marks else {}
        for name, size in rows.items():
            self.register_buffer(name, torch.zeros(size, spec.classes, dtype=torch.int8))
        if self.sees_keys:
            self.register_buffer("keys", torch.zeros(len(spec.item_types), spec.classes))
        self.register_buffer("weights", torch.ones(len(spec.words), 1))
        self.register_buffer("steps", torch.zeros(2))
        self.register_buffer("bias", torch.zeros(spec.classes))

    def forward(self, words: Tensor, marks: Tensor, types: Tensor) -> Tensor:
        def total(ids: Tensor, table: Tensor) -> Tensor:
            return nn.functional.embedding(ids, table).float().sum(1)

        said = total(words, self.words) + total(word_pairs(words, len(self.pairs) - 1), self.pairs)
        logits = said * (self.steps[0] / total(words, self.weights).clamp(min=1).sqrt()) + self.bias
        if self.sees_keys:
            logits = logits + screen_encoders.keys(types, len(self.keys)) @ self.keys
        if self.sees_marks:
            logits = logits + total(marks, self.marks) * self.steps[1]
        return logits

    def scale(self, factor: float) -> None:
        for values in (self.steps, self.bias, *([self.keys] if self.sees_keys else [])):
            values *= factor


class Tagger(nn.Module):
    """For each token, given the intent: 2L slot scores (see `tagging`), then its score as a mention."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        widths = spec.widths
        self.state = nn.Linear(2 * widths.hidden, widths.tagger)
        self.word = nn.Linear(widths.word, widths.tagger, bias=False)
        self.intent = nn.Linear(spec.classes, widths.tagger, bias=False)
        self.scores = nn.Linear(widths.tagger, 2 * len(spec.slots) + 1)

    def forward(self, vectors: Tensor, states: Tensor, intents: Tensor) -> Tensor:
        hidden = self.state(states) + self.word(vectors) + self.intent(3 * intents)[:, None]
        return cast(Tensor, self.scores(hidden.relu()))


class Network(nn.Module):
    def __init__(self, spec: Spec, embed: nn.Module) -> None:
        super().__init__()
        widths, encoder = spec.widths, screen_encoders.BY_VARIANT.get(spec.variant)
        self.intents = len(spec.intents)
        self.embed = embed
        self.marks = MarkTable(spec) if spec.sees_mentions else None
        self.screen = encoder(spec) if encoder else None
        self.lstm = PeepholeBiLSTM(widths.word + (widths.context if encoder else 0), widths.hidden)
        self.intent_head = nn.Linear(2 * widths.hidden, spec.classes)
        self.ngrams = NGrams(spec)
        self.tagger = Tagger(spec)

    def inputs(
        self, words: Tensor, marks: Tensor, types: Tensor, names: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """What the BiLSTM reads: a vector for each token, and one for the screen."""
        vectors = self.embed(words) + self.marks(marks) if self.marks else self.embed(words)
        return vectors, self.screen(self.embed, types, names) if self.screen else None

    def forward(
        self, words: Tensor, lengths: Tensor, marks: Tensor, types: Tensor, names: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The fields of `Outputs`, from those of a `Batch`."""
        vectors, context = self.inputs(words, marks, types, names)
        states, summary = self.lstm(vectors, context, lengths)
        intents = (self.intent_head(summary) + self.ngrams(words, marks, types)).softmax(1)
        return intents[:, : self.intents], self.tagger(vectors, states, intents).permute(1, 2, 0)
