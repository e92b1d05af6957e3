"""Batches in buffers of fixed shape, as a CUDA graph needs them.

Each side of a batch is padded to its smallest size, doubled as needed, so a few shapes serve them all.
"""

import math

import numpy as np
import torch
from torch import Tensor

from models.backends import Scores
from models.backends.kernels.decoding import read_scores
from models.features.featurizer import FRACTIONAL, SIDES, Batch
from models.features.sentences import ACT_GROUPS, SENTENCE_TOKENS
from models.network.whole import Network

_Shape = tuple[int, ...]
Sizes = tuple[tuple[str, int], ...]  # Of the sides in `features.SIDES`.
_SMALLEST = {"rows": 64, "tokens": 8, "items": 5, "name": 4}
# These go up in few steps, or their combinations would be too many to keep a graph for each.
_COARSE = {
    "new": (1, 128, 2048),
    "asked": (1, SENTENCE_TOKENS),
    "said": (1, SENTENCE_TOKENS),
    "groups": (ACT_GROUPS,),
    "terms": (1, 128),
}


def padded_sizes(batch: Batch) -> Sizes:
    def padded(side: str, size: int) -> int:
        steps = _COARSE.get(side) or (_SMALLEST.get(side, size),)
        return next(
            (step for step in steps if step >= size), steps[-1] << ((size - 1) // steps[-1]).bit_length()
        )

    sizes: dict[str, int] = {}
    for name, array in batch.arrays():
        for side, size in zip(SIDES[name], array.shape, strict=True):
            sizes[side] = max(size, sizes.get(side, 0))  # An input that the model ignores has only one row.
    return tuple((side, padded(side, size)) for side, size in sizes.items())


def _split(buffer: Tensor, shapes: list[_Shape]) -> list[Tensor]:
    parts = buffer.split_with_sizes([math.prod(shape) for shape in shapes])
    return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]


def _as_inputs(buffer: Tensor, shapes: list[_Shape]) -> list[Tensor]:
    parts = zip(SIDES, _split(buffer, shapes), strict=True)
    return [part.view(torch.float32) if name in FRACTIONAL else part for name, part in parts]


class Stage:
    """One buffer for a batch and one for its scores, so that each crosses to or from the card in one copy."""

    def __init__(self, network: Network, sizes: Sizes, device: str) -> None:
        self._network, self._device, size = network, device, dict(sizes)
        self._shapes = [tuple(size[side] for side in sides) for sides in SIDES.values()]
        outputs: list[_Shape] = [*[(size["rows"],)] * 2, *[(size["rows"], size["tokens"])] * 3]
        outputs += [(size["new"], size["width"])] if network.dialogue else []
        self._upload, self._download = (
            torch.zeros(sum(map(math.prod, shapes)), dtype=torch.int32, pin_memory=device == "cuda")
            for shapes in (self._shapes, outputs)
        )
        self._inputs = [part.numpy() for part in _as_inputs(self._upload, self._shapes)]
        self._outputs = [part.numpy() for part in _split(self._download, outputs)]

    def write(self, batch: Batch) -> None:
        for buffer, (_, values) in zip(self._inputs, batch.arrays(), strict=True):
            if buffer.shape != values.shape:
                buffer.fill(0)
            buffer[tuple(map(slice, values.shape))] = values

    def compute(self) -> None:
        batch = _as_inputs(self._upload.to(self._device, non_blocking=True), self._shapes)
        intents, by_token, *encoded = self._network(*batch)
        scores = *read_scores(intents, by_token, batch[1]), *encoded
        self._download.copy_(
            torch.cat([part.flatten().view(torch.int32) for part in scores]), non_blocking=True
        )

    def read(self, batch: Batch) -> Scores:
        rows, tokens = batch.words.shape
        intents, intent_confidences, tags, tag_confidences, pointing, *encoded = self._outputs
        return Scores(
            intents[:rows].copy(),
            intent_confidences[:rows].view(np.float32).copy(),
            tags[:rows, :tokens].copy(),
            tag_confidences[:rows, :tokens].view(np.float32).copy(),
            pointing[:rows, :tokens].view(np.float32).copy(),
            encoded[0][: len(batch.said)].view(np.float32).copy() if encoded else None,
        )
