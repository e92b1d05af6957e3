"""Which requests of a batch are worth searching for mentions, and for which names.

Most requests share nothing with their screen, and searching each name in Python would cost more than the
network. So every token carries a few hashes, and one sort finds the names that share any with their request.
Some hashes are sums over letters, so that two neighbours add up to the word that they would make together.
"""

import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.references import names, positions, spelling

Ints = NDArray[np.int32]
Wide = NDArray[np.int64]

COLUMNS = 6  # Flags, then hashes of the letters, the consonants, the sounds, the first sounds and the last.
_FLAGS = 0
_SAID, _TELLING, _COUNTS, _POINTS, _ONE_LETTER = 1, 2, 4, 8, 16
_END = 5  # How many sounds at each end of a word are hashed. A slip spoils only one end.
_FEWEST_SOUNDS, _FEWEST_CONSONANTS = 3, 4  # Fewer are shared by too many words.
_COUNT_BITS, _KEY_BITS = 5, 28


class Tokens(NamedTuple):
    """Texts' tokens, end to end."""

    hashes: Ints  # [tokens, COLUMNS]
    lengths: Ints  # [texts]


def hashes(token: str, nouns: positions.Nouns) -> list[int]:
    word = spelling.spell(token)
    sound, role = spelling.sound(word), positions.role(token, word, nouns)
    flags = _SAID * bool(word) + _TELLING * bool(word and word not in names.FUNCTION_WORDS)
    flags += _COUNTS * (role in positions.COUNTING_ROLES) + _POINTS * (role in positions.POINTING_ROLES)
    flags += _ONE_LETTER * (len(word) == 1)
    consonants = sound.replace("a", "")
    return [
        flags,
        # An s counts for nothing, so that a plural is its singular.
        sum(_hash(letter) for letter in word if letter != "s") % 2**_KEY_BITS,
        _counted(consonants[:15], "!"),
        _counted(sound[:15], "?"),
        *(_hash(end) if len(sound) >= _END else 0 for end in (sound[:_END] + ">", "<" + sound[-_END:])),
    ]


def _counted(letters: str, salt: str) -> int:
    """A sum over the letters, whose low bits count them."""
    return int(sum(_hash(letter + salt) << _COUNT_BITS | 1 for letter in letters) % 2**_KEY_BITS)


def _hash(letters: str) -> int:
    return (zlib.crc32(letters.encode(errors="replace")) ** 2 >> 16) % (1 << _KEY_BITS)


def with_positions(requests: Tokens, can_point: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Whether each request has a word of a position, or a pronoun where `can_point` says one would do."""
    rows = np.repeat(np.arange(len(requests.lengths)), requests.lengths)
    found = np.zeros_like(can_point)
    found[rows[requests.hashes[:, _FLAGS] & (_COUNTS + _POINTS * can_point)[rows] > 0]] = True
    return found


def suspects(requests: Tokens, titles: Tokens, row_of_title: Wide) -> Wide:
    """The titles that share a hash with their request, in order. `row_of_title` never falls."""
    rows, keys = _keys(requests, is_title=False)
    title_ids, title_keys = _keys(titles, is_title=True)
    title_rows = row_of_title[title_ids]
    firsts = row_of_title.searchsorted(np.arange(len(requests.lengths)))
    owner_bits = int(np.bincount(row_of_title).max()).bit_length()
    # Sorted, a request's key comes just before its titles' that equal it. Owner 0 is the request.
    entries = np.concatenate(
        [
            (rows << _KEY_BITS | keys) << owner_bits,
            (title_rows << _KEY_BITS | title_keys) << owner_bits | title_ids - firsts[title_rows] + 1,
        ]
    )
    entries.sort()
    shared, owners = entries >> owner_bits, entries & 2**owner_bits - 1
    hits = np.flatnonzero((np.maximum.accumulate(np.where(owners, -1, shared)) == shared) & (owners > 0))
    return np.unique(firsts[shared[hits] >> _KEY_BITS] + owners[hits] - 1)


def _keys(texts: Tokens, is_title: bool) -> tuple[Wide, Wide]:
    """Each key, and the text that has it."""
    said = np.flatnonzero(texts.hashes[:, _FLAGS] & _SAID)
    text = np.repeat(np.arange(len(texts.lengths)), texts.lengths)[said]
    flags, letters, consonants, sounds, *ends = np.pad(texts.hashes[said].T, ((0, 0), (0, 2)))
    joins = np.append(text[1:] == text[:-1], [False, False])[: len(text) + 1]  # With the next token.
    two, two_consonants, two_sounds = ((h[:-2] + h[1:-1]) * joins[:-1] for h in (letters, consonants, sounds))
    counted = [
        (sounds[:-2], _FEWEST_SOUNDS),
        (two_sounds, _FEWEST_SOUNDS + 1),
        (consonants[:-2], _FEWEST_CONSONANTS),
        (two_consonants, _FEWEST_CONSONANTS),
    ]
    telling_enough = [sums * (sums & 2**_COUNT_BITS - 1 >= fewest) for sums, fewest in counted]
    keys = np.stack([letters[:-2], two, *telling_enough, *(end[:-2] for end in ends)])
    if is_title:  # Function words count only in a title of nothing else, such as "It".
        telling = flags & _TELLING > 0
        has_telling = np.bincount(text, telling[:-2], len(texts.lengths)) > 0
        keys *= telling[:-2] | ~has_telling[text]
    else:
        keys = np.vstack([keys, (two + letters[2:]) * (joins[:-1] & joins[1:])])
    # A run of single letters, as in S.W.A.T., adds up to one word.
    is_letter = flags & _ONE_LETTER > 0
    if len(spelled := np.flatnonzero(is_letter[:-2] & is_letter[1:-1] & joins[:-1])):
        firsts = np.flatnonzero(np.diff(spelled, prepend=-2) > 1)
        keys[1, spelled[firsts]] = letters[spelled[firsts]] + np.add.reduceat(letters[spelled + 1], firsts)
    kinds, tokens = np.nonzero(keys)
    return text[tokens], keys[kinds, tokens].astype(np.int64) % 2**_KEY_BITS
