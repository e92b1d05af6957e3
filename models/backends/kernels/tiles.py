# mypy: allow-untyped-decorators, allow-untyped-calls
"""Matrices laid out for the kernels."""

import triton
import triton.language as tl
from torch import Tensor

ROW_TILE = 16


def tile(size: int) -> int:
    return max(16, int(triton.next_power_of_2(size)))


@triton.jit
def times(
    x: tl.tensor, weights: tl.tensor, gate: tl.constexpr, K: tl.constexpr, H: tl.constexpr
) -> tl.tensor:
    """`x` times one of the [K, H] matrices at `weights`."""
    return tl.dot(x, tl.load(weights + (gate * K + tl.arange(0, K)[:, None]) * H + tl.arange(0, H)[None, :]))


def padded(values: Tensor, *last_sizes: int) -> Tensor:
    """`values` with its last dimensions grown to these sizes."""
    padded = values.new_zeros((*values.shape[: -len(last_sizes)], *last_sizes))
    padded[tuple(map(slice, values.shape))] = values.detach()
    return padded


def tiled(weights: Tensor) -> Tensor:
    """A linear layer's weights, laid out for `times`."""
    return padded(weights.mT, *map(tile, weights.mT.shape[-2:])).half()
