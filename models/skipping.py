"""Leaving out a part of the network that a batch has no use for."""

from collections.abc import Callable

import torch
from torch import Tensor

MARKER = "ZerosIfSingle"  # In a traced graph. `training.export` makes a branch of it.


def zeros_if_single(ids: Tensor, side: int, width: int, compute: Callable[[], Tensor]) -> Tensor:
    """One row of zeros where that side of `ids` is 1, which stands for none. A CUDA graph fixes the side."""
    if torch.onnx.is_in_onnx_export():
        value = compute()
        return torch.onnx.ops.symbolic(
            MARKER, [value, ids], {"side": side, "width": width}, dtype=value.dtype, shape=value.shape
        )
    return compute() if ids.shape[side] > 1 else ids.new_zeros(1, width, dtype=torch.float32)
