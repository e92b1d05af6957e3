"""The Triton kernels against the CPU's code: on the card if there is one, else in Triton's interpreter."""

import copy

import numpy as np
import pytest
import torch

from models import tagging
from models.backends.cuda import load_network
from models.bundle import Bundle, Spec, Widths
from models.examples import Query
from models.features.featurizer import smallest_batch
from models.network.whole import Network, WordTable
from models.references import marks
from tests.models.test_bundle import FORMAT_2
from tests.support.batches import batch_of, tensors
from tests.support.events import FILMS, as_items

kernels = pytest.importorskip("models.backends.kernels", reason="Triton runs on Linux only")
decoding = pytest.importorskip("models.backends.kernels.decoding")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

pytestmark = pytest.mark.filterwarnings(
    "ignore::RuntimeWarning"
)  # The interpreter computes past a row's end.


@pytest.mark.parametrize(
    ("variant", "widths", "labels"),
    [
        ("match", Widths(context=16, pairs=101), 9),
        ("cnn", Widths(24, 10, 7, 40, 20, 37), 140),
        ("keys-values", Widths(context=7), 4),
        ("baseline", Widths(hidden=128), 9),
    ],
)
def test_fused_modules_score_as_torch_does(variant, widths, labels):
    torch.manual_seed(0)
    spec = Spec(
        variant, widths, ("intent",) * labels, ("slot",) * (labels // 2), ("type",) * 9, words=("word",) * 50
    )
    table = torch.randn(50, widths.word)
    table[0] = 0
    network = Network(spec, WordTable(table)).to(DEVICE).eval().requires_grad_(False)
    for parameter in network.parameters():
        parameter.normal_(std=0.25)  # Large enough for every gate and peephole to matter.
    ngrams = network.ngrams
    for table in (ngrams.words, ngrams.pairs, *([ngrams.marks] if ngrams.sees_marks else [])):
        table[1:].random_(-127, 128)
    ngrams.weights[0], ngrams.steps[:] = 0, torch.tensor([0.01, 0.003])
    ngrams.weights[1:].uniform_(0, 3)
    ngrams.bias.normal_()
    lengths = torch.randint(1, 7, (19,))
    real = torch.arange(6) < lengths[:, None]
    words, marked = (torch.randint(1, size, (19, 6)) * real for size in (50, marks.count(spec)))
    names = torch.randint(50, (19, 3, 4)) * (torch.rand(19, 3, 4) < 0.6)
    batch = [part.int().to(DEVICE) for part in (words, lengths, marked, torch.randint(10, (19, 3)), names)]
    batch += tensors(smallest_batch(spec))[len(batch) :]

    (intents, tokens), (wanted_intents, wanted_tokens) = (
        kernels.fuse(copy.deepcopy(network))(*batch),
        network(*batch),
    )

    torch.testing.assert_close(intents, wanted_intents, atol=5e-3, rtol=0)
    torch.testing.assert_close(
        tokens.permute(2, 0, 1)[real], wanted_tokens.permute(2, 0, 1)[real], atol=0.06, rtol=0
    )


def test_a_model_without_dialogue_is_staged_for_all_its_rows():
    from models.backends import staging

    bundle = Bundle.load(FORMAT_2)
    batch = batch_of(bundle.spec, [Query("play the second one", as_items(FILMS))] * 70)
    sizes = staging.padded_sizes(batch)
    staging.Stage(load_network(bundle), sizes, "cpu").write(batch)
    assert dict(sizes)["rows"] == 128


@pytest.mark.parametrize("labels", [0, 1, 16, 41])
def test_the_kernel_decodes_as_the_cpu_does(labels):
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 8, 19, np.int32)
    tokens = rng.normal(-3, 2, (7, 2 * labels + 1, 19)).astype("f4")
    inputs = (torch.tensor(part, device=DEVICE) for part in (rng.random((19, 5), "f4"), tokens, lengths))
    *_, tags, confidences, pointing = (part.cpu().numpy() for part in decoding.read_scores(*inputs))
    wanted, wanted_confidences = tagging.choose_tags(tokens[:, :-1], lengths)
    assert wanted.any() == bool(labels)
    np.testing.assert_array_equal(tags, wanted)
    np.testing.assert_allclose(confidences[wanted > 0], wanted_confidences[wanted > 0], atol=1e-4)
    np.testing.assert_array_equal(pointing, tokens[:, -1].T)
