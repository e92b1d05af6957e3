"""Where a request points at an item without naming it: "the second book", "number 4", "this one".

Each token has a role, written as one letter, so that a phrase is a short pattern over the request's roles.
"""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from models.memo import Memo
from models.references import numbers
from models.references.mentions import Kind, Mention
from models.schema import Item

Nouns = Mapping[str, Sequence[str]]  # The item types that a word names: "film" is Onscreen_Movie.

THE, NOUN, OTHER, SILENT = "e", "k", ".", "_"
_MISHEARD = {"to": 2, "too": 2, "for": 4, "fore": 4, "won": 1, "ate": 8, "tree": 3, "free": 3, "sex": 6}
_WORDS = {
    "1": "one",
    "2": "to",
    "z": " ".join(_MISHEARD.keys() - {"to"}),
    "t": " ".join(numbers.TENS),
    "h": "hundred",
    "y": "thousand thousandth million millionth 000",
    "o": "forth",
    "p": "top topmost left leftmost",
    "l": "last final bottom bottommost end rightmost",
    "g": "right",  # A position only in "the right" and "from right".
    "q": "penultimate",
    "m": "middle center centre",
    "x": "next",
    "v": "previous",
    "f": "from",
    "u": "but",
    "b": "before above",
    "a": "after below under underneath following",
    "n": "number #",
    "r": "option result item choice entry thing selection position listing suggestion",
    "d": "this that highlighted selected current focused",
    "i": "it",
    THE: "the",
}
_ROLES = {word: role for role, words in _WORDS.items() for word in words.split()}
# Every phrase has one of the first, or is a pronoun.
COUNTING_ROLES, POINTING_ROLES = frozenset("c1thoplgqmxvnrk"), frozenset("di")
_ORDINAL, _CARDINAL = "(?:t_?|[c1]h_?)?o", "(?:[c1]h(?:_?t?[c1])?|t_?[c1]|[c1]t[c1]?|[c1th])(?:_?y)?"
_PHRASE = re.compile(
    rf"""
    (?![._][^1])  # Only to save time: no phrase begins so.
    (?: (?: (?P<back>{_ORDINAL}|x)(?P<back_noun>[1rk])?_?[f2]_?e?l | (?P<short>o)_?l | (?P<before>1)be?l
      | (?P<count>{_CARDINAL})fe?l | lu(?P<but>{_CARDINAL})
      | (?P<rank>{_ORDINAL}|[plqmxv]|(?<=1)[ab](?=_*$))
    )(?P<tail>_?(?P<noun>[1rk.]))?(?:fe?p)?
    | (?P<counted>k)?(?:r?n_?|r)(?P<number>{_CARDINAL}|[2z])
    | (?P<numbered>k)(?P<index>{_CARDINAL})(?<!1)
    | (?P<bare>{_CARDINAL})(?<!^1)(?<![^t_h]1) | ^[^d]?(?P<one>1)_*$
    | d(?P<pointed>[1rk])? | i | e(?P<the>k) )
    """,
    re.VERBOSE,
)
_NOUN_PARTS = ("back_noun", "noun", "counted", "numbered", "pointed", "the")
# By the group that holds the number: the mention's kind, which way it counts, and what it adds.
_COUNTS = {
    "back": (Kind.POSITION, -1, 0),  # second to last
    "short": (Kind.POSITION, -1, 0),  # second last
    "count": (Kind.POSITION, -1, 0),  # two from the bottom
    "before": (Kind.POSITION, -1, 1),  # one before the last
    "but": (Kind.POSITION, -1, 1),  # last but one
    "number": (Kind.POSITION, 1, 0),
    "index": (Kind.NUMBERED, 1, 0),
    "bare": (Kind.NUMBER, 1, 0),
    "one": (Kind.NUMBER, 1, 0),  # Only in a request as short as "play one".
}
_VALUES = numbers.CARDINALS | numbers.ORDINALS | _MISHEARD | {"forth": 4, "next": 2}
_RELATIVE = re.compile(r"[1rk][.gdx]{0,3}(?P<way>[ab])e?$")
_TYPE_WORD = re.compile(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+")


def role(token: str, spelling: str, nouns: Nouns) -> str:
    if token in _ROLES:
        return _ROLES[token]
    if spelling in numbers.CARDINALS:
        return "c"
    if spelling in numbers.ORDINALS:
        return "o"
    return NOUN if spelling in nouns else OTHER if spelling else SILENT


@lru_cache(1024)
def type_noun(item_type: str) -> str:
    """The last word of a type's name: "screening" for Onscreen_MovieScreening."""
    return "".join(_TYPE_WORD.findall(item_type)[-1:]).casefold()


class Phrase(NamedTuple):
    first: int
    last: int
    part: str  # The name of the pattern's group that says which item; empty for a pronoun.
    tokens: slice  # That group's.
    noun: int | None
    guess: int | None  # The token after a position. It belongs if a type on screen has that name.


def _parse(roles: str) -> tuple[Phrase, ...]:
    found = []
    for match in _PHRASE.finditer(roles.replace("eg", "el").replace("fg", "fl")):
        start = match.start
        part = next(filter(match.group, ("rank", *_COUNTS)), "")
        noun = next(map(start, filter(match.group, _NOUN_PARTS)), None)
        first, last = start("the" if match["the"] else 0), match.end() - 1
        if part == "one":
            first = last = start(part)
        guess = start("noun") if match["noun"] == OTHER else None
        if guess is not None:
            noun, last = start("back_noun") if match["back_noun"] else None, start("tail") - 1
        found.append(Phrase(first, last, part, slice(*match.span(part or 0)), noun, guess))
    return tuple(found)


phrases = Memo(_parse, 20_000, 32)  # By a request's roles, which recur far more than its words do.


def resolve(
    phrase: Phrase, roles: str, words: Sequence[str], screen: Sequence[Item], nouns: Nouns
) -> Mention | None:
    first, last, part, tokens, noun, guess = phrase
    types = None if noun is None else nouns.get(words[noun])
    if guess is not None and (named := [i.type for i in screen if type_noun(i.type) == words[guess]]):
        types, noun, last = named, guess, guess
    among = [n for n, item in enumerate(screen) if item.type in types] if types else range(len(screen))
    if not part:
        pointed = tuple([n for n in among if screen[n].focused] or among)
        return Mention(first, last, Kind.POINTING, pointed) if types or len(pointed) == 1 else None
    said = "".join(words[tokens])
    if part == "rank":
        kind = Kind.ORDINAL if noun is None else Kind.POSITION
        return Mention(first, last, kind, ranked(said, roles[tokens], among, screen))
    kind, way, skipped = _COUNTS[part]
    return Mention(first, last, kind, nth(value(said) + skipped, among[::way]))


def value(word: str) -> int:
    """0 for what is no position."""
    return _VALUES.get(word, 0)


def nth(n: int, among: Sequence[int]) -> tuple[int, ...]:
    return tuple(among[n - 1 : n]) if n > 0 else ()


def ranked(word: str, role: str, among: Sequence[int], screen: Sequence[Item]) -> tuple[int, ...]:
    if role in ("x", "v", "a", "b"):  # "Next" and "the one above" count from the focus.
        focus = next((n for n, index in enumerate(among, start=1) if screen[index].focused), None)
        return nth(focus + (1 if role in ("x", "a") else -1), among) if focus else ()
    middle = (len(among) + 1) // 2 if len(among) % 2 else 0
    fixed = {"p": 1, "l": len(among), "g": len(among), "q": len(among) - 1, "m": middle}
    return nth(fixed.get(role, value(word)), among)


def step(roles_before: str) -> int:
    """1 if these roles end in "the one after", -1 for "the one before", else 0."""
    relative = roles_before.endswith(("a", "b", "ae", "be")) and _RELATIVE.search(roles_before)
    return 0 if not relative else 1 if relative["way"] == "a" else -1
