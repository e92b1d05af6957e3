# mypy: allow-untyped-decorators, allow-untyped-calls
"""Triton kernels that stand in for the network's modules when it serves on a GPU.

Products are taken at half precision and summed at single. Tiles have one size whatever the batch, so a
row's arithmetic never depends on its neighbours. `TRITON_INTERPRET=1` runs the kernels on a CPU.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from models.lstm import PeepholeBiLSTM
from models.network import Network
from models.screen_encoders import ScreenCNN
from models.tagging import IMPOSSIBLE

_ROWS = 16
_IMPOSSIBLE = tl.constexpr(IMPOSSIBLE)


def _tile(size: int) -> int:
    return max(16, int(triton.next_power_of_2(size)))


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _times(
    x: tl.tensor, weights: tl.tensor, gate: tl.constexpr, K: tl.constexpr, H: tl.constexpr
) -> tl.tensor:
    """`x` times one of the [K, H] matrices at `weights`."""
    return tl.dot(x, tl.load(weights + (gate * K + tl.arange(0, K)[:, None]) * H + tl.arange(0, H)[None, :]))


@triton.jit(do_not_specialize=["row_count", "item_count"])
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
    NAME: tl.constexpr,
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
        for token in tl.static_range(NAME):
            word = tl.load(names + place * NAME + token, mask=exists, other=0)
            total += tl.load(table + word * W + w).to(tl.float32)
            count += (word != 0).to(tl.float32)
        values = tl.maximum(values, _times((total / tl.maximum(count, 1)).to(tl.float16), filters, 0, W, F))
        keys = tl.where(tl.load(types + place, mask=exists, other=0) == k + 1, 1, keys).to(tl.float16)
        item += 1
    mixed = _times(keys, key_weights, 0, K, C) + _times(values.to(tl.float16), value_weights, 0, F, C)
    tl.store(context + row * C + c, (mixed + tl.load(biases + c)).to(tl.float16), mask=exists)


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


def _padded(values: Tensor, *last_sizes: int, fill: float = 0.0) -> Tensor:
    """`values` with its last dimensions grown to these sizes."""
    padded = values.new_full((*values.shape[: -len(last_sizes)], *last_sizes), fill)
    padded[tuple(map(slice, values.shape))] = values.detach()
    return padded


def _tiled(weights: Tensor) -> Tensor:
    """A linear layer's weights, laid out for `_times`."""
    return _padded(weights.mT, *map(_tile, weights.mT.shape[-2:])).half()


class _FusedScreen(nn.Module):
    def __init__(self, screen: ScreenCNN, table: Tensor) -> None:
        super().__init__()
        keys = screen.key_count
        matrices = screen.filters.weight, screen.narrow.weight[:, :keys], screen.narrow.weight[:, keys:]
        filters, by_key, by_value = map(_tiled, matrices)
        self.weights = table, filters, by_key, by_value, _padded(screen.narrow.bias, by_key.shape[1])
        self.width = screen.narrow.out_features
        self.widths = *filters.shape, *by_key.shape

    def forward(self, embed: nn.Module, types: Tensor, names: Tensor) -> Tensor:
        context = types.new_empty(len(types), self.widths[-1], dtype=torch.half)
        _screen[(triton.cdiv(len(types), _ROWS),)](
            types, names, *self.weights, context, *names.shape, *self.widths, _ROWS
        )
        return context[:, : self.width].contiguous()


class _FusedBiLSTM(nn.Module):
    def __init__(self, lstm: PeepholeBiLSTM, word: int) -> None:
        super().__init__()
        self.hidden = lstm.hidden
        matrices = lstm.input[..., :word], lstm.input[..., word:], lstm.recurrent
        self.widths = [_tile(matrix.shape[2]) for matrix in matrices]
        self.weights = [
            *(_tiled(matrix.unflatten(1, (4, -1))) for matrix in matrices),
            _padded(lstm.bias.unflatten(1, (4, -1)), self.widths[2]),
            _padded(lstm.peephole.unflatten(1, (3, -1)), self.widths[2]),
        ]

    def forward(self, words: Tensor, context: Tensor | None, lengths: Tensor) -> tuple[Tensor, Tensor]:
        rows, tokens, word = words.shape
        if context is None:
            context = words.new_zeros(rows, 1)
        states = words.new_zeros(rows, tokens, 2 * self.hidden)
        last = words.new_empty(rows, 2 * self.hidden)
        _lstm[(triton.cdiv(rows, _ROWS), 2)](
            *(words, context, lengths, *self.weights, states, last),
            *(rows, tokens, word, context.shape[1], self.hidden, *self.widths, _ROWS),
            num_warps=4 if self.hidden <= 64 else 8,
        )
        return states, last


def fuse(network: Network) -> Network:
    """Swaps the modules that have a kernel for it."""
    vectors = network.get_buffer("embed.vectors")
    if isinstance(network.screen, ScreenCNN):
        network.add_module("screen", _FusedScreen(network.screen, _padded(vectors, _tile(vectors.shape[1]))))
    network.add_module("lstm", _FusedBiLSTM(network.lstm, vectors.shape[1]))
    return network


def read_scores(intents: Tensor, tokens: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    """The fields of `Scores`, from those of `Outputs`."""
    scores = tokens.permute(2, 0, 1).contiguous()
    rows, width, labels = len(scores), scores.shape[1], scores.shape[2] // 2
    tags, confidences = lengths.new_zeros(rows, width), scores.new_zeros(rows, width)
    ahead = scores.new_empty(rows, width, _tile(labels) + 1)
    _tags[(triton.cdiv(rows, _ROWS),)](
        scores, lengths, ahead, tags, confidences, rows, width, labels, _tile(labels), _ROWS
    )
    confidence, intent = intents.max(1)
    return intent.int(), confidence, tags, confidences, scores[..., -1]
