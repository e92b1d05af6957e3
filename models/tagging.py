"""Slots as one tag a token, and back.

Tag 0 is outside any slot. Slot label n has tag 2n + 1 on its first token and 2n + 2 on the rest.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from models import tokenizer
from models.examples import Example
from models.features import Ints

OUTSIDE = 0
UNLABELLED = -1


def tag_count(labels: int) -> int:
    return 2 * labels + 1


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
