"""What is chosen on dev: the trust in each path to the intent, the threshold, and the reranker's rules."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from models.backends import Outputs
from models.backends.reranker import Reranker
from models.bundle import Reranking, Spec
from models.examples import Example
from models.network.whole import Network
from models.schema import OUT_OF_SCOPE, Prediction
from models.tagging import UNLABELLED
from models.training.dataset import Labelled

_USUAL_TRUST = (0.6, 0.7)  # In the BiLSTM and in the n-grams. A small dev set cannot move far from these.
_STIFFNESS = (10.0, 10.0, 1.0)
# Or one confident mistake in a small dev set would refuse nearly everything, and none would refuse nothing.
_THRESHOLDS = (0.35, 0.5)
_GRID = [n / 10 for n in range(11)]


def calibrate(network: Network, dev: Iterable[Labelled], nonsense_class: int) -> None:
    """Scales the logits of the BiLSTM and of the n-grams to make dev's intents likeliest.

    Real out-of-scope requests are harder to spot than generated ones, so where dev has any, their class is
    shifted too.
    """
    logits, intents = [], []
    with torch.no_grad():
        for batch in dev:
            tensors = list(map(torch.tensor, batch.inputs))
            _, summary = network.read(network.inputs(tensors))
            logits.append(torch.stack([network.intent_head(summary), network.ngrams(tensors)], 2))
            intents.append(torch.from_numpy(batch.intents).long())
    both, wanted = torch.cat(logits), torch.cat(intents)
    shifted = (torch.arange(both.shape[1]) == nonsense_class) * (wanted == nonsense_class).any()
    usual = torch.tensor([*_USUAL_TRUST, 1]).log()
    fitted = usual.clone().requires_grad_()  # The logarithms of the two trusts, and the shift.

    def loss() -> Tensor:
        total = cross_entropy(both @ fitted[:2].exp() + fitted[2] * shifted, wanted, reduction="sum")
        total = total + torch.tensor(_STIFFNESS) @ (fitted - usual).square()
        (fitted.grad,) = torch.autograd.grad(total, fitted)
        return total

    torch.optim.LBFGS([fitted], line_search_fn="strong_wolfe").step(loss)  # type: ignore[no-untyped-call]
    in_lstm, in_ngrams = fitted[:2].exp().tolist()
    for parameter in network.intent_head.parameters():
        parameter.data *= in_lstm
    network.ngrams.scale(in_ngrams)
    network.intent_head.bias.data += fitted[2].item() * shifted


def choose_threshold(dev: Sequence[Example], predictions: Sequence[Prediction]) -> float:
    """The confidence under which refusing gains most on dev.

    A right answer lost costs 1. An out-of-scope request caught gains 1, and another mistake avoided half.
    """
    best = gain = threshold = 0.0
    answered = [pair for pair in zip(dev, predictions, strict=True) if pair[1].intent != OUT_OF_SCOPE]
    answered.sort(key=lambda pair: pair[1].confidence)
    for (wanted, got), (_, next_surer) in itertools.pairwise(answered):
        gain += -1 if wanted.intent == got.intent else 1 if wanted.intent == OUT_OF_SCOPE else 0.5
        if gain > best and next_surer.confidence > got.confidence:
            best, threshold = gain, (got.confidence + next_surer.confidence) / 2
    return round(float(np.clip(threshold, *_THRESHOLDS)), 4)


def choose_reranking(
    graph: bytes, spec: Spec, examples: Sequence[Example], dev: Sequence[Labelled]
) -> Reranking:
    """The alpha and beta on the grid that get most of dev's intents right, and most of its taggings."""
    needs_screen = tuple(
        sorted(
            spec.targets.intents.keys() - {e.intent for e in examples if not (e.screen and e.is_contextual)}
        )
    )
    grid = [Reranking(alpha, beta, needs_screen) for alpha in _GRID for beta in _GRID]
    reranker = Reranker(graph, spec, grid[0])
    right = np.zeros(len(grid))
    for batch in dev:
        shortlists = reranker.shortlists(batch.inputs, Outputs(*reranker.outputs(batch.inputs)))
        for index, reranker.rules in enumerate(grid):
            scores = reranker.reranked(*shortlists)
            tagged = (scores.tags == batch.tags) | (batch.tags == UNLABELLED) | (batch.inputs.words == 0)
            right[index] += (scores.intents == batch.intents).sum() + tagged.all(1).sum()
    return grid[right.argmax()]
