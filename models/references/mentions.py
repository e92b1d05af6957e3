"""A run of tokens that could point at an item."""

from enum import IntEnum
from typing import NamedTuple


class Kind(IntEnum):
    """Of two mentions of the same words, the earlier kind wins. Bundles depend on these values."""

    NAME = 1  # A whole name or alias.
    POSITION = 2  # "second one", "number two", "last book"
    POINTING = 3  # "this one", "it", "the book"
    ORDINAL = 4  # "second" alone, which may be a date.
    NUMBER = 5  # "two" alone, which may be anything.
    LIKE_NAME = 6  # Sounds like a whole name.
    MOST_OF_NAME = 7
    PART_OF_NAME = 8
    NUMBERED = 9  # "book two"
    FOCUS = 10  # Nothing was mentioned, but an item has the focus.


NAMING = frozenset({Kind.NAME, Kind.LIKE_NAME, Kind.MOST_OF_NAME, Kind.PART_OF_NAME})
COUNTING = frozenset({Kind.POSITION, Kind.ORDINAL, Kind.NUMBER, Kind.NUMBERED})


class Mention(NamedTuple):
    first: int  # Tokens, both included.
    last: int
    kind: Kind
    items: tuple[int, ...]  # Indices on the screen. Empty for a position past its end; several for a tie.
