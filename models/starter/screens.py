"""Generated screens, and their names as people say them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from models import tokenizer
from models.references import numbers, spelling
from models.schema import Item
from models.starter.wording import Dice, load

_SIZES = (1, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 5, 5, 6, 6, 8, 10, 12, 20)
_IN_FULL = {"dr": "doctor", "mr": "mister", "st": "saint", "vs": "versus", "vol": "volume", "&": "and"}
_RESPELLINGS = [
    ("ph", "f"),
    ("ck", "k"),
    ("ee", "ea"),
    ("oo", "u"),
    ("y", "ie"),
    ("ll", "l"),
    ("er", "a"),
    ("o", "u"),
    ("t", "d"),
    ("m", "n"),
]


class Type(NamedTuple):
    """One entry of catalogue.toml."""

    entity: str
    item_type: str
    nouns: str
    made: str
    verbs: str = ""
    known: str = ""
    shared: str = ""


class Screens:
    def __init__(self, titles: Sequence[str], dice: Dice) -> None:
        """`titles` could be of any type, so that the screen has to settle them."""
        self.types = [Type(entity, **entry) for entity, entry in load("catalogue.toml").items()]
        self._titles, self._dice = titles, dice

    def title(self) -> str:
        return self._dice.choice(self._titles)

    def lookalike(self) -> str:
        return self._dice.pick(load("wordings.toml")["names"]["lookalikes"])

    def name(self, kind: Type) -> str:
        dice = self._dice
        if dice.chance(0.06):
            return self.lookalike()
        if dice.chance(0.35 if kind.verbs else 0.1):
            return self.title()
        if dice.chance(0.5 if kind.verbs else 0.2):
            # Some of another type's, so that what is showing counts for more than what is known.
            source = dice.choice(self.types[:3]) if kind.verbs and dice.chance(0.3) else kind
            return dice.pick(
                source.shared if dice.chance(0.25) and source.shared else source.known or source.shared
            )
        return re.sub("@", lambda _: self.title(), dice.pick(kind.made))

    def screen(self, kind: Type, mixed: bool = False) -> tuple[list[Item], int]:
        """Items, and the index of one of this type."""
        dice = self._dice
        size = dice.randint(21, 100) if dice.chance(0.004) else max(dice.choice(_SIZES), 1 + mixed)
        target = dice.randrange(size)
        kinds = [kind, *dice.sample(self.types, dice.randint(1, 3) if mixed else 0)]
        shown = [kind if n == target else dice.choice(kinds) for n in range(size)]
        items = [Item(f"i{n}", each.item_type, self.name(each)) for n, each in enumerate(shown)]
        if size > 1 and dice.chance(0.12):  # A series.
            first, second = dice.sample(range(size), 2)
            sequel = f"{items[first].name} {dice.pick('2|II|3|Returns|Part Two|and the Lost City')}"
            items[second] = replace(items[second], name=sequel)
        if dice.chance(0.15):
            focus = dice.randrange(size)
            items[focus] = replace(items[focus], focused=True)
        return items, target

    def spoken(self, name: str) -> str:
        """As a recogniser might write it."""
        dice = self._dice
        if dice.chance(0.25):
            return name
        words = [self._in_words(token) for token in tokenizer.tokens(name.replace("'", ""))]
        said = " ".join(filter(tokenizer.is_word, words)) or name
        if dice.chance(0.15):
            said = said.removeprefix("the ")
        if dice.chance(0.04):
            return said.replace(" ", "", 1)
        if dice.chance(0.05) and len(said) > 5:
            at = dice.randint(2, len(said) - 3)
            return " ".join(f"{said[:at]} {said[at:]}".split())
        if dice.chance(0.14) and (possible := [pair for pair in _RESPELLINGS if pair[0] in said]):
            return said.replace(*dice.choice(possible), 1)
        return said

    def part_of(self, name: str) -> str:
        """A few neighbouring words of it, or two that are apart."""
        dice, words = self._dice, name.split()
        if len(words) > 2 and dice.chance(0.2):
            return " ".join(words[at] for at in sorted(dice.sample(range(len(words)), 2)))
        size = min(dice.choice([1, 1, 1, 2, 2, 3]), max(1, len(words) - 1))
        at = dice.randint(0, len(words) - size)
        return " ".join(words[at : at + size])

    def _in_words(self, token: str) -> str:
        if self._dice.chance(0.4):
            return "and" if token == "&" else token
        if token.isascii() and token.isdigit() and len(token) <= 4:
            parts = (token[:2], token[2:]) if len(token) == 4 else (token,)
            return " ".join(numbers.cardinal(int(part), " ") for part in parts if int(part))
        return _IN_FULL.get(token) or (spelling.spell(token) if token in ("ii", "iii", "iv") else token)
