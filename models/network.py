"""The context-CNN+BiLSTM of Naik, Metallinou and Goel (2018), in torch.

This is the only description of the network: training runs it, the ONNX graph is traced from it, and
the GPU runs it with fused kernels in place of its modules. A variant is a choice of context
encoders. Shapes use B rows, T tokens, I items, W name tokens and H hidden units.
"""

from typing import cast

import torch
from torch import Tensor, nn

from models.bundle import Spec
from models.features import PAD
from models.tagging import tag_count


class WordTable(nn.Module):
    """One vector a word, stored at half precision."""

    vectors: Tensor

    def __init__(self, vectors: Tensor) -> None:
        super().__init__()
        self.register_buffer("vectors", vectors.half())

    def forward(self, ids: Tensor) -> Tensor:
        return nn.functional.embedding(ids, self.vectors).float()


class ScreenCNN(nn.Module):
    """Key indicators and a convolution over item names, each max-pooled over the items."""

    indicators: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        keys = len(spec.item_types)
        self.register_buffer("indicators", torch.eye(keys + 1)[:, 1:].contiguous())
        # A filter spans one item. It has no bias, so padding gives zero and never wins the pooling.
        self.filters = nn.Linear(spec.widths.word, spec.widths.filters, bias=False)
        self.narrow = nn.Linear(keys + spec.widths.filters, spec.widths.context)

    def forward(self, embed: nn.Module, types: Tensor, names: Tensor) -> Tensor:
        counts = (names != PAD).float().sum(2, keepdim=True).clamp(min=1)
        values = self.filters(embed(names).sum(2) / counts).amax(1).relu()  # [B, filters]
        keys = nn.functional.embedding(types, self.indicators).amax(1)
        return cast(Tensor, self.narrow(torch.cat([keys, values], 1)))


class PeepholeBiLSTM(nn.Module):
    """Parameters are laid out as ONNX's LSTM has them: direction first, then the gates i, o, f, c."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.hidden = hidden
        self.input, self.recurrent, self.bias, self.peephole = (
            nn.Parameter(torch.empty(2, *shape).uniform_(-(hidden**-0.5), hidden**-0.5))
            for shape in [(4 * hidden, inputs), (4 * hidden, hidden), (4 * hidden,), (3 * hidden,)]
        )
        self.bias.data[:, 2 * hidden : 3 * hidden] += 1  # Start by remembering.

    def forward(self, words: Tensor, context: Tensor | None, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Every token's state [B, T, 2H], and each direction's last [B, 2H]."""
        if context is not None:
            words = torch.cat([words, context[:, None].expand(-1, words.shape[1], -1)], 2)
        run = self._as_onnx_operator if torch.onnx.is_in_onnx_export() else self._step_by_step
        states, last = run(words.transpose(0, 1), lengths)  # [T, 2, B, H] and [2, B, H]
        return states.permute(2, 0, 1, 3).flatten(2), last.transpose(0, 1).flatten(1)

    def _step_by_step(self, inputs: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        def both_ways(forward: Tensor, backward: Tensor) -> Tensor:
            return torch.stack([forward, backward.flip(0)], 1)

        steps, rows, _ = inputs.shape
        real = (torch.arange(steps, device=inputs.device)[:, None] < lengths)[..., None]
        gate_inputs = both_ways(*map(nn.functional.linear, (inputs, inputs), self.input, self.bias))
        peep_i, peep_o, peep_f = self.peephole[:, None].chunk(3, 2)
        recurrent = self.recurrent.transpose(1, 2)
        state = cell = inputs.new_zeros(2, rows, self.hidden)
        states = []
        for gates, is_real in zip(gate_inputs, both_ways(real, real), strict=True):
            i, o, f, c = torch.baddbmm(gates, state, recurrent).chunk(4, 2)
            updated = (f + peep_f * cell).sigmoid() * cell + (i + peep_i * cell).sigmoid() * c.tanh()
            state = torch.where(is_real, (o + peep_o * updated).sigmoid() * updated.tanh(), state)
            cell = updated * is_real
            states.append(state)
        return both_ways(*torch.stack(states).unbind(1)), state

    def _as_onnx_operator(self, inputs: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        steps, rows, _ = inputs.shape
        biases = nn.functional.pad(self.bias, (0, 4 * self.hidden))  # ONNX adds a second bias.
        states, last = torch.onnx.ops.symbolic_multi_out(
            "LSTM",
            [inputs, self.input, self.recurrent, biases, lengths, None, None, self.peephole],
            {"hidden_size": self.hidden, "direction": "bidirectional"},
            dtypes=[inputs.dtype] * 2,
            shapes=[(steps, 2, rows, self.hidden), (2, rows, self.hidden)],
        )
        return states, last


class Head(nn.Linear):
    def best(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """The likeliest class and its probability."""
        probability, label = self(states).softmax(-1).max(-1)
        return label.int(), probability


class Network(nn.Module):
    def __init__(self, spec: Spec, embed: nn.Module, dropout: float = 0.0) -> None:
        super().__init__()
        widths = spec.widths
        self.embed = embed
        self.screen = ScreenCNN(spec) if spec.variant == "cnn" else None
        self.lstm = PeepholeBiLSTM(widths.word + (widths.context if self.screen else 0), widths.hidden)
        self.intent_head = Head(2 * widths.hidden, len(spec.intents))
        self.tag_head = Head(2 * widths.hidden, tag_count(len(spec.slots)))
        self.dropout = nn.Dropout(dropout)

    def read(self, words: Tensor, lengths: Tensor, types: Tensor, names: Tensor) -> tuple[Tensor, Tensor]:
        """What the heads see: a state for each token, and one for the whole utterance."""
        vectors = self.dropout(self.embed(words))
        context = self.screen(self.embed, types, names) if self.screen else None
        states, summary = self.lstm(vectors, context, lengths)
        return self.dropout(states), self.dropout(summary)

    def forward(self, words: Tensor, lengths: Tensor, types: Tensor, names: Tensor) -> tuple[Tensor, ...]:
        """The fields of `Scores`, from those of a `Batch`."""
        states, summary = self.read(words, lengths, types, names)
        return *self.intent_head.best(summary), *self.tag_head.best(states)
