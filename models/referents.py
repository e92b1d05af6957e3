"""Which item on the screen a request meant, read from its slots.

A name that matches exactly one item wins; then a position; then a pronoun, if an item has the focus or
is alone. Anything less certain is no item. Only intents that act on one item have a referent.
"""

import re
from collections.abc import Sequence

from models import tokenizer
from models.schema import Item, Referent, Slot

ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth".split()  # noqa: SIM905
CARDINALS = "one two three four five six seven eight nine ten".split()  # noqa: SIM905
_POSITIONS = {word: n for words in (ORDINALS, CARDINALS) for n, word in enumerate(words, start=1)}
_POSITIONS |= {"top": 1, "next": 2}
_NUMERAL = re.compile(r"([1-9][0-9]{0,2})(?:st|nd|rd|th)?")
_ENDS = ("last", "final", "bottom")
_ACTION_ON_ITEM = re.compile(r"(?:Choose|Play|Ask|Book)Action<(.+)>")
_ITEM_TYPES = {"MusicWork": "Onscreen_Music", "LocalBusiness": "Point_Of_Interest"}


def item_type(entity: str) -> str:
    """What screens call the type that intents and slots call `entity`."""
    return _ITEM_TYPES.get(entity, f"Onscreen_{entity}")


def find_referent(intent: str, slots: Sequence[Slot], screen: Sequence[Item] | None) -> Referent | None:
    if not screen or not (action := _ACTION_ON_ITEM.fullmatch(intent)):
        return None
    entity = action[1]
    said = {slot.label: slot.value for slot in slots}
    shown = list(enumerate(screen, start=1))
    of_type = [(position, item) for position, item in shown if item.type == item_type(entity)]
    if not of_type:
        return None
    if name := said.get(f"{entity}.name"):
        matches = _named(name, of_type)
    elif ordinal := said.get("Ordinal.value"):
        matches = _at(ordinal, of_type if f"{entity}.type" in said else shown)
    elif f"{entity}.reference" in said or f"{entity}.type" in said:
        matches = [(position, item) for position, item in of_type if item.focused] or of_type
    else:
        return None
    if len(matches) != 1 or matches[0] not in of_type:
        return None
    position, item = matches[0]
    return Referent(item.id, position, item.type, item.name)


def _words(text: str) -> list[str]:
    return list(filter(tokenizer.is_word, tokenizer.tokens(text)))


def _named(name: str, shown: list[tuple[int, Item]]) -> list[tuple[int, Item]]:
    """The items with exactly this name, or else those whose name has all its words."""
    said = _words(name)
    if not said:
        return []
    titles = [[_words(title) for title in (item.name, *(item.aliases or ()))] for _, item in shown]
    exact = [entry for entry, names in zip(shown, titles, strict=True) if said in names]
    return exact or [
        entry for entry, names in zip(shown, titles, strict=True) if any(map(set(said).issubset, names))
    ]


def _at(ordinal: str, shown: list[tuple[int, Item]]) -> list[tuple[int, Item]]:
    """The item at "second", "2", "last" or "second to last", if there is one."""
    words = [word for word in _words(ordinal) if word not in ("to", "from", "the", "number")]
    if words and words[-1] in _ENDS:
        shown, words = shown[::-1], words[:-1] or ["first"]
    elif words == ["next"]:
        return []
    if len(words) != 1:
        return []
    numeral = _NUMERAL.fullmatch(words[0])
    position = int(numeral[1]) if numeral else _POSITIONS.get(words[0])
    return shown[position - 1 : position] if position else []
