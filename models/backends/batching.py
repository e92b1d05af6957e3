"""Which requests go through the network together: those of like size, so that little is padded."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from models.arrays import Rows
from models.features.featurizer import Features

_USUAL_WIDTH = 16  # Tokens or items in a row. A batch of wider rows has fewer of them.
_USUAL_ITEMS = 8
_LONGEST = 1 << 16  # More tokens than any text has.


class Batching(NamedTuple):
    """What suits a back end."""

    rows: int  # The most in a batch.
    overhead: int  # How many tokens take as long as one more batch.


def alike(features: Features, rows: Rows, batching: Batching) -> Iterator[Rows]:
    tokens, items = features.words.lengths[rows], features.items.lengths[rows]
    sizes = np.log2(np.maximum(items, _USUAL_ITEMS)).round().astype(np.int32) * _LONGEST + tokens
    order = sizes.argsort(kind="stable")
    rows, widths = rows[order], np.maximum(tokens, items)[order]
    for start, end in _runs(sizes[order].tolist(), batching.overhead):
        most = max(1, batching.rows * _USUAL_WIDTH // max(_USUAL_WIDTH, int(widths[start:end].max())))
        count = -(-(end - start) // most)
        for n in range(count):
            part = rows[start + n * (end - start) // count : start + (n + 1) * (end - start) // count]
            # A lone row goes twice: its matrix products would take another path, and round differently.
            yield part if len(part) > 1 else part.repeat(2)


def _runs(sizes: list[int], overhead: int) -> Iterator[tuple[int, int]]:
    """From the largest down, each takes in smaller rows until their padding would cost more than a batch."""
    start = end = len(sizes)
    padding = 0
    while start:
        size = sizes[start - 1]
        first = bisect_left(sizes, size, 0, start)
        padding += (sizes[end - 1] - size) * (start - first)
        if padding > overhead:
            yield start, end
            end, padding = start, 0
        start = first
    if end:
        yield 0, end
