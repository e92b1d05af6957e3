"""Requests to arrays of ids, for training and serving alike."""

import re
from array import array
from collections.abc import Iterator, Sequence
from itertools import chain, compress, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from models import hearing, tokenizer
from models.arrays import PAD, Floats, Halves, Ints, Ragged, Rows
from models.bundle import Spec
from models.dialogue.encodings import Sentence
from models.dialogue.sentences import SentenceReader
from models.examples import Query
from models.memo import Memo
from models.references import marks, triage
from models.references.finder import Finder
from models.references.mentions import Mention
from models.schema import Item, Request

RESERVED_WORDS = ("<pad>", "<word>", "<number>", "<symbol>")
UNKNOWN_WORD, UNKNOWN_NUMBER, UNKNOWN_SYMBOL = range(1, len(RESERVED_WORDS))
NAME_TOKENS = 8  # How much of an item's name the screen's encoder reads.
_MOST_HEARD = 128
_DIGIT = re.compile(r"\d")
_TYPE, _NAME, _ALIASES, _FOCUSED = map(attrgetter, ("type", "name", "aliases", "focused"))


class Batch(NamedTuple):
    """The network's inputs, in the order that it takes them. `SIDES` has their shapes."""

    words: Ints
    lengths: Ints
    marks: Ints
    types: Ints
    names: Ints
    heard: Ints  # This and the next are from `hearing.doubts`.
    doubts: Floats
    speech: Floats
    asked: Ints  # This and the rest are the fields of `Sentences`.
    said: Ints
    acts: Ints
    new: Ints
    known: Halves

    def arrays(self) -> Iterator[tuple[str, NDArray[Any]]]:
        return ((name, getattr(self, name)) for name in self._fields)


SIDES = {
    "words": ("rows", "tokens"),
    "lengths": ("rows",),
    "marks": ("rows", "tokens"),
    "types": ("rows", "items"),
    "names": ("rows", "items", "name"),
    "heard": ("rows", "terms"),
    "doubts": ("rows", "terms"),
    "speech": ("rows", "numbers"),
    "asked": ("rows", "asked"),
    "said": ("new", "said"),
    "acts": ("new", "groups", "ids"),
    "new": ("rows", "places"),
    "known": ("rows", "places", "width"),
}
FIXED_SIDES = ("numbers", "ids", "places", "width")  # For any one model.
FRACTIONAL = ("doubts", "speech", "known")


class Features(NamedTuple):
    """Many requests, unpadded."""

    requests: Sequence[Request]
    words: Ragged  # Per request.
    marks: Ints  # Per value in `words`.
    mentions: dict[int, list[Mention]]  # By request, for those that have any.
    items: Ragged  # Per request: indices into the next two.
    item_types: Ints
    item_names: Ragged
    doubts: tuple[Ragged, Floats] | None
    speech: Floats


def shape(token: str) -> str:
    """The vocabulary's entry for unknown words that end like this one, or have its pattern of digits."""
    return "<word>" + _DIGIT.sub("0", token)[-4 if token[:1].isdigit() else -3 :]


def _is_unknown_word(entry: str) -> bool:
    return entry.startswith(RESERVED_WORDS[UNKNOWN_WORD]) and "0" not in entry


def _unknown(token: str) -> int:
    if not tokenizer.is_word(token):
        return UNKNOWN_SYMBOL
    return UNKNOWN_NUMBER if token[0].isdigit() else UNKNOWN_WORD


class Featurizer:
    def __init__(self, spec: Spec) -> None:
        self.find = Finder(spec.targets.nouns)
        self.sentences = SentenceReader(spec, self._words_of)
        self._spec = spec
        self._nouns, self._marks_mentions = spec.targets.nouns, spec.sees_mentions
        self._word_ids = {word: index for index, word in enumerate(spec.words)}
        self._pieces = Memo(self._pack, 100_000, 32)  # For each piece of text between spaces.
        self._type_ids = {name: index for index, name in enumerate(spec.item_types, start=1)}
        self._is_word = np.fromiter(map(tokenizer.is_word, spec.words), bool, len(spec.words))
        self._is_word[[PAD, UNKNOWN_SYMBOL]] = False
        self._is_unknown = np.array([_is_unknown_word(word) for word in spec.words])

    def __call__(self, requests: Sequence[Request]) -> Features:
        screens = [request.screen or () for request in requests]
        items = list(chain.from_iterable(screens))
        sizes = np.fromiter(map(len, screens), np.int32, len(screens))
        # Item 0 is the padding item, with no type and no name.
        type_ids = [PAD, *map(self._type_ids.get, map(_TYPE, items), repeat(PAD))]
        names, titles = self._encode(["", *map(_NAME, items)])
        words, said = self._encode([request.text for request in requests])
        marked, mentions = np.zeros_like(words.values), {}
        for row, suspects in self._worth_searching(said, titles, items, sizes).items():
            if found := self.find(requests[row].text, screens[row], suspects):
                mentions[row] = found
                marks.write(found, screens[row], self._type_ids, marked[words.starts[row] :])
        return Features(
            requests,
            words,
            marked,
            mentions,
            items=Ragged.from_lengths(np.arange(1, len(type_ids), dtype=np.int32), sizes),
            item_types=np.array(type_ids, np.int32),
            item_names=names,
            doubts=hearing.doubts(requests, self._words_of, self._spec) if self._spec.alternatives else None,
            speech=hearing.speech_features(requests, self._spec.speech),
        )

    def batch(self, features: Features, rows: Rows) -> tuple[Batch, list[Sentence]]:
        """Also gives the sentences that the network will encode, for `sentences.remember`."""
        tokens, items = features.words.places(rows), features.items.padded(rows)
        dialogue, new = self.sentences([features.requests[row] for row in rows.tolist()])
        heard, doubts = np.zeros((len(rows), 1), np.int32), np.zeros((len(rows), 1), np.float32)
        if features.doubts:
            places = features.doubts[0].places(rows, _MOST_HEARD)
            heard, doubts = features.doubts[0].values[places], features.doubts[1][places]
        batch = Batch(
            features.words.values[tokens],
            features.words.lengths[rows],
            features.marks[tokens],
            features.item_types[items],
            features.item_names.padded(items, NAME_TOKENS),
            heard,
            doubts,
            features.speech[rows],
            *dialogue,
        )
        return batch, new

    def rows_with_words(self, features: Features) -> Rows:
        """The requests that are neither empty nor only symbols."""
        return np.flatnonzero(features.words.marked(self._is_word))

    def count_words(self, texts: Sequence[str]) -> tuple[Ints, Ints]:
        """How many each text has, and how many of them are neither in the vocabulary nor numbers."""
        words = self._words_of(texts)
        return words.marked(self._is_word), words.marked(self._is_unknown)

    def _pack(self, piece: str) -> bytes:
        """For each token, its id and then its hashes."""
        packed, known = array("i"), self._word_ids.get
        for token in tokenizer.tokens(piece):
            packed.append(known(token) or known(shape(token)) or _unknown(token))
            packed.extend(triage.hashes(token, self._nouns))
        return packed.tobytes()

    def _words_of(self, texts: Sequence[str]) -> Ragged:
        return self._encode(texts)[0]

    def _encode(self, texts: Sequence[str]) -> tuple[Ragged, triage.Tokens]:
        packed = list(map(b"".join, map(map, repeat(self._pieces.__getitem__), map(str.split, texts))))
        tokens = np.frombuffer(b"".join(packed), np.int32).reshape(-1, 1 + triage.COLUMNS)
        lengths = np.fromiter(map(len, packed), np.int32, len(packed)) // (tokens.shape[1] * tokens.itemsize)
        return Ragged.from_lengths(tokens[:, 0], lengths), triage.Tokens(tokens[:, 1:], lengths)

    def _worth_searching(
        self, said: triage.Tokens, names: triage.Tokens, items: list[Item], sizes: Ints
    ) -> dict[int, list[tuple[int, str]]]:
        """The requests that may mention an item, and the titles to look for in each."""
        if not self._marks_mentions or not items:
            return {}
        rows = np.repeat(np.arange(len(sizes)), sizes)
        places = np.arange(len(items)) - (sizes.cumsum() - sizes)[rows]
        has_focus = np.bincount(
            rows[list(compress(range(len(items)), map(_FOCUSED, items)))], minlength=len(sizes)
        )
        is_worth = triage.with_positions(said, sizes == 1) & (sizes > 0) | (has_focus > 0)
        found: dict[int, list[tuple[int, str]]] = {row: [] for row in np.flatnonzero(is_worth).tolist()}
        for n in triage.suspects(said, names._replace(lengths=names.lengths[1:]), rows).tolist():
            found.setdefault(rows.item(n), []).append((places.item(n), items[n].name))
        if any(map(_ALIASES, items)):
            owners, aliases = zip(
                *((n, alias) for n, i in enumerate(items) for alias in i.aliases or ()), strict=True
            )
            for n in triage.suspects(said, self._encode(aliases)[1], rows[list(owners)]).tolist():
                found.setdefault(rows.item(owners[n]), []).append((places.item(owners[n]), aliases[n]))
        return found


def smallest_batch(spec: Spec) -> Batch:
    featurize = Featurizer(replace(spec, words=RESERVED_WORDS))
    return featurize.batch(featurize([Query("a")]), np.arange(1))[0]
