"""Many texts to arrays with an entry for each token.

Most pieces of text between spaces recur, so each is tokenized once and kept as packed rows. A batch's texts
are joined and looked up in one call, and no Python runs for a text or a token that is known.
"""

import re
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from models import tokenizer
from models.arrays import PAD, Ints, Ragged, Rows
from models.bundle import Spec
from models.features.pieces import Pieces
from models.memo import Memo, weakly
from models.references import triage

RESERVED_WORDS = ("<pad>", "<word>", "<number>", "<symbol>")
UNKNOWN_WORD, UNKNOWN_NUMBER, UNKNOWN_SYMBOL = range(1, len(RESERVED_WORDS))

_DIGIT = re.compile(r"\d")
_NEW_TEXT, _NEW_TEXT_ID = "\0", -1  # A piece that goes before each text, and the id in its row.
# A row opens with the piece's length and its space, if it is the piece's first, and then how far before the
# next piece its token starts and ends. A piece with no token has one row of padding.
_PLACE = struct.Struct("3i")
_TOKEN = struct.Struct(f"{1 + triage.COLUMNS}i")  # Its id and its hashes.
_COLUMNS = (_PLACE.size + _TOKEN.size) // 4


class Texts(NamedTuple):
    words: Ragged
    hashes: triage.Tokens
    spans: Ints  # [2, tokens]: where each starts and ends in its text.


def shape(token: str) -> str:
    """The vocabulary's entry for unknown words that end like this one, or have its pattern of digits."""
    return "<word>" + _DIGIT.sub("0", token)[-4 if token[:1].isdigit() else -3 :]


class Lexicon:
    def __init__(self, spec: Spec) -> None:
        self._nouns = spec.targets.nouns
        self._ids = dict(zip(spec.words, range(len(spec.words)), strict=True))
        self._tokens = Memo(weakly(self._pack_token), 50_000, 32)
        self._pieces = Pieces(weakly(self._pack_piece), _COLUMNS)

    def __call__(self, texts: Sequence[str]) -> Texts:
        rows, tokens, beginnings, lengths = self._rows(texts)
        ends, columns = rows[:, 0].cumsum(dtype=np.int32), np.ascontiguousarray(rows.take(tokens, 0).T)
        spans = ends[tokens] - ends[beginnings].repeat(lengths) - columns[1:3]
        return Texts(Ragged.from_lengths(columns[3], lengths), triage.Tokens(columns[4:], lengths), spans)

    def words(self, texts: Sequence[str]) -> Ragged:
        rows, tokens, _, lengths = self._rows(texts)
        return Ragged.from_lengths(rows[tokens, 3], lengths)

    def _rows(self, texts: Sequence[str]) -> tuple[Ints, Rows, Rows, Ints]:
        """Every row; which are tokens; which begin a text; and how many tokens each text has."""
        joined = f" {_NEW_TEXT} ".join(["", *texts, ""])
        if joined.count(_NEW_TEXT) > len(texts) + 1:  # To the tokenizer, all control characters are alike.
            return self._rows([text.replace(_NEW_TEXT, "\1") for text in texts])
        rows = self._pieces.rows(joined)
        ids = rows[:, 3].copy()
        (tokens,), (beginnings,) = (ids > PAD).nonzero(), (ids == _NEW_TEXT_ID).nonzero()
        before = tokens.searchsorted(beginnings).astype(np.int32)
        return rows, tokens, beginnings[:-1], before[1:] - before[:-1]

    def _pack_piece(self, piece: str) -> bytes:
        size, rows = len(piece) + 1, list[bytes]()
        for start, end in tokenizer.spans(piece):
            token = self._tokens[tokenizer.normalise(piece[start:end])]
            rows.append(_PLACE.pack(0 if rows else size, size - start, size - end) + token)
        blank = _NEW_TEXT_ID if piece == _NEW_TEXT else PAD
        return b"".join(rows) or _PLACE.pack(size, 0, 0) + _TOKEN.pack(blank, *[0] * triage.COLUMNS)

    def _pack_token(self, token: str) -> bytes:
        known = self._ids.get
        return _TOKEN.pack(
            known(token) or known(shape(token)) or _unknown(token), *triage.hashes(token, self._nouns)
        )


def is_unknown_word(entry: str) -> bool:
    """Whether the vocabulary's entry stands for words that it lacks, other than numbers."""
    return entry.startswith(RESERVED_WORDS[UNKNOWN_WORD]) and "0" not in entry


def _unknown(token: str) -> int:
    if not tokenizer.is_word(token):
        return UNKNOWN_SYMBOL
    return UNKNOWN_NUMBER if token[0].isdigit() else UNKNOWN_WORD
