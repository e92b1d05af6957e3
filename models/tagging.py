"""Slots as one tag a token, and back.

Tag 0 is outside any slot. Slot label n has tag 2n + 1 on its first token and 2n + 2 on the rest.

The tags form a conditional random field whose only transition rule is that 2n + 2 follows a tag of label n.
The network scores every tag but 0, whose score is 0, and a tagging's score is the sum of its tags' scores.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from models import tokenizer
from models.arrays import Floats, Ints, Rows
from models.examples import Example

OUTSIDE = 0
UNLABELLED = -1
IMPOSSIBLE = -1e4


def to_tags(example: Example, label_ids: Mapping[str, int]) -> list[int]:
    """A slot takes every token that it touches."""
    spans = tokenizer.spans(example.text)
    if example.slots is None:
        return [UNLABELLED] * len(spans)
    tags = [OUTSIDE] * len(spans)
    for slot in example.slots:
        touched = [i for i, (start, end) in enumerate(spans) if start < slot.end and end > slot.start]
        for i in touched:
            tags[i] = 2 * label_ids[slot.label] + (1 if i == touched[0] else 2)
    return tags


def best_taggings(scores: Floats, lengths: Ints) -> Floats:
    """For each token and tag, the score of the best tagging that gives the token that tag.

    From [tokens, tags - 1, rows] to [tokens, tags, rows]: rows come last so that each step is one short
    vector operation. The highest at each token together make the best tagging, as Viterbi's would.
    """
    tokens, tags, rows = scores.shape
    best = np.zeros((tokens, tags + 1, rows), np.float32)
    if not tags:
        return best
    if lengths.min() < tokens:
        scores = scores + (IMPOSSIBLE * (np.arange(tokens)[:, None, None] >= lengths)).astype(np.float32)
    begins, continues = scores[:, ::2], scores[:, 1::2]
    # `free` is the best score so far, and `within` the best for each label that is in the middle of a slot.
    free, within = best[0, OUTSIDE], np.full((tags // 2, rows), IMPOSSIBLE, np.float32)
    for at in range(tokens):
        best[at, OUTSIDE] = free
        begun = np.add(free, begins[at], best[at, 1::2])
        within = np.maximum(begun, np.add(within, continues[at], best[at, 2::2]))
        free = np.maximum(free, np.maximum.reduce(within))
    # The same for what follows each token.
    free_after, within_after = np.zeros((tokens, rows), np.float32), np.zeros(begins.shape, np.float32)
    for at in range(tokens - 1, 0, -1):
        free = np.maximum(
            free_after[at], np.maximum.reduce(within_after[at] + begins[at]), out=free_after[at - 1]
        )
        np.maximum(within_after[at] + continues[at], free, out=within_after[at - 1])
    best[:, OUTSIDE] += free_after
    best[:, 1::2] += within_after
    best[:, 2::2] += within_after
    return best


def choose_tags(scores: Floats, lengths: Ints) -> tuple[Ints, Floats]:
    """[rows, tokens] of the best tags, and where they are not 0 their softmax over `best_taggings`."""
    shape = scores.shape[2], len(scores)
    tags, confidences = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    # Where no tag scores over 0 nothing beats the empty tagging, and so it is in most rows.
    is_possible = (scores.max(1, initial=0) > 0) & (np.arange(len(scores))[:, None] < lengths)
    if len(some := is_possible.any(0).nonzero()[0]):
        taggings = best_taggings(scores.take(some, 2), lengths[some])
        highest = taggings.max(1)
        tokens, rows = (highest > taggings[:, OUTSIDE]).nonzero()
        tagged = taggings[tokens, :, rows] - highest[tokens, rows, None]
        tags[some[rows], tokens] = tagged.argmax(1)
        confidences[some[rows], tokens] = 1 / np.exp(np.maximum(tagged, -30)).sum(1)
    return tags, confidences


class Tagged(NamedTuple):
    """Slots, as columns."""

    rows: Rows
    labels: Ints
    firsts: Rows  # Tokens, both included.
    lasts: Rows
    confidences: Floats  # Of the least sure token.


def from_tags(tags: Ints, confidences: Floats, starts: Ints) -> Tagged:
    """From many rows' tokens, end to end, and where each row starts."""
    (tokens,) = tags.nonzero()
    rows = starts.searchsorted(tokens, "right") - 1
    labels, continues = np.divmod(tags[tokens] - 1, 2)
    is_edge = np.ones(len(tokens) + 1, bool)
    is_edge[1:-1] = (
        (continues[1:] == 0)
        | (rows[1:] > rows[:-1])
        | (tokens[1:] > tokens[:-1] + 1)
        | (labels[1:] != labels[:-1])
    )
    (edges,) = is_edge.nonzero()
    firsts, lasts = edges[:-1], edges[1:] - 1
    least = np.minimum.reduceat(confidences[tokens], firsts)
    return Tagged(rows[firsts], labels[firsts], tokens[firsts], tokens[lasts], least)
