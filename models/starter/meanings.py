"""Generated screens, each with words for one item and what those words come to."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from models.references.finder import Finder
from models.references.mentions import NAMING
from models.references.numbers import ordinal
from models.schema import Item
from models.starter import phrases
from models.starter.screens import Screens, Type
from models.starter.wording import Dice, Piece, load, options
from models.tokenizer import tokens

THING = "Thing"
_TELLING_VERBS = {"Movie": "watch", "Book": "read"}
_KNOWN_OFF_SCREEN = {"Movie": 1, "Book": 0.6, "MusicWork": 0.5}  # How often, relatively; other types 0.25.


class Meaning(NamedTuple):
    phrase: list[Piece]
    screen: Sequence[Item]
    item: int | UnsetType | None  # Unset where the words fit several.
    entity: str
    can_be_bare: bool = True  # Whether the phrase alone chooses it.
    contextual: bool | None = None
    verbs: str | None = None  # The only verbs that give this meaning.


class Meanings:
    def __init__(self, screens: Screens, dice: Dice) -> None:
        self._screens, self._dice, self._types = screens, dice, screens.types
        nouns = {noun for kind in self._types for noun in options(kind.nouns)}
        self._nouns = {noun: [k.item_type for k in self._types if noun in options(k.nouns)] for noun in nouns}
        self._find = Finder(self._nouns)
        self._shares: dict[Callable[[Type], Meaning | None], int] = {
            self._by_position: 24,
            self._past_the_end: 3,
            self._by_name: 34,
            self._by_pronoun: 7,
            self._unsettled: 5,
            self._of_a_new_type: 6,
            self._off_screen: 24,
            self._near_miss: 8,
            self._same_name_other_type: 4,
        }

    def draw(self) -> tuple[Type, Meaning]:
        while True:
            kind = self._dice.choices(self._types, [2 if kind.verbs else 1 for kind in self._types])[0]
            make = self._dice.choices(list(self._shares), list(self._shares.values()))[0]
            if meaning := make(kind):
                return kind, meaning

    def _by_position(self, kind: Type) -> Meaning:
        dice = self._dice
        screen, item = self._screens.screen(kind, mixed := dice.chance(0.3))
        noun = self._noun(kind, 0.6 if mixed else 0.25)
        among = [n for n, each in enumerate(screen) if not noun or each.type in self._nouns[noun]]
        phrase = phrases.position(dice, among.index(item) + 1, len(among), kind.entity, noun)
        if item and not noun and dice.chance(0.04):
            before = self._screens.spoken(screen[item - 1].name)
            phrase = [
                "the",
                (f"{kind.entity}.reference", "one"),
                dice.pick("(|right|just) (after|below|under)"),
                before,
            ]
        return Meaning(phrase, screen, item, kind.entity)

    def _past_the_end(self, kind: Type) -> Meaning:
        dice, noun = self._dice, self._own_noun(kind, 0.25)
        has_none = bool(noun) and dice.chance(0.4)  # Of that type.
        others = [other for other in self._types if noun and other.item_type not in self._nouns[noun]]
        shown = dice.choice(others) if has_none else kind
        screen, _ = self._screens.screen(shown)
        n = dice.randint(1, 5) + (0 if has_none else len(screen))
        return Meaning(phrases.position(dice, n, 0, kind.entity, noun), screen, None, kind.entity)

    def _by_name(self, kind: Type) -> Meaning | None:
        dice = self._dice
        screen, item = self._screens.screen(kind, dice.chance(0.25))
        name = screen[item].name
        if dice.chance(0.03):
            name = self._screens.title()
            screen[item] = replace(screen[item], aliases=(name,))
        is_part = " " in name and dice.chance(0.4)
        said = self._screens.spoken(self._screens.part_of(name) if is_part else name)
        found = [mention.items for mention in self._find(said, screen) if mention.kind in NAMING]
        if all(item not in items for items in found) or any(
            screen[n].type != kind.item_type for n in found[0]
        ):
            return None  # Nobody could tell from such words.
        return Meaning(
            self._name(kind, said, is_part), screen, item if (item,) in found else UNSET, kind.entity
        )

    def _by_pronoun(self, kind: Type) -> Meaning:
        dice, noun = self._dice, self._noun(kind, 0.3)
        screen, item = self._screens.screen(kind, dice.chance(0.3))
        screen = [replace(each, focused=None) for each in screen]
        phrase = phrases.pronoun(dice, kind.entity, noun)
        if len(screen) > 1 and dice.chance(0.2):  # Nothing has the focus.
            screen = [each for each in screen if noun or each.type == kind.item_type]
            alike = [n for n, each in enumerate(screen) if each.type == kind.item_type]
            return Meaning(
                phrase, screen, alike[0] if len(alike) == 1 else UNSET, kind.entity, len(phrase) > 1
            )
        if item and dice.chance(0.12):
            screen[item - 1] = replace(screen[item - 1], focused=True)
            one = (f"{kind.entity}.reference", "one")
            after: list[Piece] = ["the", one, dice.pick("(below|after) (|this|that|this one|it)")]
            phrase = after if dice.chance(0.5) else ["the", ("Ordinal.value", "next"), one]
            return Meaning(phrase, screen, item, kind.entity, can_be_bare=False)
        screen[item] = replace(screen[item], focused=len(screen) > 1 or dice.chance(0.3))
        if screen[item].focused and dice.chance(0.06):
            return Meaning([], screen, item, kind.entity, verbs="play|start" if kind.verbs else "select|open")
        return Meaning(phrase, screen, item, kind.entity, len(phrase) > 1)

    def _unsettled(self, kind: Type) -> Meaning:
        """A position or a pronoun with no screen, or with one that has nothing to play."""
        dice, noun, n = self._dice, self._own_noun(kind, 0.15), self._dice.randint(1, 6)
        entity = kind.entity if noun else THING
        position = phrases.position(dice, n, dice.randint(n, n + 4), entity, noun)
        phrase = position if dice.chance(0.75) else phrases.pronoun(dice, entity, noun)
        if not kind.verbs and not noun and dice.chance(0.4):
            return Meaning(phrase, self._screens.screen(kind)[0], None, THING, verbs="play")
        return Meaning(phrase, (), None, entity, len(phrase) > 1)

    def _of_a_new_type(self, kind: Type) -> Meaning | None:
        """Each such screen has a type of its own, which training therefore never learns."""
        meaning = self._dice.choice([self._by_position, self._by_name, self._by_pronoun])(kind)
        if not meaning or len({item.type for item in meaning.screen}) > 1:
            return None
        noun = self._dice.pick(load("wordings.toml")["names"]["other_nouns"])

        def untyped(label: str, words: str) -> Piece:
            return label.replace(kind.entity, THING), noun if label.endswith(".type") else words

        item_type = f"Onscreen_{self._dice.getrandbits(40)}_{self._dice.choice([noun, 'Card'])}"
        phrase = [piece if isinstance(piece, str) else untyped(*piece) for piece in meaning.phrase]
        screen = [replace(item, type=item_type) for item in meaning.screen]
        return meaning._replace(phrase=phrase, screen=screen, entity=THING)

    def _off_screen(self, kind: Type) -> Meaning | None:
        """A name that is not showing takes its likeliest type, whatever is."""
        dice, screens = self._dice, self._screens
        screen, _ = screens.screen(dice.choice([kind, *self._types]), dice.chance(0.15))
        verbs, label = None, f"{kind.entity}.name"
        if kind.entity == "MusicWork" and dice.chance(0.2):
            name = dice.pick(load("wordings.toml")["names"]["artists"])
            verbs, label = "play|play|put on|listen to", "Person.name"
        elif kind.entity in _KNOWN_OFF_SCREEN and dice.chance(0.2):
            name, verbs = screens.title(), _TELLING_VERBS.get(kind.entity, "play|put on")
        elif kind.known and dice.chance(_KNOWN_OFF_SCREEN.get(kind.entity, 0.25)):
            name = dice.pick(kind.known)
        else:
            return None
        said = screens.spoken(name)
        if dice.chance(0.3) or any(mention.kind in NAMING for mention in self._find(said, screen)):
            screen = []
        if kind.verbs and not verbs and dice.chance(0.5):  # Only the name itself tells its type.
            verbs = "play"
        phrase: list[Piece] = [(label, said)] if verbs else self._name(kind, said)
        return Meaning(phrase, screen, None, kind.entity, can_be_bare=False, contextual=False, verbs=verbs)

    def _near_miss(self, kind: Type) -> Meaning | None:
        """A name that shares words with one on screen, but has a word or a number of its own."""
        dice, screens = self._dice, self._screens
        screen, item = screens.screen(kind)
        words = screen[item].name.split()[:4]
        if dice.chance(0.45):  # Another of the series.
            stem, part = " ".join(words[:3]), dice.pick("|||part|volume")
            shown, wanted = dice.sample(range(2, 8), 2)
            screen[item] = replace(screen[item], name=dice.choice([stem, stem, f"{stem} {part} {shown}"]))
            name = f"{stem} {part} {wanted}" if dice.chance(0.8) else f"{stem} the {ordinal(wanted)}"
        elif len(words) > 1 and dice.chance(0.75):
            words[dice.choice([0, -1])] = other = max(screens.name(kind).split(), key=len)
            name = " ".join(words) if len(other) > 3 else screen[item].name
        else:
            name = f"{' '.join(words[:2])} {dice.pick('and the|of the|in|')} {screens.title()}"
        said = screens.spoken(name)
        sizes = [m.last - m.first + 1 for m in self._find(said, screen) if m.kind in NAMING]
        if not sizes or max(sizes) >= len(tokens(said.casefold().removeprefix("the "))):
            return None  # It shares nothing, or is on screen after all.
        phrase: list[Piece] = self._name(kind, said) if dice.chance(0.4) else [(f"{kind.entity}.name", said)]
        return Meaning(phrase, screen, None, kind.entity, can_be_bare=False)

    def _same_name_other_type(self, kind: Type) -> Meaning | None:
        """The book is showing, and perhaps the film too; the words ask for the film."""
        dice, other = self._dice, self._dice.choice(self._types[:3])
        if not kind.verbs or other is kind or not (called := self._own_noun(kind, 1)):
            return None
        screen, item = self._screens.screen(other)
        named = (f"{kind.entity}.name", self._screens.spoken(screen[item].name))
        noun = (f"{kind.entity}.type", called)
        twin = dice.randint(0, len(screen)) if dice.chance(0.6) else None
        if twin is not None:
            screen.insert(twin, Item("twin", kind.item_type, screen[item].name))
        verbs = _TELLING_VERBS.get(kind.entity) if dice.chance(0.4) else None
        forms: list[list[Piece]] = [["the", noun, named], ["the", named, noun], [named, "the", noun]]
        phrase: list[Piece] = [named] if verbs else dice.choice(forms)
        return Meaning(phrase, screen, twin, kind.entity, twin is not None, twin is not None, verbs)

    def _name(self, kind: Type, words: str, is_part: bool = False) -> list[Piece]:
        dice = self._dice
        phrase = phrases.name(dice, words, kind.entity, dice.pick(kind.nouns), is_part, not kind.verbs)
        return [*phrase, dice.pick("by|with|from"), self._screens.title()] if dice.chance(0.02) else phrase

    def _noun(self, kind: Type, chance: float) -> str | None:
        return self._dice.pick(kind.nouns) if self._dice.chance(chance) else None

    def _own_noun(self, kind: Type, chance: float) -> str | None:
        """One that gives the type away with no screen to help."""
        noun = self._noun(kind, chance)
        return noun if noun and noun != "show" and self._nouns[noun][0] == kind.item_type else None
