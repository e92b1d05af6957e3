"""Arrays of ids. Id 0 is padding everywhere."""

from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int32]
Floats = NDArray[np.float32]
Numbers = NDArray[np.float64]
Halves = NDArray[np.float16]
Rows = NDArray[np.intp]

PAD = 0

_PADDING = np.array([PAD], np.int32)
PAIR_HASH = 7919


def pair_bucket[Ids: Any](before: Ids, word: Ids, buckets: int) -> Ids:
    """For a word with the one before it, 64 bits wide in numpy or torch. Padding alone gets bucket 0."""
    return cast(Ids, ((before * PAIR_HASH + word) % buckets + 1) * word.clip(max=1))


def ranges(firsts: Ints | Rows, counts: Rows) -> Rows:
    """That many numbers from each first one, end to end."""
    offsets = (firsts - counts.cumsum() + counts).repeat(counts)
    return cast(Rows, offsets + np.arange(len(offsets)))


class Ragged(NamedTuple):
    """Lists of ids, laid end to end."""

    values: Ints
    starts: Ints
    lengths: Ints

    @classmethod
    def from_lengths(cls, values: Ints, lengths: Ints) -> Self:
        return cls(np.concatenate((values, _PADDING)), lengths.cumsum(dtype=np.int32) - lengths, lengths)

    def chosen(self, rows: Rows | Ints) -> Self:
        return type(self)(self.values, self.starts[rows], self.lengths[rows])

    def places(self, rows: Rows | Ints, limit: int | None = None) -> NDArray[np.int64]:
        """Indices of the chosen lists' values, padded to the longest along a last axis at least one long."""
        lengths = self.lengths.take(rows)
        # numpy is slow along a short last axis, so that one comes first here.
        columns = np.arange(lengths.max(initial=1))[:limit, None]
        places = np.where(columns < lengths.ravel(), self.starts.take(rows).ravel() + columns, -1)
        return np.ascontiguousarray(places.T).reshape(*lengths.shape, len(columns))

    def marked(self, is_wanted: NDArray[np.bool_]) -> Ints:
        """How many of each list's ids this table marks."""
        before = np.concatenate((_PADDING, is_wanted.take(self.values).cumsum(dtype=np.int32)))
        return before[self.starts + self.lengths] - before[self.starts]

    def padded(self, rows: Rows | Ints, limit: int | None = None) -> Ints:
        return self.values.take(self.places(rows, limit))
