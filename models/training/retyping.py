"""Requests that only a screen gives a type, such as "how much is it", moved under screens of another type.

AskAction<Hotel> lends its words to AskAction<Movie>, so an intent that is rare for one type is known there.
"""

import random
from collections import defaultdict
from collections.abc import Sequence

from msgspec import UNSET
from msgspec.structs import replace

from models.examples import Example
from models.references.mentions import Kind
from models.training.sharing import name_parts
from models.training.targets import ReferringWords

_LENT = 150  # Requests an epoch, to each intent.

Family = dict[str, list[Example]]  # By intent, the examples that name no item and have no slots.


def families(examples: Sequence[Example], references: Sequence[ReferringWords | None]) -> list[Family]:
    """Intents that always have a screen, and differ in its type and in one part of their name."""
    types: dict[str, set[str | None]] = defaultdict(set)
    plain: Family = defaultdict(list)
    for example, reference in zip(examples, references, strict=True):
        shown = {item.type for item in example.screen or ()}
        types[example.intent] |= shown if shown and example.is_contextual else {None}
        if example.slots == () and (not reference or reference.kind is Kind.POINTING):
            plain[example.intent].append(example)
    alike: dict[tuple[str, ...], Family] = defaultdict(dict)
    for intent in plain:
        parts = name_parts(intent)
        if len(parts) > 1 and len(types[intent]) == 1 and None not in types[intent]:
            for at in range(len(parts)):
                alike[*parts[:at], "", *parts[at + 1 :]][intent] = plain[intent]
    return [f for f in alike.values() if 1 < len(f) == len({key for intent in f for key in types[intent]})]


def lent(among: Sequence[Family], rng: random.Random) -> list[Example]:
    moved = []
    for family in among:
        for borrowers in family.values():
            lenders = [e for examples in family.values() if examples is not borrowers for e in examples]
            for lender in rng.sample(lenders, min(_LENT, len(lenders) // 4)):
                moved.append(replace(rng.choice(borrowers), text=lender.text, referent=UNSET))
    return moved
