"""Whether a share has moved. It takes significance and effect size together.

Significance is judged against the nearest share within a tolerance of the usual one, since no two days are
alike. So a little traffic cannot raise an alarm by chance, nor a lot by a trifle. An alarm ends once later
traffic shows as clearly that the gap has closed.

Arrays have a row for each trailing window, shortest first, and a column for each trait.
"""

from math import comb, log
from typing import NamedTuple

import numpy as np

from models.arrays import Numbers

# A log likelihood ratio. To it is added the log of the number of traits, or sets of them, that were tried.
_EVIDENCE = 9.0
_EFFECT = 0.1  # Cohen's h: from 50% to 55%, 1% to 2.2%, or 0.25% to none.


class Shares(NamedTuple):
    shares: Numbers
    size: Numbers  # The requests behind each row.


def scores(seen: Shares, usual: Shares, tolerance: float, most_together: int) -> Numbers:
    """The lesser of significance and effect size, each over its threshold.

    `tolerance` is a ratio of odds. Traits that no request has two of may count together, since a new topic
    is spread over several intents.
    """
    traits = seen.shares.shape[1]
    needed = _EVIDENCE + np.array([log(comb(traits, k + 1)) for k in range(min(traits, most_together))])
    evidence = _evidence(seen, usual, tolerance).clip(0)
    effect = 2 * np.abs(np.arcsin(np.sqrt(seen.shares)) - np.arcsin(np.sqrt(usual.shares))) / _EFFECT
    for n in np.flatnonzero(evidence.max(0) > _EVIDENCE / 2).tolist():
        evidence[_recovery(seen.shares[:, n], seen.size[:, 0], usual.shares[:, n]) >= _EVIDENCE, n] = 0
    found: Numbers = np.minimum(evidence / needed[:1], effect)
    if len(needed) > 1:
        rows, ranked = np.arange(len(found))[:, None], np.argsort(-evidence)[:, : len(needed)]
        effects = np.where(evidence[rows, ranked] > 0, effect[rows, ranked], 0)
        together = np.minimum(evidence[rows, ranked].cumsum(1) / needed, np.sqrt((effects**2).cumsum(1)))
        fewest = together.clip(max=1).argmax(1)[:, None]  # That are enough, so that no bystander is named.
        shared = together[rows, fewest] * (np.arange(len(needed)) <= fewest)
        found[rows, ranked] = np.maximum(found[rows, ranked], shared)
    return found


def _evidence(seen: Shares, usual: Shares, tolerance: float) -> Numbers:
    low, high = (usual.shares * r / (1 + usual.shares * (r - 1)) for r in (1 / tolerance, tolerance))
    nearest = seen.shares.clip(low, high)
    pooled = (seen.shares * seen.size + nearest * usual.size) / (seen.size + usual.size)
    return seen.size * _divergence(seen.shares, pooled) + usual.size * _divergence(nearest, pooled)


def _recovery(seen: Numbers, size: Numbers, usual: Numbers) -> Numbers:
    """For one trait in each window, the most evidence in any shorter one that its gap has since closed."""
    # Never quite 0 or 1, or a single request would count as proof.
    still_moved = (usual + (seen - usual)[:, None]).clip(usual / 20, 1 - (1 - usual) / 20)
    ratios = size * (_divergence(seen, still_moved) - _divergence(seen, usual))
    return np.asarray(np.tril(ratios, -1).max(1))


def _divergence(share: Numbers, other: Numbers) -> Numbers:
    """Kullback and Leibler's, between two coins."""
    one, two = share.clip(1e-12, 1 - 1e-12), other.clip(1e-12, 1 - 1e-12)
    return np.asarray(one * np.log(one / two) + (1 - one) * np.log((1 - one) / (1 - two)))
