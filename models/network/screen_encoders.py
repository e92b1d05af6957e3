"""The paper's three ways to make one vector of a screen. Shapes use B rows, I items and W name tokens."""

from typing import cast

import torch
from torch import Tensor, nn

from models.bundle import Spec

_POSITIONS = 5
_VALUE_UNITS = 200


def keys(types: Tensor, count: int) -> Tensor:
    """An indicator for each of `count` item types: [B, count]."""
    return nn.functional.embedding(types, torch.eye(count + 1, device=types.device)[:, 1:]).amax(1)


class Keys(nn.Module):
    """Which item types are showing."""

    def __init__(self, spec: Spec, value_width: int = 0) -> None:
        super().__init__()
        self.key_count = len(spec.item_types)
        self.narrow = nn.Linear(self.key_count + value_width, spec.widths.context)

    def forward(self, embed: nn.Module, types: Tensor, names: Tensor) -> Tensor:
        return cast(
            Tensor, self.narrow(torch.cat([keys(types, self.key_count), *self.values(embed, names)], 1))
        )

    def values(self, embed: nn.Module, names: Tensor) -> list[Tensor]:
        return []


def _mean_vectors(embed: nn.Module, names: Tensor) -> Tensor:
    counts = names.sign().sum(2, keepdim=True, dtype=torch.int32).clamp(min=1).float()
    return cast(Tensor, embed(names).sum(2) / counts)  # [B, I, word]


class KeysAndValues(Keys):
    """Also the first five names side by side, through a hidden layer. Training shuffles their positions."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec, _VALUE_UNITS)
        self.hidden = nn.Linear(_POSITIONS * spec.widths.word, _VALUE_UNITS)

    def values(self, embed: nn.Module, names: Tensor) -> list[Tensor]:
        vectors = _mean_vectors(embed, nn.functional.pad(names, (0, 0, 0, _POSITIONS))[:, :_POSITIONS])
        if self.training:
            vectors = vectors.take_along_dim(torch.rand_like(vectors[..., :1]).argsort(1), 1)
        return [self.hidden(vectors.flatten(1)).relu()]


class ScreenCNN(Keys):
    """Also a convolution over the names, max-pooled over the items."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec, spec.widths.filters)
        # A filter spans one item. It has no bias, so padding gives zero and never wins the pooling.
        self.filters = nn.Linear(spec.widths.word, spec.widths.filters, bias=False)

    def values(self, embed: nn.Module, names: Tensor) -> list[Tensor]:
        return [self.filters(_mean_vectors(embed, names)).amax(1).relu()]


BY_VARIANT: dict[str | None, type[Keys]] = {
    "keys": Keys,
    "keys-values": KeysAndValues,
    "cnn": ScreenCNN,
    "match": ScreenCNN,
}
