"""Leaving out a part of the network that a batch has no use for."""

from collections.abc import Callable

import torch
from torch import Tensor

MARKER = "ZerosIfPadding"  # In a traced graph. `training.pruning` makes a branch of it.


def zeros_if_padding(ids: Tensor, may_have_any: bool, width: int, compute: Callable[[], Tensor]) -> Tensor:
    """One row of zeros where `ids` is all padding.

    A CUDA graph cannot branch on values, so torch goes by `may_have_any`, which must follow from shapes.
    """
    if torch.onnx.is_in_onnx_export():
        value = compute()
        return torch.onnx.ops.symbolic(
            MARKER, [value, ids], {"width": width}, dtype=value.dtype, shape=value.shape
        )
    return compute() if may_have_any else ids.new_zeros(1, width, dtype=torch.float32)
