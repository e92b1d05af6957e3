"""The Triton kernels against torch: on the card if there is one, else in Triton's interpreter."""

import copy

import pytest
import torch

from models.bundle import Spec, Widths
from models.network import Network, WordTable

kernels = pytest.importorskip("models.backends.kernels", reason="Triton runs on Linux only")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # The interpreter also computes past each row's end.
@pytest.mark.parametrize(
    ("variant", "widths", "intents"),
    [("cnn", Widths(), 70), ("cnn", Widths(24, 10, 7, 40), 3), ("baseline", Widths(hidden=128), 130)],
)
def test_fused_modules_score_as_torch_does(variant, widths, intents):
    torch.manual_seed(0)
    spec = Spec(variant, widths, ("intent",) * intents, ("slot",) * 40, ("type",) * 9, words=())
    table = torch.randn(50, widths.word)
    table[0] = 0
    network = Network(spec, WordTable(table)).to(DEVICE).eval().requires_grad_(False)
    for parameter in network.parameters():
        parameter.normal_(std=0.25)  # Large enough for every gate and peephole to matter.
    lengths = torch.randint(1, 7, (19,))
    real = torch.arange(6) < lengths[:, None]
    names = torch.randint(50, (19, 3, 4)) * (torch.rand(19, 3, 4) < 0.6)
    batch = [torch.randint(1, 50, (19, 6)) * real, lengths, torch.randint(10, (19, 3)), names]
    batch = [part.int().to(DEVICE) for part in batch]

    intents, sureness, tags, tag_sureness = kernels.fuse(copy.deepcopy(network))(*batch)

    states, summary = network.read(*batch)
    for labels, confidences, logits in [
        (intents, sureness, network.intent_head(summary)),
        (tags[real], tag_sureness[real], network.tag_head(states[real])),
    ]:
        probabilities = logits.softmax(-1)
        chosen = probabilities.gather(1, labels.long()[:, None])[:, 0]
        torch.testing.assert_close(chosen, probabilities.amax(1), atol=5e-3, rtol=0)
        torch.testing.assert_close(confidences, chosen, atol=5e-3, rtol=0)
