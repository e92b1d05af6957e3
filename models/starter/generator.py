"""Generated requests about a screen, labelled as the starter model's labels require."""

import itertools
import random
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from models.examples import Example, LabelledSpan
from models.referents import CARDINALS, ORDINALS, item_type
from models.schema import Item

THING = "Thing"

_CHOOSE = (
    "select|select|choose|pick|open|show me|go with|tap|click on|go to|i'll take|i'll go with|i choose|show"
)
_CHOOSE_BARE = "||i want|i'd like|give me|how about|i mean"  # Said with a position: "the second one".
_OPENERS = (
    "||||||please|can you|could you|ok|um|let's|i want to|i'd like to|now|just|yeah|hey can you|go ahead and"
)
_CLOSERS = "|||||||||please|for me|now|thanks|again"
_PLACES = "on the screen|on the list|in the list|there"
_NUMERALS = ("1st", "2nd", "3rd", *(f"{n}th" for n in range(4, 11)))

Piece = str | tuple[str, str]  # Plain words, or a slot's label and words.


class Kind(NamedTuple):
    """One entry of catalogue.toml."""

    entity: str
    nouns: list[str]
    verbs: list[str]
    known: list[str]
    names: list[str]


def _options(text: str) -> list[str]:
    return [option.strip() for option in text.split("|")] if text else []


def _catalogue() -> list[Kind]:
    kinds = []
    entries = tomllib.loads(Path(__file__).with_name("catalogue.toml").read_text(encoding="utf-8"))
    for entity, entry in entries.items():
        nouns, verbs, known, shared = (
            _options(entry.get(k, "")) for k in ("nouns", "verbs", "known", "shared")
        )
        pairs = itertools.product(*map(_options, entry.get("parts", [""])))
        kinds.append(Kind(entity, nouns, verbs, known, [*known, *shared * 3, *map(" ".join, pairs)]))
    return kinds


class Generator:
    def __init__(self, titles: Sequence[str], seed: int) -> None:
        """`titles` are names that could be of any type, so that the screen has to settle them."""
        self._random = random.Random(seed)
        self._titles = titles
        self._kinds = _catalogue()

    def example(self) -> Example:
        kind = self._random.choices(self._kinds, [2 if kind.verbs else 1 for kind in self._kinds])[0]
        makers = [self._by_position, self._by_name, self._by_pronoun, self._unsettled, self._off_screen]
        return self._random.choices(makers, [30, 38, 7, 9, 16 if kind.known else 0])[0](kind)

    def _by_position(self, kind: Kind) -> Example:
        screen = self._screen(kind)
        noun = self._random.choice(kind.nouns) if self._chance(0.35) else None
        if noun and self._chance(0.3):  # The noun gives the type, whatever else is showing.
            screen = self._random.choice([(), screen + self._screen(self._other(kind), len(screen))])
        return self._request(kind, kind.entity, self._position(kind.entity, noun), screen, bare=True)

    def _by_name(self, kind: Kind) -> Example:
        screen = self._screen(kind)
        words = self._random.choice(screen).name.split()
        if len(words) > 1 and self._chance(0.15):  # People shorten names.
            words = self._random.choice([words[1:], words[:-1]])
        return self._request(kind, kind.entity, self._name(kind, " ".join(words)), screen)

    def _by_pronoun(self, kind: Kind) -> Example:
        noun = self._random.choice(kind.nouns) if self._chance(0.3) else None
        return self._request(kind, kind.entity, self._pronoun(kind.entity, noun), self._screen(kind))

    def _unsettled(self, kind: Kind) -> Example:
        """A position or a pronoun with no screen, or with one that has nothing to play."""
        phrase = self._position(THING, None) if self._chance(0.75) else self._pronoun(THING, None)
        if not kind.verbs and self._chance(0.4):
            return self._said(["play", *phrase], f"PlayAction<{THING}>", self._screen(kind))
        return self._request(kind, THING, phrase, (), bare=True)

    def _off_screen(self, kind: Kind) -> Example:
        """A name that is not showing keeps its own type. Training adds the irrelevant screens."""
        name = self._random.choice(kind.names if kind.entity == "Movie" else kind.known)
        screen = self._screen(self._other(kind)) if name in kind.known and self._chance(0.5) else ()
        if any(item.name == name for item in screen):
            screen = ()
        return self._request(kind, kind.entity, self._name(kind, name), screen, contextual=False)

    def _position(self, entity: str, noun: str | None) -> list[Piece]:
        n = self._random.choices(range(10), [5, 5, 4, 3, 3, 1, 1, 1, 1, 1])[0]
        if self._chance(0.25):
            number = ("Ordinal.value", self._random.choice([CARDINALS[n], CARDINALS[n], str(n + 1)]))
            if noun:
                return [(f"{entity}.type", noun), self._pick("number|"), number]
            return [self._pick("number|number|number|option|result|option number|item number"), number]
        ordinal = ORDINALS[n] if self._chance(0.85) else _NUMERALS[n]
        if self._chance(0.2):
            ordinal = self._pick(
                "last|last|last|top|bottom|final|second to last|next to last|third from last"
            )
        phrase: list[Piece] = [self._pick("the|the|the|the|that|"), ("Ordinal.value", ordinal)]
        if noun:
            phrase.append((f"{entity}.type", noun))
        elif self._chance(0.85):
            phrase.append((f"{entity}.reference", self._pick("one|one|one|one|one|one|option|result|item")))
        return [*phrase, self._pick(_PLACES) if self._chance(0.06) else ""]

    def _pronoun(self, entity: str, noun: str | None) -> list[Piece]:
        if noun:
            return [self._pick("this|that"), (f"{entity}.type", noun)]
        if self._chance(0.6):
            return [self._pick("this|that"), (f"{entity}.reference", "one")]
        return [(f"{entity}.reference", self._pick("it|this|that"))]

    def _name(self, kind: Kind, name: str) -> list[Piece]:
        if self._chance(0.7):  # As a recogniser writes it.
            name = " ".join("".join(c if c.isalnum() or c == "'" else " " for c in name).split()) or name
        named, noun = (f"{kind.entity}.name", name), (f"{kind.entity}.type", self._random.choice(kind.nouns))
        one = (f"{kind.entity}.reference", "one")
        forms: list[list[Piece]] = [
            [named],
            ["the", noun, self._pick("|||called"), named],
            ["the", named, noun],
            ["the", named, one],
            ["the", one, "called", named],
        ]
        return self._random.choices(forms, [75, 12, 6, 5, 2])[0]

    def _request(
        self,
        kind: Kind,
        entity: str,
        phrase: list[Piece],
        screen: tuple[Item, ...],
        bare: bool = False,
        contextual: bool | None = None,
    ) -> Example:
        if kind.verbs and self._chance(0.6):
            action = "PlayAction"
            verb = (
                self._pick("play|play|play|start playing")
                if self._chance(0.6)
                else self._random.choice(kind.verbs)
            )
        else:
            action = "ChooseAction"
            verb = self._pick(_CHOOSE_BARE if bare and self._chance(0.25) else _CHOOSE)
        opener = self._pick(_OPENERS) if verb and not verb.startswith(("i ", "i'", "how")) else ""
        return self._said([opener, verb, *phrase], f"{action}<{entity}>", screen, contextual)

    def _said(
        self, pieces: list[Piece], intent: str, screen: tuple[Item, ...], contextual: bool | None = None
    ) -> Example:
        text, slots = "", []
        for piece in filter(None, [*pieces, self._pick(_CLOSERS)]):
            words = piece if isinstance(piece, str) else piece[1]
            text = f"{text} {words}" if text else words
            if not isinstance(piece, str):
                slots.append(LabelledSpan(piece[0], len(text) - len(words), len(text)))
        return Example(text, screen, intent=intent, slots=tuple(slots), contextual=contextual)

    def _screen(self, kind: Kind, first_id: int = 0) -> tuple[Item, ...]:
        size = self._random.choice([1, 2, 3, 3, 4, 5, 5, 5, 6, 8, 10])
        names = (self._random.choice(self._titles if self._chance(0.45) else kind.names) for _ in range(size))
        return tuple(Item(f"i{n}", item_type(kind.entity), name) for n, name in enumerate(names, first_id))

    def _other(self, kind: Kind) -> Kind:
        return self._random.choice([other for other in self._kinds if other is not kind])

    def _pick(self, options: str) -> str:
        return self._random.choice(_options(options))

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability
