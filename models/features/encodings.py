"""The vectors of the sentences that the network has encoded."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from models.arrays import Floats, Halves
from models.schema import Prompt

Sentence = Prompt | str | None

_SETS, _WAYS = 1 << 16, 8


class Encodings:
    """Sentences' vectors at half precision, by hash so that no text is kept.

    A hash picks a set of a few places, and the oldest there makes way. A dict would take a cache miss at a
    time, for every sentence of every request.
    """

    def __init__(self, width: int) -> None:
        self._keys = np.zeros((_SETS, _WAYS), np.int64)
        self._vectors = np.zeros((_SETS * _WAYS, width), np.float16)  # The first stays 0: see `_sets`.
        self._added = np.zeros(_SETS, np.uint8)

    def recall(self, sentences: Sequence[Sentence]) -> tuple[Halves, list[int]]:
        """Each one's vector or 0, and which of them are not known."""
        keys = _keys(sentences)
        sets = _sets(keys)
        found, ways = np.divmod(np.flatnonzero(self._keys.take(sets, 0) == keys[:, None]), _WAYS)
        places = np.zeros(len(keys), np.intp)
        places[found] = sets[found] * _WAYS + ways
        return self._vectors.take(places, 0), np.flatnonzero((places == 0) & (keys != _NO_SENTENCE)).tolist()

    def remember(self, sentences: Sequence[Sentence], vectors: Floats) -> None:
        """The first is padding."""
        keys = _keys(sentences[1:])
        sets, firsts = np.unique(_sets(keys), return_index=True)
        ways = self._added[sets] % _WAYS
        self._keys[sets, ways], self._vectors[sets * _WAYS + ways] = keys[firsts], vectors[1:][firsts]
        self._added[sets] += 1


def _keys(sentences: Sequence[Sentence]) -> NDArray[np.int64]:
    """No hash is -1, so no key is 0."""
    return np.fromiter(map(hash, sentences), np.int64, len(sentences)) + 1


def _sets(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    return keys % (_SETS - 1) + 1


_NO_SENTENCE = _keys([None])[0]
