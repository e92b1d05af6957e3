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


class Taggings:
    """For each token and tag, the score of the best tagging that gives the token that tag.

    The highest at each token together make the best tagging, as Viterbi's would. Arrays are [tokens, labels,
    rows]: rows come last so that each step is one short vector operation.
    """

    def __init__(self, scores: Floats, lengths: Ints, rows: Rows) -> None:
        """Of these rows in `scores`, which is [tokens, tags - 1, rows]. They are then numbered from 0."""
        tokens, labels = len(scores), scores.shape[1] // 2
        begins, continues = (
            scores.take(rows, 2).reshape(tokens, labels, 2, len(rows)).transpose(2, 0, 1, 3).copy()
        )
        past, short = (np.arange(tokens)[:, None] >= lengths[rows]).nonzero()
        begins[past, :, short] = continues[past, :, short] = IMPOSSIBLE
        # Backwards first: the best score of what follows a token, if it ends a slot and if it need not.
        self._outside, self._after = np.zeros((tokens, len(rows)), np.float32), np.zeros_like(begins)
        highest, free, after = np.maximum.reduce, self._outside, self._after
        for at in range(tokens - 1, 0, -1):
            np.maximum(free[at], highest(after[at] + begins[at], initial=IMPOSSIBLE), out=free[at - 1])
            np.maximum(after[at] + continues[at], free[at - 1], out=after[at - 1])
        # Then the best so far, and the best for each label that is in the middle of a slot.
        before, within = np.zeros(len(rows), np.float32), np.full_like(begins[0], IMPOSSIBLE)
        self._inside = np.empty_like(self._outside)
        for at in range(tokens):
            free[at] += before
            begins[at] += before
            continues[at] += within
            within = np.maximum(begins[at], continues[at])
            before = np.maximum(before, highest(within, initial=IMPOSSIBLE))
            highest(within + after[at], out=self._inside[at], initial=IMPOSSIBLE)
        self._begins, self._continues = begins, continues

    def in_slots(self) -> tuple[Rows, ...]:
        """The tokens and rows whose best tag is not 0."""
        return (self._inside > self._outside).nonzero()

    def at(self, tokens: Rows, rows: Rows) -> Floats:
        """Every tag's score, along a new last axis."""
        after = self._after[tokens, :, rows]
        best = np.empty((*after.shape[:-1], 2 * after.shape[-1] + 1), np.float32)
        best[..., OUTSIDE] = self._outside[tokens, rows]
        best[..., 1::2] = self._begins[tokens, :, rows] + after
        best[..., 2::2] = self._continues[tokens, :, rows] + after
        return best


def choose_tags(scores: Floats, lengths: Ints) -> tuple[Ints, Floats]:
    """[rows, tokens] of the best tags, and where they are not 0 their softmax over `Taggings`."""
    shape = scores.shape[2], len(scores)
    tags, confidences = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    # Where no tag scores over 0 nothing beats the empty tagging, and so it is in most rows.
    is_possible = (scores.max(1, initial=0) > 0) & (np.arange(len(scores))[:, None] < lengths)
    if len(some := is_possible.any(0).nonzero()[0]):
        taggings = Taggings(scores, lengths, some)
        tokens, rows = taggings.in_slots()
        best, rows = taggings.at(tokens, rows), some[rows]
        tags[rows, tokens] = chosen = best.argmax(1)
        best -= best[np.arange(len(best)), chosen, None]
        confidences[rows, tokens] = 1 / np.exp(np.maximum(best, -30)).sum(1)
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
