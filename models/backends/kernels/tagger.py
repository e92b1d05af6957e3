# mypy: allow-untyped-decorators, allow-untyped-calls
"""Each token's scores."""

import triton
import triton.language as tl
from torch import Tensor, nn

from models.backends.kernels.tiles import padded, tile, tiled, times
from models.network.whole import Tagger

_TOKEN_TILE, _SCORE_TILE = 32, 64


@triton.jit(do_not_specialize=["count", "token_count"])
def _tagger(
    vectors: tl.tensor,
    states: tl.tensor,
    by_row: tl.tensor,
    word_weights: tl.tensor,
    state_weights: tl.tensor,
    score_weights: tl.tensor,
    biases: tl.tensor,
    scores: tl.tensor,
    count: int,
    token_count: int,
    WORD: tl.constexpr,
    STATE: tl.constexpr,
    HIDDEN: tl.constexpr,
    SCORES: tl.constexpr,
    W: tl.constexpr,  # The same four, as tiles. The scores take several.
    S: tl.constexpr,
    H: tl.constexpr,
    C: tl.constexpr,
    TOKENS: tl.constexpr,
) -> None:
    """Both layers for TOKENS of the batch's `count` tokens. The hidden one never leaves the chip."""
    token = (tl.program_id(0) * TOKENS + tl.arange(0, TOKENS))[:, None]
    w, s, unit = tl.arange(0, W)[None, :], tl.arange(0, S)[None, :], tl.arange(0, H)[None, :]
    exists = token < count
    word = tl.load(vectors + token * WORD + w, mask=exists & (w < WORD), other=0).to(tl.float16)
    state = tl.load(states + token * STATE + s, mask=exists & (s < STATE), other=0).to(tl.float16)
    hidden = tl.load(by_row + token // token_count * HIDDEN + unit, mask=exists & (unit < HIDDEN), other=0)
    hidden += times(word, word_weights, 0, W, H) + times(state, state_weights, 0, S, H)
    active = tl.maximum(hidden, 0).to(tl.float16)
    for part in tl.static_range((SCORES + C - 1) // C):
        score = part * C + tl.arange(0, C)[None, :]
        values = times(active, score_weights, part, H, C) + tl.load(biases + score)
        tl.store(scores + token * SCORES + score, values, mask=exists & (score < SCORES))


class FusedTagger(nn.Module):
    def __init__(self, tagger: Tagger) -> None:
        super().__init__()
        self.by_row = 3 * tagger.intent.weight, tagger.state.bias
        self.widths = tagger.word.in_features, tagger.state.in_features, *tagger.scores.weight.shape[::-1]
        size = triton.cdiv(self.widths[3], _SCORE_TILE) * _SCORE_TILE
        in_parts = padded(tagger.scores.weight, size, self.widths[2]).unflatten(0, (-1, _SCORE_TILE))
        matrices = tagger.word.weight, tagger.state.weight, in_parts
        self.weights = *map(tiled, matrices), padded(tagger.scores.bias, size)

    def forward(self, vectors: Tensor, states: Tensor, intents: Tensor) -> Tensor:
        rows, tokens, _ = vectors.shape
        scores = vectors.new_empty(rows, tokens, self.widths[3])
        _tagger[(triton.cdiv(rows * tokens, _TOKEN_TILE),)](
            *(vectors.contiguous(), states.contiguous(), nn.functional.linear(intents, *self.by_row)),
            *(*self.weights, scores, rows * tokens, tokens),
            *(*self.widths, *map(tile, self.widths[:3]), _SCORE_TILE, _TOKEN_TILE),
        )
        return scores
