"""A dialogue's sentences as arrays.

A request has a fixed number of places for sentences, latest first: its prompt, the utterance before that,
the prompt before that, and so on. A sentence's vector depends on nothing else, so it is encoded in the
first batch that has it, and handed to the network in the later ones.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from models.arrays import PAD, Halves, Ints, Ragged
from models.bundle import Spec
from models.features.encodings import Encodings, Sentence
from models.memo import weakly
from models.schema import Act, Prompt, Request

SENTENCE_TOKENS = 32  # Of a longer one, the first and the last half of these are read.
ACT_GROUPS = 8  # A prompt's acts are grouped by slot.
GROUP_IDS = 4  # The slot, and up to three types.
NO_SLOT, UNKNOWN_ACT, FIRST_ACT = 1, 2, 3

_SENTENCES_OF, _PROMPT, _EARLIER = attrgetter("text", "prompt"), attrgetter("prompt"), attrgetter("earlier")
_NO_ACTS = np.zeros((1, 1, GROUP_IDS), np.int32)


class Sentences(NamedTuple):
    """The dialogue's part of a `Batch`."""

    asked: Ints  # [rows, tokens]: the prompt. One token wide only where no row has any.
    said: Ints  # [new sentences, tokens]; the first is padding.
    acts: Ints  # [new sentences, groups, ids]
    new: Ints  # [rows, places]: indices into those two.
    known: Halves  # [rows, places, width]; 0 where the sentence is new or there is none.


_NO_DIALOGUE = Sentences(
    np.zeros((1, 1), np.int32),
    np.zeros((1, 1), np.int32),
    np.zeros((1, 1, 1), np.int32),
    np.zeros((1, 1), np.int32),
    np.zeros((1, 1, 1), np.float16),
)


class SentenceReader:
    def __init__(self, spec: Spec, words_of: Callable[[Sequence[str]], Ragged]) -> None:
        self._places, self._turns, self._words_of = spec.sentences, spec.turns, words_of
        self._width, self._encodings = spec.widths.sentence, Encodings(spec.widths.sentence)
        self.remember = self._encodings.remember
        self._act_ids = {name: index for index, name in enumerate(spec.acts, start=FIRST_ACT)}
        self._grouped = functools.lru_cache(2048)(weakly(self._group))

    def __call__(self, requests: Sequence[Request]) -> tuple[Sentences, list[Sentence]]:
        """Also gives the new sentences, for `remember`."""
        if not self._places:
            return _NO_DIALOGUE, []
        if not (any(map(_PROMPT, requests)) or any(map(_EARLIER, requests))):
            nothing = np.zeros((len(requests), self._places), np.int32)
            known = np.zeros((*nothing.shape, self._width), np.float16)
            return Sentences(nothing[:, :1].copy(), _NO_DIALOGUE.said, _NO_ACTS, nothing, known), [None]
        sentences = list(chain.from_iterable(map(self._in_places, requests)))
        known, missing = self._encodings.recall(sentences)
        numbers: dict[Sentence, int] = {None: PAD}
        indices = np.zeros(len(sentences), np.int32)
        indices[missing] = [numbers.setdefault(sentences[place], len(numbers)) for place in missing]
        new = list(numbers)
        prompts = [numbers.setdefault(request.prompt, len(numbers)) for request in requests]
        said, shape = self._said(list(numbers)), (len(requests), self._places)
        arrays = (
            _two_wide(_trimmed(said[prompts])),
            _trimmed(said[: len(new)]),
            self._acts(new),
            indices.reshape(shape),
        )
        return Sentences(*arrays, known.reshape(*shape, -1)), new

    def _in_places(self, request: Request) -> list[Sentence]:
        sentences: list[Sentence] = [request.prompt]
        if request.earlier:
            sentences += chain.from_iterable(map(_SENTENCES_OF, request.earlier[: -self._turns : -1]))
        return sentences + [None] * (self._places - len(sentences))

    def _said(self, sentences: Sequence[Sentence]) -> Ints:
        words = self._words_of([s.text if isinstance(s, Prompt) else s or "" for s in sentences])
        places = words.places(np.arange(len(sentences)), SENTENCE_TOKENS)
        places[:, SENTENCE_TOKENS // 2 :] += (words.lengths[:, None] - SENTENCE_TOKENS).clip(0)
        return words.values[places]

    def _acts(self, sentences: Sequence[Sentence]) -> Ints:
        packed = [self._grouped(s.acts if isinstance(s, Prompt) else None) for s in sentences]
        acts = np.frombuffer(b"".join(packed), np.int32).reshape(len(sentences), ACT_GROUPS, GROUP_IDS)
        return _trimmed(acts)

    def _group(self, acts: tuple[Act, ...] | None) -> bytes:
        """Sorted, so that neither the order of the acts nor a repeat changes anything."""
        groups: dict[str, set[int]] = defaultdict(set)
        for act in (acts or ()) if self._act_ids else ():
            groups[slot_name(act.slot) if act.slot else ""].add(
                self._act_ids.get(type_name(act.type), UNKNOWN_ACT)
            )
        rows = sorted(
            [self._act_ids.get(slot, UNKNOWN_ACT) if slot else NO_SLOT, *sorted(types)][:GROUP_IDS]
            for slot, types in groups.items()
        )
        packed = np.zeros((ACT_GROUPS, GROUP_IDS), np.int32)
        for row, ids in zip(packed, rows, strict=False):
            row[: len(ids)] = ids
        return packed.tobytes()


def _trimmed(ids: Ints) -> Ints:
    """Without the columns that are all padding."""
    return ids[:, : max(1, ids.reshape(*ids.shape[:2], -1).any((0, 2)).sum())].copy()


def _two_wide(asked: Ints) -> Ints:
    return np.pad(asked, ((0, 0), (0, 1))) if asked.shape[1] == 1 and asked.any() else asked


def type_name(act_type: str) -> str:
    """As in `Spec.acts`."""
    return f"type {act_type.casefold()}"


def slot_name(slot: str) -> str:
    return f"slot {slot.casefold()}"
