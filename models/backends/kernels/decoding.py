# mypy: allow-untyped-decorators, allow-untyped-calls
"""The best intent and tags."""

import triton
import triton.language as tl
from torch import Tensor

from models.backends.kernels.tiles import ROW_TILE, tile
from models.tagging import IMPOSSIBLE

_IMPOSSIBLE = tl.constexpr(IMPOSSIBLE)


@triton.jit(do_not_specialize=["row_count", "token_count"])
def _tags(
    scores: tl.tensor,
    lengths: tl.tensor,
    ahead: tl.tensor,
    tags: tl.tensor,
    confidences: tl.tensor,
    row_count: int,
    token_count: int,
    LABELS: tl.constexpr,
    L: tl.constexpr,  # The labels, as a tile.
    ROWS: tl.constexpr,
) -> None:
    """`tagging.choose_tags` for ROWS utterances, from [rows, tokens, 2 * LABELS + 1]."""
    row = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None]
    label = tl.arange(0, L)[None, :]
    length = tl.load(lengths + row, mask=row < row_count, other=0)
    steps = tl.max(length)

    # Backwards first. `ahead` keeps the best score of what follows each token: by label, and then if free.
    free, within = tl.zeros((ROWS, 1), tl.float32), tl.zeros((ROWS, L), tl.float32)
    step = steps - 1
    while step >= 0:
        token, real = row * token_count + step, step < length
        tl.store(ahead + token * (L + 1) + label, within, mask=real)
        tl.store(ahead + token * (L + 1) + L, free, mask=real)
        score, exists = scores + token * (2 * LABELS + 1) + 2 * label, real & (label < LABELS)
        free = tl.maximum(free, tl.max(within + tl.load(score, exists, _IMPOSSIBLE), 1, keep_dims=True))
        within = tl.maximum(within + tl.load(score + 1, exists, _IMPOSSIBLE), free)
        step -= 1
    tl.debug_barrier()

    free, within = tl.zeros((ROWS, 1), tl.float32), tl.full((ROWS, L), _IMPOSSIBLE, tl.float32)
    step = 0
    while step < steps:
        token, real = row * token_count + step, step < length
        score, exists = scores + token * (2 * LABELS + 1) + 2 * label, real & (label < LABELS)
        begins = free + tl.load(score, exists, _IMPOSSIBLE)
        continues = within + tl.load(score + 1, exists, _IMPOSSIBLE)
        within = tl.maximum(begins, continues)
        after = tl.load(ahead + token * (L + 1) + label, mask=real, other=0)
        outside = free + tl.load(ahead + token * (L + 1) + L, mask=real, other=0)
        top = tl.max(within + after, 1, keep_dims=True)
        named = tl.where(within + after == top, 2 * label + 1 + (continues > begins).to(tl.int32), 2 * L + 1)
        tl.store(tags + token, tl.where(top > outside, tl.min(named, 1, keep_dims=True), 0), mask=real)
        top = tl.maximum(top, outside)
        shares = tl.exp(begins + after - top) + tl.exp(continues + after - top)
        tl.store(
            confidences + token, 1 / (tl.sum(shares, 1, keep_dims=True) + tl.exp(outside - top)), mask=real
        )
        free = tl.maximum(free, tl.max(within, 1, keep_dims=True))
        step += 1


def read_scores(intents: Tensor, tokens: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    """The fields of `Scores`, from those of `Outputs`."""
    scores = tokens.permute(2, 0, 1).contiguous()
    rows, width, labels = len(scores), scores.shape[1], scores.shape[2] // 2
    tags, confidences = lengths.new_zeros(rows, width), scores.new_zeros(rows, width)
    ahead = scores.new_empty(rows, width, tile(labels) + 1)
    _tags[(triton.cdiv(rows, ROW_TILE),)](
        scores, lengths, ahead, tags, confidences, rows, width, labels, tile(labels), ROW_TILE
    )
    confidence, intent = intents.max(1)
    return intent.int(), confidence, tags, confidences, scores[..., -1]
