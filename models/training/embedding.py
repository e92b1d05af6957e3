"""Word vectors while training: learned and pretrained, folded into one narrow table at the end."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from models import tokenizer
from models.examples import Example
from models.features import PAD, RESERVED_WORDS, UNKNOWN_WORD
from models.network import WordTable

Vectors = dict[str, NDArray[np.float32]]  # Pretrained, by token, commonest first.

PRETRAINED_WORDS = 40_000  # The commonest are kept besides the training data's own.
_FORGET_LEARNED = 0.1
_FORGET_WORD = 0.03
_RARE = 0.5  # A word seen n times loses its learned vector a further _RARE / (n + _RARE) of the time.


def count_words(examples: Sequence[Example]) -> Counter[str]:
    counts = Counter(token for example in examples for token in tokenizer.tokens(example.text))
    names = dict.fromkeys(item.name for example in examples for item in example.screen or ())
    counts.update(token for name in names for token in tokenizer.tokens(name))
    return counts


def choose_words(counts: Counter[str], vectors: Vectors) -> tuple[str, ...]:
    """The vocabulary: reserved words, then the training data's, then those that only `vectors` has."""
    return tuple(dict.fromkeys([*RESERVED_WORDS, *counts, *list(vectors)[:PRETRAINED_WORDS]]))


class TrainedEmbedding(nn.Module):
    """A learned vector plus a projection of the pretrained one.

    In training a word sometimes loses the first, or both, so that the network learns to read words that
    only the pretrained vectors know, and words that nothing knows.
    """

    pretrained: Tensor
    forget: Tensor

    def __init__(self, words: Sequence[str], counts: Counter[str], vectors: Vectors, width: int) -> None:
        super().__init__()
        missing = np.zeros_like(next(iter(vectors.values()), np.zeros(1, np.float32)))
        pretrained = torch.from_numpy(np.stack([vectors.get(word, missing) for word in words]))
        self.register_buffer("pretrained", nn.functional.normalize(pretrained) * len(missing) ** 0.5)
        self.project = nn.Linear(len(missing), width, bias=False)
        self.learned = nn.Embedding(len(RESERVED_WORDS) + len(counts), width, padding_idx=PAD)
        self.learned.weight.data *= 0.1
        seen = torch.tensor([counts[word] for word in words])
        self.register_buffer("forget", torch.where(seen > 0, _FORGET_LEARNED + _RARE / (seen + _RARE), 0))

    def forward(self, ids: Tensor) -> Tensor:
        learned_ids = ids
        if self.training:
            chance = torch.rand(ids.shape, device=ids.device)
            ids = torch.where((chance < _FORGET_WORD) & (ids != PAD), UNKNOWN_WORD, ids)
            learned_ids = torch.where(chance < self.forget[ids], UNKNOWN_WORD, ids)
        learned_ids = torch.where(learned_ids < self.learned.num_embeddings, learned_ids, UNKNOWN_WORD)
        distinct, places = torch.unique(ids, return_inverse=True)
        projected = nn.functional.embedding(places, self.project(self.pretrained[distinct]))
        return projected.add(self.learned(learned_ids))

    @torch.no_grad()
    def folded(self) -> WordTable:
        return WordTable(self.eval()(torch.arange(len(self.pretrained), device=self.pretrained.device)))
