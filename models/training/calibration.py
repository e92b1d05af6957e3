"""What is chosen on dev: the trust in each path to the intent, the threshold, and the reranker's rules."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from models.backends.reranker import Reranker
from models.bundle import Reranking, Spec
from models.examples import Example
from models.network import Network
from models.schema import OUT_OF_SCOPE, Prediction
from models.tagging import UNLABELLED
from models.training.dataset import Labelled

_USUAL_TRUST = (0.6, 0.7)  # In the BiLSTM and in the n-grams. A small dev set cannot move far from these.
_STIFFNESS = 10.0
# Or one confident mistake in a small dev set would refuse nearly everything, and none would refuse nothing.
_THRESHOLDS = (0.35, 0.5)
_GRID = [n / 10 for n in range(11)]


def calibrate(network: Network, dev: Iterable[Labelled]) -> None:
    """Scales the logits of the BiLSTM and of the n-grams to make dev's intents likeliest."""
    logits, intents = [], []
    with torch.no_grad():
        for batch in dev:
            words, lengths, marks, types, names = map(torch.from_numpy, batch.inputs)
            _, summary = network.lstm(*network.inputs(words, marks, types, names), lengths)
            logits.append(torch.stack([network.intent_head(summary), network.ngrams(words, marks, types)], 2))
            intents.append(torch.from_numpy(batch.intents).long())
    both, wanted, usual = torch.cat(logits), torch.cat(intents), torch.tensor(_USUAL_TRUST).log()
    log_trust = usual.clone().requires_grad_()

    def loss() -> Tensor:
        total = cross_entropy(both @ log_trust.exp(), wanted, reduction="sum")
        total = total + _STIFFNESS * (log_trust - usual).square().sum()
        (log_trust.grad,) = torch.autograd.grad(total, log_trust)
        return total

    torch.optim.LBFGS([log_trust], line_search_fn="strong_wolfe").step(loss)  # type: ignore[no-untyped-call]
    in_lstm, in_ngrams = log_trust.exp().tolist()
    for parameter in network.intent_head.parameters():
        parameter.data *= in_lstm
    network.ngrams.scale(in_ngrams)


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
        sorted(spec.targets.intents.keys() - {e.intent for e in examples if not e.is_contextual})
    )
    grid = [Reranking(alpha, beta, needs_screen) for alpha in _GRID for beta in _GRID]
    reranker = Reranker(graph, spec, grid[0])
    right = np.zeros(len(grid))
    for batch in dev:
        shortlists = reranker.shortlists(batch.inputs)
        for index, reranker.rules in enumerate(grid):
            scores = reranker.reranked(*shortlists)
            tagged = (scores.tags == batch.tags) | (batch.tags == UNLABELLED) | (batch.inputs.words == 0)
            right[index] += (scores.intents == batch.intents).sum() + tagged.all(1).sum()
    return grid[right.argmax()]
