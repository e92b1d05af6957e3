"""Requests to arrays of ids, for training and serving alike."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, compress, count, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from models import tokenizer
from models.arrays import PAD, Floats, Halves, Ints, Ragged, Rows
from models.bundle import Spec
from models.examples import Query
from models.features import hearing
from models.features.encodings import Sentence
from models.features.lexicon import RESERVED_WORDS, UNKNOWN_SYMBOL, Lexicon, is_unknown_word
from models.features.sentences import SentenceReader
from models.references import marks, triage
from models.references.finder import Finder
from models.references.mentions import Mention
from models.schema import Item, Request

NAME_TOKENS = 8  # How much of an item's name the screen's encoder reads.
_MOST_HEARD = 128
_TYPE, _NAME, _ALIASES, _FOCUSED = map(attrgetter, ("type", "name", "aliases", "focused"))
_NO_ITEM = Item("", "", "")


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
    spans: Ints  # [2, tokens]: where each starts and ends in its text.
    marks: Ints  # Per value in `words`.
    mentions: dict[int, list[Mention]]  # By request, for those that have any.
    items: Ragged  # Per request: indices into the next two.
    item_types: Ints
    item_names: Ragged
    doubts: tuple[Ragged, Floats] | None
    speech: Floats


class _Screens(NamedTuple):
    """Requests often share a screen, and it is then read once. Screen 0 has only item 0, which is padding."""

    of_request: Ints
    items: list[Item]
    places: Ragged  # Per screen: indices into `items`.
    titles: list[str]  # Each item's name, and then any aliases.
    item_of_title: Rows

    @classmethod
    def of(cls, screens: Sequence[Sequence[Item]]) -> _Screens:
        identities = list(map(id, screens))
        distinct = {0: (_NO_ITEM,)} | dict(zip(identities, screens, strict=True))
        numbers = np.fromiter(map(dict(zip(distinct, count())).__getitem__, identities), np.int32)
        items = list(chain.from_iterable(distinct.values()))
        sizes = np.fromiter(map(len, distinct.values()), np.int32, len(distinct))
        titles, owners = list(map(_NAME, items)), np.arange(len(items))
        places = Ragged.from_lengths(owners.astype(np.int32), sizes)
        if any(map(_ALIASES, items)):
            aliases = [item.aliases or () for item in items]
            titles += chain.from_iterable(aliases)
            owners = np.append(owners, owners.repeat(list(map(len, aliases))))
        return cls(numbers, items, places, titles, owners)


class Featurizer:
    def __init__(self, spec: Spec) -> None:
        self.find, self._read = Finder(spec.targets.nouns), Lexicon(spec)
        self.sentences = SentenceReader(spec, self._read.words)
        self._spec, self._marks_mentions = spec, spec.sees_mentions
        self._type_ids = {name: index for index, name in enumerate(spec.item_types, start=1)}
        self._is_word = np.array([word.isalnum() or tokenizer.is_word(word) for word in spec.words])
        self._is_word[[PAD, UNKNOWN_SYMBOL]] = False

    def __call__(self, requests: Sequence[Request]) -> Features:
        screens = [request.screen or () for request in requests]
        shown = _Screens.of(screens)
        said, titles = self._read([request.text for request in requests]), self._read(shown.titles)
        roles, edges = triage.roles(said.hashes), [*said.words.starts.tolist(), None]
        mentions = {}
        for row, suspects in self._worth_searching(said.hashes, titles.hashes, shown).items():
            own_roles = roles[edges[row] : edges[row + 1]]
            if found := self.find.search(requests[row].text, own_roles, screens[row], suspects):
                mentions[row] = found
        doubts = hearing.doubts(requests, self._read.words, self._spec) if self._spec.alternatives else None
        types = map(self._type_ids.get, map(_TYPE, shown.items), repeat(PAD))
        return Features(
            requests,
            said.words,
            said.spans,
            marks.of_tokens(mentions, screens, self._type_ids, said.words),
            mentions,
            items=shown.places.chosen(shown.of_request),
            item_types=np.fromiter(types, np.int32, len(shown.items)),
            item_names=titles.words,
            doubts=doubts,
            speech=hearing.speech_features(requests, self._spec.speech),
        )

    def batch(self, features: Features, rows: Rows) -> tuple[Batch, list[Sentence]]:
        """Also gives the sentences that the network will encode, for `sentences.remember`."""
        tokens, items = features.words.places(rows), features.items.padded(rows)
        dialogue, new = self.sentences(list(map(features.requests.__getitem__, rows.tolist())))
        heard, doubts = np.zeros((len(rows), 1), np.int32), np.zeros((len(rows), 1), np.float32)
        if features.doubts:
            places = features.doubts[0].places(rows, _MOST_HEARD)
            heard, doubts = features.doubts[0].values[places], features.doubts[1][places]
        batch = Batch(
            features.words.values.take(tokens),
            features.words.lengths[rows],
            features.marks.take(tokens),
            features.item_types.take(items),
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
        words = self._read.words(texts)
        return words.marked(self._is_word), words.marked(self._is_unknown)

    @cached_property
    def _is_unknown(self) -> NDArray[np.bool_]:
        return np.array(list(map(is_unknown_word, self._spec.words)))

    def _worth_searching(
        self, said: triage.Tokens, titles: triage.Tokens, shown: _Screens
    ) -> dict[int, list[tuple[int, str]]]:
        """The requests that may mention an item, and the titles to look for in each."""
        if not self._marks_mentions or len(shown.items) == 1:
            return {}
        screen_of_item = np.arange(len(shown.places.lengths)).repeat(shown.places.lengths)
        sizes, has_focus = shown.places.lengths[shown.of_request], np.zeros(len(shown.places.lengths), bool)
        if any(map(_FOCUSED, shown.items)):
            has_focus[screen_of_item[list(compress(count(), map(_FOCUSED, shown.items)))]] = True
        is_worth = triage.with_positions(said, sizes == 1) & (sizes > 0) | has_focus[shown.of_request]
        found: dict[int, list[tuple[int, str]]] = {row: [] for row in is_worth.nonzero()[0].tolist()}
        rows, suspects = triage.suspects(said, shown.of_request, titles, screen_of_item[shown.item_of_title])
        places = shown.item_of_title[suspects] - shown.places.starts[shown.of_request[rows]]
        for row, place, title in zip(rows.tolist(), places.tolist(), suspects.tolist(), strict=True):
            found.setdefault(row, []).append((place, shown.titles[title]))
        return found


def smallest_batch(spec: Spec) -> Batch:
    featurize = Featurizer(replace(spec, words=RESERVED_WORDS))
    return featurize.batch(featurize([Query("a")]), np.arange(1))[0]
