"""The random field's dynamic programmes, against listing every tagging."""

import itertools

import numpy as np
import pytest
import torch

from models import tagging
from models.training.descent import tagging_loss

TAGS, LENGTHS = 5, np.array([4, 1, 3, 2, 4], np.int32)
SCORES = 3 * np.random.default_rng(0).normal(size=(len(LENGTHS), 4, TAGS - 1)).astype("f4")


def every_tagging(row):
    return {
        tags: sum(SCORES[row, token, tag - 1] for token, tag in enumerate(tags) if tag)
        for tags in itertools.product(range(TAGS), repeat=LENGTHS[row])
        if all(
            not tag or tag % 2 or before in (tag - 1, tag) for before, tag in itertools.pairwise((0, *tags))
        )
    }


@pytest.mark.parametrize("row", range(len(LENGTHS)))
def test_decoding_finds_the_best_tagging(row):
    scored = every_tagging(row)
    best = tagging.Taggings(SCORES.transpose(1, 2, 0), LENGTHS, np.array([0, row])).at(np.arange(4), 1)
    for token, tag in {pair for tags in scored for pair in enumerate(tags)}:
        wanted = max(score for tags, score in scored.items() if tags[token] == tag)
        assert best[token, tag] == pytest.approx(wanted, abs=1e-4)
    chosen, _ = tagging.choose_tags(SCORES.transpose(1, 2, 0), LENGTHS)
    assert tuple(chosen[row]) == (*max(scored, key=scored.get), *[0] * (4 - LENGTHS[row]))


def test_the_loss_is_the_negative_log_likelihood_and_nothing_where_unlabelled():
    tags = [(3, 4, 0, 1), (1, 0, 0, 0), (0, 1, 2, 0), (0, 0, 0, 0), (tagging.UNLABELLED,) * 4]
    losses = tagging_loss(torch.tensor(SCORES), torch.tensor(tags), torch.tensor(LENGTHS))
    for row in range(4):
        scored = every_tagging(row)
        wanted = np.logaddexp.reduce(list(scored.values())) - scored[tags[row][: LENGTHS[row]]]
        assert losses[row].item() == pytest.approx(wanted, abs=1e-4)
    assert losses[4] == 0
