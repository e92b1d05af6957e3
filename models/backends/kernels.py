# mypy: allow-untyped-decorators, allow-untyped-calls
"""Triton kernels that stand in for the network's LSTM and heads when it serves on a GPU.

Products are taken at half precision and summed at single. Tiles have one size whatever the batch, so a
row's arithmetic never depends on its neighbours. `TRITON_INTERPRET=1` runs the kernels on a CPU.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from models.network import Head, PeepholeBiLSTM

_LSTM_ROWS = 16
_HEAD_ROWS = 64
_HEAD_CLASSES = 64


def _tile(size: int) -> int:
    return max(16, int(triton.next_power_of_2(size)))


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _times(
    x: tl.tensor, weights: tl.tensor, gate: tl.constexpr, K: tl.constexpr, H: tl.constexpr
) -> tl.tensor:
    """`x` times one gate's [K, H] matrix, of the four at `weights`."""
    return tl.dot(x, tl.load(weights + (gate * K + tl.arange(0, K)[:, None]) * H + tl.arange(0, H)[None, :]))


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
    W: tl.constexpr,  # The three widths again, rounded up to tiles.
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
    base_i = tl.load(bias) + _times(shown, context_weights, 0, C, H)
    base_o = tl.load(bias + H) + _times(shown, context_weights, 1, C, H)
    base_f = tl.load(bias + 2 * H) + _times(shown, context_weights, 2, C, H)
    base_g = tl.load(bias + 3 * H) + _times(shown, context_weights, 3, C, H)

    state = tl.zeros((ROWS, H), tl.float16)
    cell = tl.zeros((ROWS, H), tl.float32)
    step, steps = 0, tl.max(length)
    while step < steps:
        real = step < length
        token = row * token_count + step + way * (length - 1 - 2 * step)
        word = tl.load(words + token * WORD + w, mask=real & (w < WORD), other=0).to(tl.float16)
        i = base_i + _times(word, word_weights, 0, W, H) + _times(state, state_weights, 0, H, H)
        o = base_o + _times(word, word_weights, 1, W, H) + _times(state, state_weights, 1, H, H)
        f = base_f + _times(word, word_weights, 2, W, H) + _times(state, state_weights, 2, H, H)
        g = base_g + _times(word, word_weights, 3, W, H) + _times(state, state_weights, 3, H, H)
        cell = tl.sigmoid(f + peep_f * cell) * cell + tl.sigmoid(i + peep_i * cell) * _tanh(g)
        state = tl.where(real, (tl.sigmoid(o + peep_o * cell) * _tanh(cell)).to(tl.float16), state)
        tl.store(states + (2 * token + way) * HIDDEN + unit, state, mask=real & (unit < HIDDEN))
        step += 1
    tl.store(last + (2 * row + way) * HIDDEN + unit, state, mask=exists & (unit < HIDDEN))


@triton.jit(do_not_specialize=["row_count"])
def _head(
    states: tl.tensor,
    weights: tl.tensor,
    biases: tl.tensor,
    labels: tl.tensor,
    probabilities: tl.tensor,
    row_count: int,
    WIDTH: tl.constexpr,
    K: tl.constexpr,
    CLASSES: tl.constexpr,
    ROWS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    """A linear layer, softmax and arg-max in one pass, without ever writing the logits."""
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    k, exists = tl.arange(0, K), row < row_count
    state = tl.load(
        states + row[:, None] * WIDTH + k[None, :], exists[:, None] & (k < WIDTH)[None, :], other=0
    )
    top = tl.full((ROWS,), -float("inf"), tl.float32)
    total = tl.zeros((ROWS,), tl.float32)
    label = tl.zeros((ROWS,), tl.int32)
    for first in range(0, CLASSES, STEP):
        n = first + tl.arange(0, STEP)[None, :]
        logits = tl.dot(state, tl.load(weights + k[:, None] * CLASSES + n)) + tl.load(biases + n)
        best, where = tl.max(logits, 1, return_indices=True)
        label = tl.where(best > top, first + where, label)
        best = tl.maximum(best, top)
        total = total * tl.exp(top - best) + tl.sum(tl.exp(logits - best[:, None]), 1)
        top = best
    tl.store(labels + row, label, mask=exists)
    tl.store(probabilities + row, 1 / total, mask=exists)


def _padded(values: Tensor, *last_sizes: int, fill: float = 0.0) -> Tensor:
    """`values` with its last dimensions grown to these sizes."""
    padded = values.new_full((*values.shape[: -len(last_sizes)], *last_sizes), fill)
    padded[tuple(map(slice, values.shape))] = values.detach()
    return padded


class FusedBiLSTM(nn.Module):
    def __init__(self, lstm: PeepholeBiLSTM, word: int) -> None:
        super().__init__()
        self.widths = (word, lstm.input.shape[2] - word, lstm.hidden)
        tile = _tile(lstm.hidden)
        matrices = (lstm.input[..., :word], lstm.input[..., word:], lstm.recurrent)
        self.weights = [
            *(_padded(m.unflatten(1, (4, -1)).mT, _tile(m.shape[2]), tile).half() for m in matrices),
            _padded(lstm.bias.unflatten(1, (4, -1)), tile),
            _padded(lstm.peephole.unflatten(1, (3, -1)), tile),
        ]

    def forward(self, words: Tensor, context: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        rows, tokens, _ = words.shape
        hidden = self.widths[2]
        states = words.new_zeros(rows, tokens, 2 * hidden, dtype=torch.half)
        last = words.new_empty(rows, 2 * hidden, dtype=torch.half)
        _lstm[(triton.cdiv(rows, _LSTM_ROWS), 2)](
            *(words, context, lengths, *self.weights, states, last, rows, tokens),
            *(*self.widths, *map(_tile, self.widths), _LSTM_ROWS),
            num_warps=4 if hidden <= 64 else 8,
        )
        return states, last


class FusedHead(nn.Module):
    def __init__(self, head: Head) -> None:
        super().__init__()
        classes = triton.cdiv(head.out_features, _HEAD_CLASSES) * _HEAD_CLASSES
        self.weights = _padded(head.weight.T, _tile(head.in_features), classes).half()
        self.biases = _padded(head.bias, classes, fill=-torch.inf)

    def best(self, states: Tensor) -> tuple[Tensor, Tensor]:
        labels = states.new_empty(states.shape[:-1], dtype=torch.int32)
        probabilities = torch.empty_like(labels, dtype=torch.float32)
        _head[(triton.cdiv(labels.numel(), _HEAD_ROWS),)](
            *(states, self.weights, self.biases, labels, probabilities, labels.numel()),
            *(states.shape[-1], *self.weights.shape, _HEAD_ROWS, _HEAD_CLASSES),
            num_stages=1,
        )
        return labels, probabilities
