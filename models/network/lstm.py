"""The peephole BiLSTM. Shapes use B rows, T tokens and H hidden units."""

import torch
from torch import Tensor, nn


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
        gate_inputs = both_ways(
            *map(nn.functional.linear, (inputs, inputs), self.input, self.bias, strict=True)
        )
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
