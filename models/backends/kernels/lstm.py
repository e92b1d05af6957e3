# mypy: allow-untyped-decorators, allow-untyped-calls
"""The peephole BiLSTM."""

import triton
import triton.language as tl
from torch import Tensor, nn

from models.backends.kernels.tiles import ROW_TILE, padded, tile, tiled, times
from models.network.lstm import PeepholeBiLSTM


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit(do_not_specialize=["row_count", "token_count"])
def _lstm(
    words: tl.tensor,
    context: tl.tensor,
    lengths: tl.tensor,
    word_weights: tl.tensor,
    context_weights: tl.tensor,
    state_weights: tl.tensor,
    biases: tl.tensor,
    peepholes: tl.tensor,
    states: tl.tensor,
    last: tl.tensor,
    row_count: int,
    token_count: int,
    WORD: tl.constexpr,
    CONTEXT: tl.constexpr,
    HIDDEN: tl.constexpr,
    W: tl.constexpr,  # The widths of a word, the context and the state, as tiles.
    C: tl.constexpr,
    H: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """One direction of ROWS utterances, from first token to last, with the state kept on chip."""
    way = tl.program_id(1)
    row = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None]
    w, c, unit = tl.arange(0, W)[None, :], tl.arange(0, C)[None, :], tl.arange(0, H)[None, :]
    exists = row < row_count
    length = tl.load(lengths + row, mask=exists, other=0)
    word_weights += way * 4 * W * H
    context_weights += way * 4 * C * H
    state_weights += way * 4 * H * H
    bias, peephole = biases + way * 4 * H + unit, peepholes + way * 3 * H + unit
    peep_i, peep_o, peep_f = tl.load(peephole), tl.load(peephole + H), tl.load(peephole + 2 * H)

    # The context is the same at every token, so it joins the bias once.
    shown = tl.load(context + row * CONTEXT + c, mask=exists & (c < CONTEXT), other=0).to(tl.float16)
    base_i = tl.load(bias) + times(shown, context_weights, 0, C, H)
    base_o = tl.load(bias + H) + times(shown, context_weights, 1, C, H)
    base_f = tl.load(bias + 2 * H) + times(shown, context_weights, 2, C, H)
    base_g = tl.load(bias + 3 * H) + times(shown, context_weights, 3, C, H)

    state = tl.zeros((ROWS, H), tl.float16)
    cell = tl.zeros((ROWS, H), tl.float32)
    step, steps = 0, tl.max(length)
    while step < steps:
        real = step < length
        token = row * token_count + step + way * (length - 1 - 2 * step)
        word = tl.load(words + token * WORD + w, mask=real & (w < WORD), other=0).to(tl.float16)
        i = base_i + times(word, word_weights, 0, W, H) + times(state, state_weights, 0, H, H)
        o = base_o + times(word, word_weights, 1, W, H) + times(state, state_weights, 1, H, H)
        f = base_f + times(word, word_weights, 2, W, H) + times(state, state_weights, 2, H, H)
        g = base_g + times(word, word_weights, 3, W, H) + times(state, state_weights, 3, H, H)
        cell = tl.sigmoid(f + peep_f * cell) * cell + tl.sigmoid(i + peep_i * cell) * _tanh(g)
        state = tl.where(real, (tl.sigmoid(o + peep_o * cell) * _tanh(cell)).to(tl.float16), state)
        tl.store(states + (2 * token + way) * HIDDEN + unit, state, mask=real & (unit < HIDDEN))
        step += 1
    tl.store(last + (2 * row + way) * HIDDEN + unit, state, mask=exists & (unit < HIDDEN))


class FusedBiLSTM(nn.Module):
    def __init__(self, lstm: PeepholeBiLSTM, word: int) -> None:
        super().__init__()
        self.hidden = lstm.hidden
        matrices = lstm.input[..., :word], lstm.input[..., word:], lstm.recurrent
        self.widths = [tile(matrix.shape[2]) for matrix in matrices]
        self.weights = [
            *(tiled(matrix.unflatten(1, (4, -1))) for matrix in matrices),
            padded(lstm.bias.unflatten(1, (4, -1)), self.widths[2]),
            padded(lstm.peephole.unflatten(1, (3, -1)), self.widths[2]),
        ]

    def forward(self, words: Tensor, context: Tensor | None, lengths: Tensor) -> tuple[Tensor, Tensor]:
        rows, tokens, word = words.shape
        if context is None:
            context = words.new_zeros(rows, 1)
        states = words.new_zeros(rows, tokens, 2 * self.hidden)
        last = words.new_empty(rows, 2 * self.hidden)
        _lstm[(triton.cdiv(rows, ROW_TILE), 2)](
            *(words, context, lengths, *self.weights, states, last),
            *(rows, tokens, word, context.shape[1], self.hidden, *self.widths, ROW_TILE),
            num_warps=4 if self.hidden <= 64 else 8,
        )
        return states, last
