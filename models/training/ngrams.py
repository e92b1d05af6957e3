"""Fits the network's linear path: a logistic regression, folded into tables.

A word's features are the word itself, its runs of three to five letters and its pretrained vector, all
weighted by its inverse document frequency. It is fitted apart from the BiLSTM, so the two err differently.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from models import tokenizer
from models.arrays import PAD, Floats
from models.bundle import Spec
from models.examples import Example
from models.network import screen_encoders
from models.network.ngrams import NGrams, prompt_words, word_pairs
from models.references.marks import PLACES
from models.training.dataset import Labelled
from models.training.sharing import intent_groups

_PENALTY = 0.1
_SHARING = 1.0
_ITERATIONS = 30
_MOST_BUCKETS = 30_011
_CONTEXT_SCALE = 0.5
_PROMPT_SCALE = 0.7
_Matrix = Any  # scipy has no types.


def pair_buckets(examples: Sequence[Example]) -> int:
    pairs = {pair for example in examples for pair in pairwise(tokenizer.tokens(example.text))}
    return min(_MOST_BUCKETS, 8 * len(pairs) + 101)


def fit(model: NGrams, batches: Sequence[Labelled], spec: Spec, pretrained: Tensor, copies: int) -> None:
    """`copies` is how many times each example is in the batches."""
    inputs = [batch.inputs for batch in batches]
    words = _counts([batch.words for batch in inputs], len(spec.words))
    pairs = [word_pairs(torch.from_numpy(batch.words), spec.widths.pairs).numpy() for batch in inputs]
    paired = _counts(pairs, len(model.pairs))
    said = words
    if model.sees_doubts:
        doubts = _counts([batch.heard for batch in inputs], len(spec.words) + len(model.pairs))
        doubts.data = np.concatenate([batch.doubts[batch.heard != PAD] for batch in inputs])
        words, paired = words + doubts[:, : len(spec.words)], paired + doubts[:, len(spec.words) :]
    (seen, rarity), (pairs_seen, pair_rarity) = _rarity(words, copies), _rarity(paired, copies)
    weights = np.ceil(16 * rarity**2) / 16  # Sums of sixteenths are exact.
    scale = sparse.diags(1 / np.sqrt((said @ weights).clip(1)))

    # Each table's rows, as features.
    own = sparse.diags(rarity, format="csc")[:, seen > 0]
    of_words = sparse.hstack([own, sparse.diags(rarity) @ _letter_runs(spec.words, seen)], "csr")
    of_pairs = sparse.diags(pair_rarity, format="csc")[:, pairs_seen > 1]
    vectors = pretrained.numpy() * rarity[:, None]
    blocks = [scale @ words @ of_words, scale @ paired @ of_pairs]
    if model.sees_marks:
        firsts = [batch.marks * (batch.marks % PLACES % 2) for batch in inputs]
        blocks.append(_CONTEXT_SCALE * _counts(firsts, len(model.marks)))
    if model.sees_prompts:
        asked = _counts([prompt_words(torch.tensor(b.asked)).numpy() for b in inputs], len(model.prompts))
        blocks.append(_PROMPT_SCALE * sparse.diags(asked.sum(1).A1.clip(1) ** -0.5) @ asked)
    dense = [scale @ words @ vectors, np.ones((words.shape[0], 1), np.float32)]
    if model.sees_keys:
        keys = [screen_encoders.keys(torch.from_numpy(batch.types), len(model.keys)) for batch in inputs]
        dense.append(_CONTEXT_SCALE * torch.cat(keys).numpy())

    intents = np.concatenate([batch.intents for batch in batches])
    fitted = _regression(
        sparse.hstack(blocks, "csr"), np.hstack(dense), intents, intent_groups(spec), _PENALTY * copies
    )
    parts = np.split(fitted, np.cumsum([block.shape[1] for block in (*blocks, *dense)]))
    by_word, by_pair, *by_context = parts[: len(blocks)]
    by_vector, bias, *by_key = parts[len(blocks) : -1]

    model.weights[:, 0], model.bias[:] = torch.from_numpy(weights), torch.from_numpy(bias[0])
    model.steps[0] = _store(
        [of_words @ by_word + vectors @ by_vector, of_pairs @ by_pair], [model.words, model.pairs]
    )
    if model.sees_marks:
        model.steps[1] = _store([_CONTEXT_SCALE * by_context[0]], [model.marks])
    if model.sees_prompts:
        model.steps[2] = _store([_PROMPT_SCALE * by_context[-1]], [model.prompts])
    if by_key:
        model.keys[:] = torch.from_numpy(_CONTEXT_SCALE * by_key[0])


def _counts(batches: Sequence[Any], size: int) -> _Matrix:
    """[examples, size]: how often each id is in each row, without padding."""
    ids = np.concatenate([batch[batch != PAD] for batch in batches])
    ends = np.concatenate([[0], *((batch != PAD).sum(1) for batch in batches)]).cumsum()
    return sparse.csr_matrix((np.ones(len(ids), np.float32), ids, ends), (len(ends) - 1, size))


def _rarity(counts: _Matrix, copies: int) -> tuple[Floats, Floats]:
    """How many examples each column is in, and its inverse document frequency."""
    seen = np.asarray(counts.minimum(1).sum(0), np.float32)[0] / copies
    rarity = np.log((counts.shape[0] / copies + 4) / (seen + 3), dtype=np.float32) + 0.5
    rarity[PAD] = 0
    return seen, rarity


def _letter_runs(words: Sequence[str], seen: Floats) -> _Matrix:
    """[words, runs] with rows of length 1, for the runs that two or more of the data's words share."""
    runs = [
        [f" {word} "[at : at + size] for size in (3, 4, 5) for at in range(len(word[:30]) + 3 - size)]
        for word in (word if word.isalnum() else "" for word in words)
    ]
    shared = Counter(run for own, n in zip(runs, seen, strict=True) if n for run in dict.fromkeys(own))
    columns = {run: index for index, run in enumerate(run for run, n in shared.items() if n > 1)}
    kept = [[columns[run] for run in own if run in columns] for own in runs]
    sizes = np.array([len(own) for own in kept])
    values = np.repeat(sizes.clip(1) ** -0.5, sizes).astype(np.float32)
    ids = np.array([column for own in kept for column in own], np.int32)
    return sparse.csr_matrix((values, ids, np.append(0, sizes.cumsum())), (len(words), len(columns)))


def _regression(
    features: _Matrix, dense_features: Floats, labels: Any, groups: Tensor, penalty: float
) -> Floats:
    """Weights for the sparse features, then the dense ones."""
    transposed, dense, split = features.T.tocsr(), torch.from_numpy(dense_features), features.shape[1]
    # Under one penalty, weights times this are an intent's own weights plus those of its groups.
    classes = len(groups)
    sharing = torch.linalg.cholesky(torch.eye(classes) + _SHARING * groups @ groups.T)
    wanted = torch.eye(classes)[torch.from_numpy(labels).long()]
    weights = torch.zeros(split + dense.shape[1], classes)

    def loss_and_gradient() -> Tensor:
        logits = torch.from_numpy(features @ weights[:split].numpy()) + dense @ weights[split:]
        logs = (logits @ sharing.T).log_softmax(1)
        errors = (logs.exp() - wanted) @ sharing
        gradient = torch.cat([torch.from_numpy(transposed @ errors.numpy()), dense.T @ errors])
        weights.grad = gradient.add_(weights, alpha=penalty)
        return torch.sub(penalty / 2 * weights.square().sum(), (logs * wanted).sum())

    search = torch.optim.LBFGS([weights], max_iter=_ITERATIONS, history_size=4, line_search_fn="strong_wolfe")
    search.step(loss_and_gradient)  # type: ignore[no-untyped-call]
    return np.asarray(weights @ sharing.T)


def _store(values: Sequence[Floats], tables: Sequence[Tensor]) -> float:
    """Rounds `values` into 8-bit `tables`, and returns what 1 stands for there."""
    step = max(1e-6, *(float(np.abs(rows).max()) for rows in values)) / 127
    for rows, table in zip(values, tables, strict=True):
        table[:] = torch.from_numpy((rows / step).round())
    return step
