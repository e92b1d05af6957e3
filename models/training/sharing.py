"""Related intents, such as AskAction<Movie> and AskAction<Hotel>, share what is learned."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from models.bundle import Spec


def name_parts(intent: str) -> list[str]:
    return re.findall(r"[^\W_]+", intent)


def intent_groups(spec: Spec) -> Tensor:
    """[classes, groups]: intents are in one group if their names share a part."""
    names = [set(name_parts(intent)) for intent in spec.intents]
    members = names + [set()] * (spec.classes - len(names))
    shared = sorted(group for group, n in Counter(group for own in members for group in own).items() if n > 1)
    return torch.tensor([[float(group in own) for group in shared] for own in members])


class _WithGroups(nn.Module):
    groups: Tensor

    def __init__(self, groups: Tensor, width: int) -> None:
        super().__init__()
        self.register_buffer("groups", groups)
        self.rows = nn.Parameter(torch.zeros(groups.shape[1], width))

    def forward(self, own: Tensor) -> Tensor:
        return own + self.groups @ self.rows


@contextmanager
def shared_rows(layer: nn.Linear, groups: Tensor) -> Iterator[None]:
    """Meanwhile each row of the layer's weights is its own plus one for each of its groups. The sums stay."""
    parametrize.register_parametrization(layer, "weight", _WithGroups(groups, layer.in_features))
    yield
    parametrize.remove_parametrizations(layer, "weight")
