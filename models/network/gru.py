"""GRUs that give only their last state. Shapes use B rows, T steps and H hidden units."""

import torch
from torch import Tensor, nn


class LastState(nn.Module):
    def __init__(self, inputs: int, hidden: int, backwards: bool = False) -> None:
        super().__init__()
        self.gru, self.backwards = nn.GRU(inputs, hidden, batch_first=True), backwards

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        """From [B, T, inputs] to [B, H]. An empty row is read as one step of padding."""
        lengths = lengths.clamp(min=1)
        if torch.onnx.is_in_onnx_export():
            return self._as_onnx_operator(inputs, lengths.int())
        rows, last = torch.arange(len(inputs), device=inputs.device), lengths.long() - 1
        if self.backwards:
            steps = last[:, None] - torch.arange(inputs.shape[1], device=inputs.device)
            inputs = inputs.gather(1, steps.clamp(min=0)[..., None].expand_as(inputs))
        states: Tensor = self.gru(inputs)[0]
        return states[rows, last]

    def _as_onnx_operator(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        def reordered(name: str) -> Tensor:
            """Slices, which unlike chunks ONNX Runtime works out once."""
            gates, size = getattr(self.gru, name), self.gru.hidden_size
            return torch.cat([gates[size : 2 * size], gates[:size], gates[2 * size :]])[None]

        (rows, steps, _), hidden = inputs.shape, self.gru.hidden_size
        biases = torch.cat([reordered("bias_ih_l0"), reordered("bias_hh_l0")], 1)
        direction = "reverse" if self.backwards else "forward"
        _, last = torch.onnx.ops.symbolic_multi_out(
            "GRU",
            [inputs.transpose(0, 1), reordered("weight_ih_l0"), reordered("weight_hh_l0"), biases, lengths],
            {"hidden_size": hidden, "direction": direction, "linear_before_reset": 1},
            dtypes=[inputs.dtype] * 2,
            shapes=[(steps, 1, rows, hidden), (1, rows, hidden)],
        )
        return last[0]


class BiGRU(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.forwards, self.backwards = (LastState(inputs, width // 2, way) for way in (False, True))

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        return torch.cat([self.forwards(inputs, lengths), self.backwards(inputs, lengths)], 1)
