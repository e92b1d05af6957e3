"""The network's linear path to the intent."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from models.arrays import PAD, pair_bucket
from models.bundle import Spec
from models.network import dialogue_encoders, screen_encoders
from models.network.skipping import zeros_if_padding
from models.references import marks as marking

_PROMPT_BUCKETS = 4093


def word_pairs(words: Tensor, buckets: int) -> Tensor:
    words = words.long()
    return pair_bucket(nn.functional.pad(words, (1, -1)), words, buckets)


def heard_terms(heard: Tensor, words: int) -> tuple[Tensor, Tensor]:
    """The words and the pairs' buckets in `Batch.heard`, each with padding in place of the other."""
    return heard * (heard < words), (heard - words).clamp(min=PAD)


def prompt_words(asked: Tensor) -> Tensor:
    """A bucket for each. Padding gets bucket 0, which nothing else does."""
    return (asked.long() % _PROMPT_BUCKETS + 1) * (asked != PAD)


def _total(ids: Tensor, table: Tensor) -> Tensor:
    return nn.functional.embedding(ids, table).float().sum(1)


class NGrams(nn.Module):
    """Each word, pair, mark, key and word of the prompt adds a row of logits.

    The rows are 8-bit integers, so their sums are exact whatever the padding.
    """

    words: Tensor
    pairs: Tensor
    weights: Tensor  # The words' sum is divided by the root of the sum of these.
    marks: Tensor
    prompts: Tensor
    keys: Tensor
    steps: Tensor  # What 1 stands for in the words' rows, the marks' and the prompts'.
    bias: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.sees_keys = spec.encoders.screen in screen_encoders.BY_VARIANT
        self.sees_marks, self.sees_doubts = spec.sees_mentions, spec.alternatives
        self.sees_prompts = bool(spec.sentences)
        rows = {"words": len(spec.words), "pairs": spec.widths.pairs + 1}
        rows |= {"marks": marking.count(spec)} if self.sees_marks else {}
        rows |= {"prompts": _PROMPT_BUCKETS + 1} if self.sees_prompts else {}
        for name, size in rows.items():
            self.register_buffer(name, torch.zeros(size, spec.classes, dtype=torch.int8))
        if self.sees_keys:
            self.register_buffer("keys", torch.zeros(len(spec.item_types), spec.classes))
        self.register_buffer("weights", torch.ones(len(spec.words), 1))
        self.register_buffer("steps", torch.zeros(2 + self.sees_prompts))
        self.register_buffer("bias", torch.zeros(spec.classes))

    def of_text(self, words: Tensor, marks: Tensor, heard: Tensor, doubts: Tensor) -> Tensor:
        said = _total(words, self.words) + _total(word_pairs(words, len(self.pairs) - 1), self.pairs)
        if self.sees_doubts:
            for ids, table in zip(heard_terms(heard, len(self.words)), (self.words, self.pairs), strict=True):
                said = said + (nn.functional.embedding(ids, table).float() * doubts[..., None]).sum(1)
        logits = said * (self.steps[0] / _total(words, self.weights).clamp(min=1).sqrt()) + self.bias
        return logits + _total(marks, self.marks) * self.steps[1] if self.sees_marks else logits

    def forward(self, batch: Sequence[Tensor]) -> Tensor:
        words, _, marks, types, _, heard, doubts, _, asked, *_ = batch
        logits = self.of_text(words, marks, heard, doubts)
        if self.sees_keys:
            logits = logits + screen_encoders.keys(types, len(self.keys)) @ self.keys

        def of_prompt() -> Tensor:
            count = dialogue_encoders.lengths_of(asked)[:, None].float().clamp(min=1)
            return _total(prompt_words(asked), self.prompts) * (self.steps[2] / count.sqrt())

        if self.sees_prompts:
            logits = logits + zeros_if_padding(asked, asked.shape[1] > 1, len(self.bias), of_prompt)
        return logits

    def scale(self, factor: float) -> None:
        for values in (self.steps, self.bias, *([self.keys] if self.sees_keys else [])):
            values *= factor
