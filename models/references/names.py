"""Where a request says an item's name: whole, nearly, or in part.

Names are compared with their spaces taken out, so "spider man" is "Spiderman", but a match must begin and
end with one of the request's tokens.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from models import tokenizer
from models.memo import Memo
from models.references import numbers, spelling
from models.references.mentions import Kind

NAME_LENGTH = 200  # How many of a name's characters count.
_TELLING_SOUND = 4  # Letters. Shorter sounds are shared by too many words to identify part of a name.
_SOUNDS_A_SLIP = 6  # A name may be misheard by one sound in so many,
_MOST_SLIPS = 2  # up to this.
FUNCTION_WORDS = frozenset(
    "the and a an i it its is are was be am of to in on at for from by with or but as so if my me you your "
    "we us our he she his her they them this that there what do can will would not no up one "
    "s t d m ll re ve".split()
)

_DIVISIONS = ("pt", "vol", "ch", "ep")  # As `spelling` has "part" and the like.

Span = tuple[int, int]  # First and last token.


class Match(NamedTuple):
    span: Span
    kind: Kind
    letters: int  # How much of the name was said, anywhere in the request.


class EndToEnd:
    """Tokens end to end, and where each begins and ends."""

    def __init__(self, tokens: Sequence[str], merge: bool = False) -> None:
        """`merge` joins them as `merged` does."""
        self.tokens = tokens
        self.starts: dict[int, int] = {}
        self.ends: dict[int, int] = {}
        text = ""
        for index, token in enumerate(tokens):
            if token:
                text = merged((text, token)) if merge else text + token
                self.starts.setdefault(len(text) - len(token), index)
                self.ends[len(text)] = index
        self.text = text

    def find(self, letters: str) -> Iterator[Span]:
        at = self.text.find(letters)
        while at >= 0:
            if at in self.starts and (end := at + len(letters)) in self.ends:
                yield self.starts[at], self.ends[end]
            at = self.text.find(letters, at + 1)


class _Name(NamedTuple):
    wholes: list[str]  # Each way to say all of it.
    sound: str
    parts: set[str]  # Each way to say one word, or two neighbours as one.
    part_sounds: set[str]
    before_number: set[str]  # The "story" of Toy Story 3.
    begins_with_the: bool


class _Piece(NamedTuple):
    """Of a name, between spaces."""

    readings: list[list[str]]  # For each token.
    words: list[str]  # The likeliest readings that are not silent.
    parts: tuple[str, ...]  # Each way to say one word.
    sound: str
    part_sounds: tuple[str, ...]


def _study_piece(piece: str) -> _Piece:
    readings = list(map(spelling.readings, tokenizer.tokens(piece)))
    words = [word for word, *_ in readings if word]
    plurals = [word[:-1] if word.endswith("s") else word + "s" for word in words if len(word) > 2]
    heard = [sounds[word] for word in words]
    parts = tuple({*chain.from_iterable(readings), *plurals} - {""})
    return _Piece(readings, words, parts, merged(heard), tuple(s for s in heard if len(s) >= _TELLING_SOUND))


def _study(name: str) -> _Name:
    pieces = list(map(_pieces.__getitem__, name.split()))
    words = [word for piece in pieces for word in piece.words]
    wholes = spelling.combinations([reading for piece in pieces for reading in piece.readings])
    if words[:1] in (["a"], ["an"]):
        wholes.append("".join(words[1:]))
    return _Name(
        wholes=list(filter(None, wholes)),
        sound=merged([piece.sound for piece in pieces]),
        parts={part for piece in pieces for part in piece.parts}.union(map("".join, pairwise(words))),
        part_sounds={sound for piece in pieces for sound in piece.part_sounds},
        before_number={
            word
            for word, after in pairwise(w for w in words if w not in _DIVISIONS)
            if after in numbers.CARDINALS
        },
        begins_with_the=name[:4].casefold() == "the ",
    )


_pieces = Memo(_study_piece, 20_000, 32)
sounds = Memo(spelling.sound, 50_000, 32)
_names = Memo(_study, 2_000, NAME_LENGTH)


def merged(heard: Iterable[str]) -> str:
    """End to end, with a sound written once where it ends one and begins the next."""
    text = ""
    for sound in heard:
        text += sound[1:] if text[-1:] == sound[:1] else sound
    return text


def may_match(name: str, spelled: str, heard: str) -> bool:
    """False only where `matches` would find nothing, as it does for most names that triage lets through."""
    sound = []
    for piece in map(_pieces.__getitem__, name[:NAME_LENGTH].split()):
        for part in piece.parts:
            if part in spelled:
                return True
        for part in piece.part_sounds:
            if part in heard:
                return True
        sound.append(piece.sound)
    return _may_be_alike(merged(sound), heard)


def _slips(sound: str) -> int:
    return min(len(sound) // _SOUNDS_A_SLIP, _MOST_SLIPS)


def _may_be_alike(sound: str, heard: str) -> bool:
    """Cut into one more stretch than it may have slips, a sound keeps one of them whole."""
    size, stretches = len(sound), _slips(sound) + 1
    return size >= 3 and any(
        sound[n * size // stretches : (n + 1) * size // stretches] in heard for n in range(stretches)
    )


def matches(name: str, spelled: EndToEnd, heard: EndToEnd, after_the: Sequence[bool]) -> list[Match]:
    """The whole name if it was said; otherwise whatever was said that is like it or in it."""
    studied = _names[name[:NAME_LENGTH]]
    if not studied.wholes:
        return []
    size = len(studied.wholes[0])
    kind, spans = Kind.NAME, [span for whole in studied.wholes for span in spelled.find(whole)]
    if not spans:
        kind, spans = Kind.LIKE_NAME, _alike(studied.sound, spelled.tokens, heard)
    if not spans:
        return _parts(studied, spelled, heard)
    return [
        Match((first - (studied.begins_with_the and after_the[first]), last), kind, size)
        for first, last in spans
    ]


def _alike(sound: str, words: Sequence[str], heard: EndToEnd) -> list[Span]:
    """The one run of tokens that sounds most like the name, if any is close."""
    if not _may_be_alike(sound, heard.text):
        return []
    slips = _slips(sound)
    close = sorted(
        (distance, first, heard.ends[end])
        for start, first in heard.starts.items()
        for end in range(start + len(sound) - slips, start + len(sound) + slips + 1)
        if end in heard.ends and (distance := Levenshtein.distance(sound, heard.text[start:end])) <= slips
    )
    for distance, first, last in close:
        said = list(filter(None, words[first : last + 1]))
        another_number = distance and any(w in numbers.CARDINALS and sounds[w] not in sound for w in said)
        if not another_number and not FUNCTION_WORDS.issuperset(said):
            return [(first, last)]
    return []


def _is_of_another_number(name: _Name, words: Sequence[str], last: int) -> bool:
    """Whether a run that ends at `last` goes on to a number where the name has a different one."""
    before = next((word for word in words[last::-1] if word and word not in _DIVISIONS), "")
    after = next((word for word in words[last + 1 :] if word and word not in _DIVISIONS), "")
    return before in name.before_number and after in numbers.CARDINALS and after not in (*name.parts, "one")


def _parts(name: _Name, spelled: EndToEnd, heard: EndToEnd) -> list[Match]:
    """Each run of the name's words, without function words at its ends."""
    spans = [span for part in name.parts if part in spelled.text for span in spelled.find(part)]
    spans += [span for sound in name.part_sounds if sound in heard.text for span in heard.find(sound)]
    words = spelled.tokens
    runs: list[list[int]] = []
    for index in sorted({index for first, last in spans for index in range(first, last + 1) if words[index]}):
        if not runs or any(words[runs[-1][-1] + 1 : index]):
            runs.append([])
        runs[-1].append(index)
    found, letters = [], 0
    for run in runs:
        if telling := [index for index in run if words[index] not in FUNCTION_WORDS]:
            if _is_of_another_number(name, words, run[-1]):
                return []
            found.append((telling[0], telling[-1]))
            letters += sum(len(words[index]) for index in run)
    kind = Kind.MOST_OF_NAME if 2 * letters >= len(name.wholes[0]) else Kind.PART_OF_NAME
    return [Match(span, kind, letters) for span in found]
