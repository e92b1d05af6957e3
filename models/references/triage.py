"""Which requests of a batch are worth searching for mentions, and for which names.

Most requests share nothing with their screen, and searching each name in Python would cost more than the
network. So every token carries a few hashes, and arrays find the names that share any with their request.
Some hashes are sums over letters, so that two neighbours add up to the word that they would make together.
"""

import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.arrays import Ints, ranges
from models.memo import Memo
from models.references import names, positions, spelling

Wide = NDArray[np.int64]

# Flags with the role, then hashes of the letters, the consonants, the sounds, the first sounds and the last.
COLUMNS = 6
_FLAGS = 0
_SAID, _TELLING, _COUNTS, _POINTS, _ONE_LETTER = 1, 2, 4, 8, 16
_ROLE_SHIFT = 8
_END = 5  # How many sounds at each end of a word are hashed. A slip spoils only one end.
_FEWEST_SOUNDS, _FEWEST_CONSONANTS = 3, 4  # Fewer are shared by too many words.
_COUNT_BITS, _KEY_BITS = 5, 28
_SCREEN_STEP, _SPREADS = 0x1E3779B1, np.array([0x9E3779B1, 0x85EBCA6B], np.uint32)
_MOST_TABLE_BITS = 24


class Tokens(NamedTuple):
    """Texts' tokens, end to end."""

    hashes: Ints  # [COLUMNS, tokens]
    lengths: Ints  # [texts]


def hashes(token: str, nouns: positions.Nouns) -> list[int]:
    word = spelling.spell(token)
    sound, role = names.sounds[word], positions.role(token, word, nouns)
    flags = _SAID * bool(word) + _TELLING * bool(word and word not in names.FUNCTION_WORDS)
    flags += _COUNTS * (role in positions.COUNTING_ROLES) + _POINTS * (role in positions.POINTING_ROLES)
    flags += _ONE_LETTER * (len(word) == 1) + (ord(role) << _ROLE_SHIFT)
    consonants = sound.replace("a", "")
    return [
        flags,
        # An s counts for nothing, so that a plural is its singular.
        sum(map(_LETTERS.__getitem__, word.replace("s", ""))) % 2**_KEY_BITS,
        sum(map(_CONSONANTS.__getitem__, consonants[:15])) % 2**_KEY_BITS,
        sum(map(_SOUNDS.__getitem__, sound[:15])) % 2**_KEY_BITS,
        *(_hash(end) if len(sound) >= _END else 0 for end in (sound[:_END] + ">", "<" + sound[-_END:])),
    ]


def _hash(letters: str) -> int:
    return (zlib.crc32(letters.encode(errors="replace")) ** 2 >> 16) % (1 << _KEY_BITS)


def _counting(salt: str) -> Memo[int]:
    """Letters' hashes, such that the low bits of a sum count them."""
    return Memo(lambda letter: _hash(letter + salt) << _COUNT_BITS | 1, 10_000, 1)


_LETTERS, _CONSONANTS, _SOUNDS = Memo(_hash, 10_000, 1), _counting("!"), _counting("?")


def roles(texts: Tokens) -> str:
    """Each token's, as `positions` has them."""
    return str((texts.hashes[_FLAGS] >> _ROLE_SHIFT).astype(np.uint8), "ascii")


def with_positions(requests: Tokens, can_point: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Whether each request has a word of a position, or a pronoun where `can_point` says one would do."""
    rows = np.arange(len(requests.lengths)).repeat(requests.lengths)
    found = np.zeros(len(can_point), bool)
    found[rows[requests.hashes[_FLAGS] & (_COUNTS + _POINTS * can_point)[rows] > 0]] = True
    return found


class _Keys(NamedTuple):
    values: Ints  # [kinds, tokens]; 0 where a token has none of that kind.
    texts: Wide  # [tokens]
    screens: Ints
    mixed: Ints  # The values in one row, each mixed with its screen.

    def whole(self, places: Wide) -> tuple[Wide, Wide]:
        """These keys, each joined to its screen; and their texts."""
        tokens = places % max(1, len(self.texts))
        screens = self.screens[tokens].astype(np.int64)
        return screens << _KEY_BITS | self.values.take(places), self.texts[tokens]


def suspects(
    requests: Tokens, screen_of_request: Ints, titles: Tokens, screen_of_title: Wide
) -> tuple[Wide, Wide]:
    """Each request and title on its screen that share a key, in order."""
    asked, shown = _keys(requests, screen_of_request, False), _keys(titles, screen_of_title, True)
    # Two tables of flags rule out nearly all keys, which leaves few to compare.
    (in_titles,) = (_may_be_among(shown.mixed, asked.mixed, 0) & (shown.values.ravel() > 0)).nonzero()
    (in_requests,) = _may_be_among(asked.mixed, shown.mixed[in_titles], 1).nonzero()
    (keys, rows), (title_keys, title_ids) = asked.whole(in_requests), shown.whole(in_titles)

    order = title_keys.argsort()
    firsts, ends = (title_keys[order].searchsorted(keys, side) for side in ("left", "right"))
    # A request that repeats a word would otherwise meet each title again and again.
    _, once = np.unique(
        rows * (len(order) + 1) + np.where(ends > firsts, firsts, len(order)), return_index=True
    )
    rows, firsts, counts = rows[once], firsts[once], (ends - firsts)[once]
    met = title_ids[order[ranges(firsts, counts)]]
    return np.divmod(np.unique(rows.repeat(counts) * len(titles.lengths) + met), len(titles.lengths))


def _may_be_among(keys: Ints, others: Ints, way: int) -> NDArray[np.bool_]:
    """Never wrongly false. Each `way` makes other mistakes."""
    bits = min(_MOST_TABLE_BITS, 2 + max(len(keys), len(others)).bit_length())
    table, spread = np.zeros(1 << bits, bool), _SPREADS[way]
    table[(others.view(np.uint32) * spread >> 32 - bits).astype(np.intp)] = True
    return np.asarray(table.take(keys.view(np.uint32) * spread >> 32 - bits))


_FEWEST = np.array([[_FEWEST_CONSONANTS], [_FEWEST_SOUNDS], [_FEWEST_CONSONANTS], [_FEWEST_SOUNDS + 1]], "i4")


def _keys(texts: Tokens, screens: Ints | Wide, is_title: bool) -> _Keys:
    (said,) = (texts.hashes[_FLAGS] & _SAID).astype(bool).nonzero()
    text, hashes = np.arange(len(texts.lengths)).repeat(texts.lengths)[said], texts.hashes.take(said, 1)
    flags, letters = hashes[:2]
    joins = text[1:] == text[:-1]  # With the next token.
    pairs = (hashes[1:4, :-1] + hashes[1:4, 1:]) * joins
    # The ends and the letters; consonants and sounds; the same three for a pair; and a triple's letters.
    keys = np.zeros((8 if is_title else 9, len(said)), np.int32)
    keys[:2], keys[2], keys[3:5] = hashes[4:], letters, hashes[2:4]
    keys[5:7, :-1], keys[7, :-1] = pairs[1:], pairs[0]
    keys[3:7] *= keys[3:7] & 2**_COUNT_BITS - 1 >= _FEWEST
    if is_title:  # Function words count only in a title of nothing else, such as "It".
        telling, has_telling = flags & _TELLING > 0, np.zeros(len(texts.lengths), bool)
        has_telling[text[telling]] = True
        keys *= telling | ~has_telling[text]
    else:
        keys[8, :-2] = (pairs[0, :-1] + letters[2:]) * (joins[:-1] & joins[1:])
    # A run of single letters, as in S.W.A.T., adds up to one word.
    is_letter = flags & _ONE_LETTER > 0
    if len(spelled := (is_letter[:-1] & is_letter[1:] & joins).nonzero()[0]):
        (firsts,) = (np.diff(spelled, prepend=-2) > 1).nonzero()
        keys[7, spelled[firsts]] = letters[spelled[firsts]] + np.add.reduceat(letters[spelled + 1], firsts)
    keys &= 2**_KEY_BITS - 1
    own = screens.astype(np.int32)[text]
    return _Keys(keys, text, own, (keys + own * _SCREEN_STEP).ravel())
