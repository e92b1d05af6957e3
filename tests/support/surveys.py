"""Sampling and labelling the same kind of traffic again and again, to see how far the estimates stray."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from models.tally import CONFIDENCES, Counted, under
from stream.quality.odds import Odds
from stream.quality.scores import Outcome, intent_scores


class Answers(NamedTuple):
    """Kinds of utterance, and each one's share of the traffic."""

    expected: np.ndarray
    predicted: np.ndarray
    confidences: np.ndarray
    shares: np.ndarray


class Errors(NamedTuple):
    """In points. `covered` is how often the interval held the true figure, in percent."""

    bias: float
    error: float  # Root mean square.
    covered: float


def zipf_shares(expected, seed):
    """The nth commonest intent has 1/n of the commonest one's traffic."""
    names, intent, sizes = np.unique(expected, return_inverse=True, return_counts=True)
    shares = (1 / (1 + np.random.default_rng(seed).permutation(len(names))) / sizes)[intent]
    return shares / shares.sum()


def generated_answers(seed, intents=108, each=300):
    """Of a calibrated model that is right about nine times in ten, and less often on rarer intents."""
    random = np.random.default_rng(seed)
    expected = np.repeat(np.arange(intents), each)
    confidences = 1 - random.beta(0.15 + 0.25 * expected / intents, 2.0)
    neighbours = (expected + random.choice([-3, -2, -1, 1, 2, 3, 11, 37], len(expected))) % intents
    predicted = np.where(random.random(len(expected)) < confidences, expected, neighbours)
    shares = 1 / (1 + expected)
    return Answers(expected.astype(str), predicted.astype(str), confidences, shares / shares.sum())


class _Intents:
    """The answers' intents as numbers, for adding up."""

    def __init__(self, answers):
        names, numbers = np.unique([answers.predicted, answers.expected], return_inverse=True)
        self.names, (self._predicted, self._expected) = names.tolist(), numbers.reshape(2, -1)

    def predicted(self, counts):
        return dict(zip(self.names, self._sums(self._predicted, counts).tolist(), strict=True))

    def true_f1(self, said):
        right = self._sums(self._expected, said * (self._predicted == self._expected))
        sizes = self._sums(self._predicted, said) + self._sums(self._expected, said)
        return right.sum() / said.sum(), np.mean(2 * right[sizes > 0] / sizes[sizes > 0])

    def _sums(self, numbers, counts):
        return np.bincount(numbers, counts, len(self.names))


def survey(answers, repeats, seed, uniform=False, labels=2000, samples=2000, traffic=400_000):
    """The errors of micro and macro intent F1, and the mean number of labels that it took."""
    random, intents, rate = np.random.default_rng(seed), _Intents(answers), samples / traffic
    earlier = random.multinomial(traffic, answers.shares)
    bands = {under(edge): earlier[answers.confidences < edge].sum() for edge in CONFIDENCES}
    reference = {
        "intent": Counted(traffic, intents.predicted(earlier)),
        "confidence": Counted(traffic, bands),
    }
    chances = Odds(rate, reference).of(answers.predicted, answers.confidences)
    # The rate is met only roughly, and both ways have to get the same number of labels.
    chances = np.full(len(chances), rate) if uniform else chances * rate / (chances @ answers.shares)
    results, used = [], 0
    for _ in range(repeats):
        said = random.multinomial(traffic, answers.shares)
        sampled = random.binomial(said, chances)
        labelled = random.binomial(sampled, labels / samples)
        outcomes = Counter()
        for n in np.flatnonzero(labelled).tolist():
            names = answers.predicted.item(n), answers.expected.item(n)
            outcomes[Outcome("", "", "contextual", chances.item(n), *names, None, None)] += labelled[n]
        exact, taken = intents.predicted(said), intents.predicted(sampled)
        each = {("", "contextual", i): exact[i] / taken[i] for i in exact if taken[i]}
        scores = intent_scores(outcomes, {} if uniform else each)
        pairs = zip((scores.micro, scores.macro), intents.true_f1(said), strict=True)
        results.append([(got.value - truth, got.low <= truth <= got.high) for got, truth in pairs])
        used += labelled.sum()
    misses, covers = 100 * np.array(results).transpose(2, 1, 0)
    micro, macro = (
        Errors(m.mean(), np.sqrt((m**2).mean()), c.mean()) for m, c in zip(misses, covers, strict=True)
    )
    return micro, macro, used / repeats
