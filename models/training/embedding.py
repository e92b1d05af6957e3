"""Word vectors while training: learned and pretrained, folded into one narrow table at the end."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from models import tokenizer
from models.arrays import PAD, Floats
from models.examples import Example
from models.features.lexicon import RESERVED_WORDS, UNKNOWN_WORD, shape
from models.network.whole import WordTable

Vectors = dict[str, Floats]  # Pretrained, by token, commonest first.

_START = 3  # Letters.
_FORGET_LEARNED = 0.15
_FORGET_WORD = 0.03
_RARE = 0.5  # A word seen n times loses its learned vector a further _RARE / (n + _RARE) of the time.


def count_words(examples: Sequence[Example]) -> Counter[str]:
    counts = Counter(token for example in examples for token in tokenizer.tokens(example.text))
    names = dict.fromkeys(item.name for example in examples for item in example.screen or ())
    names |= dict.fromkeys(other.text for example in examples for other in example.alternatives or ())
    names |= dict.fromkeys(example.prompt.text for example in examples if example.prompt)
    counts.update(token for name in names for token in tokenizer.tokens(name))
    return counts


def _shapes(counts: Counter[str]) -> list[str]:
    return list(dict.fromkeys(map(shape, filter(tokenizer.is_word, counts))))


def choose_words(counts: Counter[str], vectors: Vectors, pretrained: int) -> tuple[str, ...]:
    """The vocabulary: reserved words, shapes, the training data's words, then the commonest in `vectors`."""
    return tuple(dict.fromkeys([*RESERVED_WORDS, *_shapes(counts), *counts, *list(vectors)[:pretrained]]))


def unit_vectors(words: Sequence[str], vectors: Vectors) -> Tensor:
    """Each word's pretrained vector, centred and of length 1, or 0 where it has none."""
    if not vectors:
        return torch.zeros(len(words), 1)
    centre: Floats = np.mean(list(vectors.values()), 0)
    return nn.functional.normalize(
        torch.from_numpy(np.stack([vectors.get(w, centre) for w in words]) - centre)
    )


class TrainedEmbedding(nn.Module):
    """Learned vectors for the word, its shape and its first letters, plus a projection of the pretrained one.

    In training a word sometimes loses its own learned vector, or all but its shape, so that the network
    learns to read words that only the pretrained vectors know, and words that nothing knows.
    """

    pretrained: Tensor
    shapes: Tensor
    starts: Tensor
    forget: Tensor

    def __init__(self, words: Sequence[str], counts: Counter[str], pretrained: Tensor, width: int) -> None:
        super().__init__()
        self.register_buffer("pretrained", pretrained * pretrained.shape[1] ** 0.5)
        self.project = nn.Linear(pretrained.shape[1], width, bias=False)
        # The learned rows are the vocabulary's as far as the data's last word, and then the starts'.
        shape_ids = {name: index for index, name in enumerate(_shapes(counts), start=len(RESERVED_WORDS))}
        own = len(RESERVED_WORDS) + len(shape_ids) + len(counts)
        start_ids = {start: n for n, start in enumerate(dict.fromkeys(w[:_START] for w in counts), start=own)}
        self.learned = nn.Embedding(own + len(start_ids), width, padding_idx=PAD)
        self.learned.weight.data *= 0.1
        shapes = [shape_ids.get(word) or shape_ids.get(shape(word), PAD) for word in words]
        self.register_buffer("shapes", torch.tensor(shapes))
        self.register_buffer("starts", torch.tensor([start_ids.get(word[:_START], PAD) for word in words]))
        seen = torch.tensor([counts[word] for word in words])
        self.register_buffer("forget", torch.where(seen > 0, _FORGET_LEARNED + _RARE / (seen + _RARE), 1))
        self.forget[: len(RESERVED_WORDS)] = self.shapes[: len(RESERVED_WORDS)] = 0

    def forward(self, ids: Tensor) -> Tensor:
        shapes, is_forgotten = self.shapes[ids], self.forget[ids] == 1
        if self.training:
            chance = torch.rand(ids.shape, device=ids.device)
            is_forgotten = chance < self.forget[ids]
            ids = torch.where((chance < _FORGET_WORD) & (ids != PAD), UNKNOWN_WORD, ids)
        parts = torch.stack([torch.where(is_forgotten, UNKNOWN_WORD, ids), shapes, self.starts[ids]])
        distinct, places = torch.unique(ids, return_inverse=True)
        projected = nn.functional.embedding(places, self.project(self.pretrained[distinct]))
        return projected.add(self.learned(parts).sum(0))

    @torch.no_grad()
    def folded(self) -> WordTable:
        return WordTable(self.eval()(torch.arange(len(self.pretrained), device=self.pretrained.device)))
