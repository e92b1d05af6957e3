"""From mentions to the referent."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from models import tokenizer
from models.bundle import Targets
from models.references.mentions import Kind, Mention
from models.schema import Item, Referent, Slot

# Surest first. Kinds in one group are equally sure.
_SURENESS = {
    kind: rank
    for rank, group in enumerate(
        [
            (Kind.NAME, Kind.POSITION, Kind.LIKE_NAME),
            (Kind.MOST_OF_NAME, Kind.PART_OF_NAME, Kind.ORDINAL, Kind.NUMBERED),
            (Kind.NUMBER,),
            (Kind.POINTING,),
        ]
    )
    for kind in group
}


def surest(mentions: Sequence[Mention]) -> Mention | None:
    """Among equals the last, since people correct themselves."""
    said = [mention for mention in reversed(mentions) if mention.kind in _SURENESS]
    return min(said, key=lambda mention: _SURENESS[mention.kind], default=None)


def by_score(mentions: Sequence[Mention], pointing: NDArray[np.float32]) -> Mention | None:
    """The network's choice, from its score for each token."""
    best = max(mentions, key=lambda mention: pointing.item(mention.first), default=None)
    return best if best and pointing.item(best.first) > 0 else None


def by_rule(
    mentions: Sequence[Mention], text: str, slots: Sequence[Slot], targets: Targets
) -> Mention | None:
    """The surest mention that is not just a piece of a slot, as "2nd" is of a date or "dune" of "dune 3"."""
    spans = tokenizer.spans(text) if mentions else []

    def is_own_phrase(mention: Mention) -> bool:
        start, end = spans[mention.first][0], spans[mention.last][1]
        touched = [slot for slot in slots if slot.start < end and start < slot.end]
        return all(slot.label in targets.slots and slot.end <= end for slot in touched)

    return surest([m for m in mentions if m.kind is Kind.POSITION or is_own_phrase(m)])


def referent(
    mention: Mention, screen: Sequence[Item], types: Sequence[str], known_types: Sequence[str]
) -> Referent | None:
    """The mention's item, if just one is of the intent's `types`, or of a type that the model never saw."""
    fitting = [n for n in mention.items if screen[n].type in types or screen[n].type not in known_types]
    if len(fitting) > 1:
        fitting = [n for n in fitting if screen[n].focused]
    if len(fitting) != 1:
        return None
    item = screen[fitting[0]]
    return Referent(item.id, fitting[0] + 1, item.type, item.name)
