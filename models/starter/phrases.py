"""The words for an item, with their slots. `entity` is the type that the slots' labels name."""

from models.references import numbers
from models.starter.wording import Dice, Piece

_FROM_THE_END = (
    "last|last|last|last|very last|bottom|final",
    "(second|second|next) to last|second last|second from the bottom|penultimate|last but one",
    "third (from|to) last|third from the (end|bottom)",
)
_ONE = "one|one|one|one|one|one|one|option|result|item|thing|choice"
_NUMBER = "number|number|number|number|option|result|item|choice|(option|item) number|#|"
_LINK = "called|(about|with|on|at|for|in|from) (|the)|that says"


def position(dice: Dice, n: int, size: int, entity: str, noun: str | None) -> list[Piece]:
    """Position `n` of `size`."""
    if dice.chance(0.25):
        number = ("Ordinal.value", str(n) if dice.chance(1 / 3) else numbers.cardinal(n, " "))
        return (
            [(f"{entity}.type", noun), dice.pick("number|"), number] if noun else [dice.pick(_NUMBER), number]
        )
    word = numbers.ordinal(n, " ") if dice.chance(0.85) else f"{n}{numbers.ordinal(n)[-2:]}"
    if 0 <= size - n < len(_FROM_THE_END) and dice.chance(0.5 if size - n < 2 else 0.1):
        word = dice.pick(_FROM_THE_END[size - n])
    elif dice.chance(0.2):
        word = "top" if n == 1 else "middle" if 2 * n == size + 1 else word
    ordinal, one = ("Ordinal.value", word), (f"{entity}.reference", dice.pick(_ONE))
    if word in ("top", "middle", "bottom") and not noun and dice.chance(0.4):
        return ["the", one, dice.pick("in the" if word == "middle" else "(at|on) the"), ordinal]
    article = dice.pick("the|the|the|the|the|the|that|")
    if noun:
        return [article, ordinal, (f"{entity}.type", noun)]
    where = dice.pick("down|from the top|in the list|you showed|of those") if dice.chance(0.05) else ""
    return [article, ordinal, one if dice.chance(0.85) else "", where]


def pronoun(dice: Dice, entity: str, noun: str | None) -> list[Piece]:
    if noun:
        return [dice.pick("this|that|this|that|the"), (f"{entity}.type", noun)]
    if dice.chance(0.6):
        pointer = dice.pick("this|that|this|that|this|that|the (highlighted|selected|current)")
        return [pointer, (f"{entity}.reference", "one")]
    return [(f"{entity}.reference", dice.pick("it|this|that"))]


def name(dice: Dice, words: str, entity: str, noun: str, is_part: bool, takes_the: bool) -> list[Piece]:
    named, typed, one = (f"{entity}.name", words), (f"{entity}.type", noun), (f"{entity}.reference", "one")
    article = dice.pick("the|the|that|my")
    forms: list[list[Piece]] = [
        [named],
        ["the", named] if is_part or takes_the else [named],
        [article, named, one],
        [article, named, typed],
        ["the", typed, dice.pick("|||called|named"), named],
        ["the", dice.choice([one, one, typed]), dice.pick(_LINK), named],
    ]
    return dice.choices(forms, [25, 18, 30, 12, 3, 11] if is_part else [58, 18, 5, 6, 8, 3])[0]
