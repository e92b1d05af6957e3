# mypy: allow-untyped-decorators, allow-untyped-calls
"""The screen's CNN."""

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from models.backends.kernels.tiles import ROW_TILE, padded, tiled, times
from models.network.screen_encoders import ScreenCNN


@triton.jit(do_not_specialize=["row_count", "item_count", "name_length"])
def _screen(
    types: tl.tensor,
    names: tl.tensor,
    table: tl.tensor,
    filters: tl.tensor,
    key_weights: tl.tensor,
    value_weights: tl.tensor,
    biases: tl.tensor,
    context: tl.tensor,
    row_count: int,
    item_count: int,
    name_length: int,
    W: tl.constexpr,  # The widths of a word, the filters, the keys and the context.
    F: tl.constexpr,
    K: tl.constexpr,
    C: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """The context of ROWS screens, from the ids of their items' types and names."""
    row = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None]
    w, k, c = tl.arange(0, W)[None, :], tl.arange(0, K)[None, :], tl.arange(0, C)[None, :]
    exists = row < row_count
    values = tl.zeros((ROWS, F), tl.float32)  # A maximum that starts at zero includes the ReLU.
    keys = tl.zeros((ROWS, K), tl.float16)
    item = 0
    while item < item_count:
        place = row * item_count + item
        total, count = tl.zeros((ROWS, W), tl.float32), tl.zeros((ROWS, 1), tl.float32)
        token = 0
        while token < name_length:
            word = tl.load(names + place * name_length + token, mask=exists, other=0)
            total += tl.load(table + word * W + w).to(tl.float32)
            count += (word != 0).to(tl.float32)
            token += 1
        values = tl.maximum(values, times((total / tl.maximum(count, 1)).to(tl.float16), filters, 0, W, F))
        keys = tl.where(tl.load(types + place, mask=exists, other=0) == k + 1, 1, keys).to(tl.float16)
        item += 1
    mixed = times(keys, key_weights, 0, K, C) + times(values.to(tl.float16), value_weights, 0, F, C)
    tl.store(context + row * C + c, (mixed + tl.load(biases + c)).to(tl.float16), mask=exists)


class FusedScreen(nn.Module):
    def __init__(self, screen: ScreenCNN, table: Tensor) -> None:
        super().__init__()
        keys = screen.key_count
        matrices = screen.filters.weight, screen.narrow.weight[:, :keys], screen.narrow.weight[:, keys:]
        filters, by_key, by_value = map(tiled, matrices)
        self.weights = table, filters, by_key, by_value, padded(screen.narrow.bias, by_key.shape[1])
        self.width = screen.narrow.out_features
        self.widths = *filters.shape, *by_key.shape

    def forward(self, embed: nn.Module, types: Tensor, names: Tensor) -> Tensor:
        context = types.new_empty(len(types), self.widths[-1], dtype=torch.half)
        _screen[(triton.cdiv(len(types), ROW_TILE),)](
            types, names, *self.weights, context, *names.shape, *self.widths, ROW_TILE
        )
        return context[:, : self.width].contiguous()
