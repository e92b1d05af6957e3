"""Requests to arrays of ids, for training and serving alike. Id 0 is padding everywhere."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from models import tokenizer
from models.schema import Item, Request

Ints = NDArray[np.int32]
Rows = NDArray[np.intp]

RESERVED_WORDS = ("<pad>", "<word>", "<number>", "<symbol>")
PAD, UNKNOWN_WORD, UNKNOWN_NUMBER, UNKNOWN_SYMBOL = range(len(RESERVED_WORDS))
NAME_TOKENS = 8  # How much of an item's name the network reads.
_CACHED_PIECES = 100_000
_CACHED_PIECE_LENGTH = 32


class Batch(NamedTuple):
    """The network's inputs, in the order that it takes them."""

    words: Ints  # [rows, tokens]
    lengths: Ints  # [rows]
    types: Ints  # [rows, items]
    names: Ints  # [rows, items, name tokens]


class Ragged(NamedTuple):
    """Lists of ids, laid end to end."""

    values: Ints
    starts: Ints
    lengths: Ints

    @classmethod
    def from_lengths(cls, values: Ints, lengths: Ints) -> Self:
        return cls(np.append(values, np.int32(PAD)), lengths.cumsum(dtype=np.int32) - lengths, lengths)

    @classmethod
    def from_packed(cls, lists: Sequence[bytes]) -> Self:
        sizes = np.fromiter(map(len, lists), np.int32, len(lists))
        return cls.from_lengths(np.frombuffer(b"".join(lists), np.int32), sizes // np.int32().itemsize)

    def padded(self, rows: Rows | slice, limit: int | None = None) -> Ints:
        """The chosen lists as a matrix that is as wide as the longest, and at least one wide."""
        lengths = self.lengths[rows, None]
        columns = np.arange(lengths.max(initial=1))[:limit]
        return self.values[np.where(columns < lengths, self.starts[rows, None] + columns, -1)]


class Features(NamedTuple):
    """Many requests, unpadded. A screen that several of them share is held once."""

    words: Ragged  # Per request.
    screen_of: Rows  # Per request.
    items: Ragged  # Per screen: indices into the next two.
    item_types: Ints
    item_names: Ints

    def batch(self, rows: Rows) -> Batch:
        items = self.items.padded(self.screen_of[rows])
        return Batch(
            self.words.padded(rows), self.words.lengths[rows], self.item_types[items], self.item_names[items]
        )


class _PieceIds(dict[str, bytes]):
    """Packed token ids for each piece of text between spaces. Bounded; most pieces recur."""

    def __init__(self, words: Sequence[str]) -> None:
        self._ids = {word: index for index, word in enumerate(words)}

    def __missing__(self, piece: str) -> bytes:
        ids = [self._ids.get(token) or _unknown(token) for token in tokenizer.tokens(piece)]
        packed = array("i", ids).tobytes()
        if len(self) >= _CACHED_PIECES:
            self.clear()
        if len(piece) <= _CACHED_PIECE_LENGTH:
            self[piece] = packed
        return packed


def _unknown(token: str) -> int:
    if not tokenizer.is_word(token):
        return UNKNOWN_SYMBOL
    return UNKNOWN_NUMBER if token[0].isdigit() else UNKNOWN_WORD


class Featurizer:
    def __init__(self, words: Sequence[str], item_types: Sequence[str]) -> None:
        """`words` begins with RESERVED_WORDS."""
        self._piece_ids = _PieceIds(words)
        self._type_ids = {name: index for index, name in enumerate(item_types, start=1)}
        self._is_word = np.fromiter(map(tokenizer.is_word, words), bool, len(words))
        self._is_word[[PAD, UNKNOWN_SYMBOL]] = False

    def __call__(self, requests: Sequence[Request]) -> Features:
        screens: dict[int, int] = {}
        items: list[Item] = []
        sizes: list[int] = []
        screen_of = []
        for request in requests:
            screen = request.screen or ()
            index = screens.setdefault(id(screen), len(sizes))
            if index == len(sizes):
                sizes.append(len(screen))
                items += screen
            screen_of.append(index)
        # Item 0 is the padding item, with no type and no name.
        type_ids = [PAD] + [self._type_ids.get(item.type, PAD) for item in items]
        names = self._encode([""] + [item.name for item in items])
        return Features(
            words=self._encode([request.text for request in requests]),
            screen_of=np.array(screen_of, np.intp),
            items=Ragged.from_lengths(np.arange(1, len(type_ids), dtype=np.int32), np.array(sizes, np.int32)),
            item_types=np.array(type_ids, np.int32),
            item_names=names.padded(slice(None), NAME_TOKENS),
        )

    def rows_with_words(self, features: Features) -> Rows:
        """The requests that are neither empty nor only symbols."""
        values, starts, lengths = features.words
        words_before = np.append(0, self._is_word[values].cumsum())
        return np.flatnonzero(words_before[starts + lengths] > words_before[starts])

    def _encode(self, texts: Sequence[str]) -> Ragged:
        ids, join = self._piece_ids.__getitem__, b"".join
        return Ragged.from_packed([join(map(ids, text.split())) for text in texts])
