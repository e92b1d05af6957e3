"""Slots as one tag a token, and back.

Tag 0 is outside any slot. Slot label n has tag 2n + 1 on its first token and 2n + 2 on the rest.

The tags form a conditional random field whose only transition rule is that 2n + 2 follows a tag of label n.
The network scores every tag but 0, whose score is 0, and a tagging's score is the sum of its tags' scores.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from models import tokenizer
from models.arrays import Floats, Ints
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


def choose_tags(taggings: Floats) -> tuple[Ints, Floats]:
    """From `best_taggings`: [rows, tokens] of tags, and their softmax probabilities where they are not 0."""
    tokens, rows = np.nonzero(taggings.max(1) > taggings[:, OUTSIDE])
    tagged = taggings[tokens, :, rows]
    shape = taggings.shape[2], len(taggings)
    tags, confidences = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    tags[rows, tokens] = tagged.argmax(1)
    confidences[rows, tokens] = 1 / np.exp((tagged - tagged.max(1, keepdims=True)).clip(-30)).sum(1)
    return tags, confidences


def from_tags(
    tags: Ints, confidences: NDArray[np.float64], lengths: Ints
) -> Iterator[tuple[int, int, int, int, float]]:
    """Each slot in a batch: its row, label, first and last token, and its least sure token's confidence."""
    rows, columns = np.nonzero((tags != OUTSIDE) & (np.arange(tags.shape[1]) < lengths[:, None]))
    if not len(rows):
        return iter(())
    labels, continues = np.divmod(tags[rows, columns] - 1, 2)
    follows = (rows[1:] == rows[:-1]) & (columns[1:] == columns[:-1] + 1) & (labels[1:] == labels[:-1])
    firsts = np.flatnonzero(np.append(True, ~follows | (continues[1:] == 0)))
    lasts = np.append(firsts[1:], len(rows)) - 1
    least = np.minimum.reduceat(confidences[rows, columns], firsts)
    found = rows[firsts], labels[firsts], columns[firsts], columns[lasts], least
    return zip(*(column.tolist() for column in found), strict=True)
