"""What the examples say about references: the words for types, the items meant, and the labels involved."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from models import tokenizer
from models.bundle import Targets
from models.examples import Example, LabelledSpan
from models.references import choice, spelling
from models.references.finder import Finder
from models.references.mentions import Kind, Mention
from models.references.positions import type_noun
from models.schema import OUT_OF_SCOPE

_SURE_KINDS = (Kind.NAME, Kind.POSITION, Kind.POINTING)
_OFTEN = 0.05
_BY_CHANCE = 0.001  # A word names some types if chance would so seldom keep it to them.
_STRAY = 0.01  # A label and a type that meet in less than this share of the examples of each met by mistake.


class ReferringWords(NamedTuple):
    """The words of an example that point at its referent."""

    start: int
    end: int
    kind: Kind
    item: int

    def slots(self, example: Example) -> list[LabelledSpan]:
        return [slot for slot in example.slots or () if slot.start < self.end and self.start < slot.end]


def referent_index(example: Example) -> int | None:
    return next((n for n, item in enumerate(example.screen or ()) if item.id == example.referent), None)


def item_types(examples: Sequence[Example]) -> tuple[str, ...]:
    """A type that only one of many examples shows is left out, and so teaches what to do with a new one."""
    counts = Counter(name for example in examples for name in {item.type for item in example.screen or ()})
    return tuple(sorted(name for name, n in counts.items() if n > 1) or sorted(counts))


def learn_nouns(examples: Sequence[Example], known_types: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Each type's own name, and each word that follows a position only for referents of certain types."""
    find = Finder({})
    referents: Counter[str] = Counter()
    followers: dict[str, Counter[str]] = defaultdict(Counter)
    for example in examples:
        if example.screen and (index := referent_index(example)) is not None:
            item_type = example.screen[index].type
            referents[item_type] += 1
            if word := _word_after_position(example, find(example.text, example.screen)):
                followers[word][item_type] += 1
    nouns: dict[str, set[str]] = defaultdict(set)
    for item_type in known_types:
        nouns[type_noun(item_type)].add(item_type)
    for word, seen in followers.items():
        types = {name for name, n in seen.items() if n >= _OFTEN * seen.total() and name in known_types}
        share = sum(referents[name] for name in types) / referents.total()
        # Among many types, chance keeps any rare word to a few of them.
        if (
            types
            and len(types) <= max(1, len(known_types) // 2)
            and share ** (seen.total() // len(types)) < _BY_CHANCE
        ):
            nouns[word] |= types
    return _in_order((word, types) for word, types in nouns.items() if word)


def _word_after_position(example: Example, mentions: Sequence[Mention]) -> str | None:
    """The "dish" of "the second dish". Where the position is a slot, a noun would be in one too."""
    if len(mentions) != 1 or mentions[0].kind is not Kind.ORDINAL:
        return None
    spans = tokenizer.spans(example.text)[mentions[0].last :][:2]
    in_slots = [any(slot.start <= start < slot.end for slot in example.slots or ()) for start, _ in spans]
    if len(spans) < 2 or in_slots == [True, False]:
        return None
    return spelling.spell(tokenizer.normalise(example.text[slice(*spans[1])]))


def with_referents(examples: Sequence[Example], find: Finder) -> list[Example]:
    """Fills in unlabelled referents where that is safe: one sure item, or none for an irrelevant screen.

    Where examples do not say whether the screen is relevant, it is to the intents that often mention it.
    """
    guesses = [_sure_mention(example, find) for example in examples]
    shown = Counter(example.intent for example in examples if example.screen)
    pointed = Counter(
        example.intent
        for example, guess in zip(examples, guesses, strict=True)
        # The "it" of "what time is it" proves nothing.
        if example.contextual
        or isinstance(example.referent, str)
        or (guess and (guess.kind is Kind.NAME or guess.last > guess.first))
    )
    filled = []
    for example, guess in zip(examples, guesses, strict=True):
        if example.referent is UNSET and (screen := example.screen):
            is_relevant = example.contextual or (
                example.is_contextual and pointed[example.intent] >= _OFTEN * shown[example.intent]
            )
            if not is_relevant or example.intent == OUT_OF_SCOPE:
                example = replace(example, referent=None)
            elif guess:
                example = replace(example, referent=screen[guess.items[0]].id)
        filled.append(example)
    return filled


def _sure_mention(example: Example, find: Finder) -> Mention | None:
    if example.referent is not UNSET or not example.screen:
        return None
    meant = choice.surest(find(example.text, example.screen))
    return meant if meant and meant.kind in _SURE_KINDS and len(meant.items) == 1 else None


def reference(example: Example, find: Finder) -> ReferringWords | None:
    if not example.screen or (index := referent_index(example)) is None:
        return None
    meant = choice.surest([m for m in find(example.text, example.screen) if index in m.items])
    if not meant:
        return None
    spans = tokenizer.spans(example.text)
    return ReferringWords(spans[meant.first][0], spans[meant.last][1], meant.kind, index)


def learn_targets(
    examples: Sequence[Example],
    references: Sequence[ReferringWords | None],
    known_types: Sequence[str],
    nouns: dict[str, tuple[str, ...]],
) -> Targets:
    intents: dict[str, Counter[str]] = defaultdict(Counter)
    slots: dict[str, Counter[str]] = defaultdict(Counter)
    for example, found in zip(examples, references, strict=True):
        if not example.screen or example.referent is None:
            continue
        index = referent_index(example)
        types = {item.type for item in example.screen} if index is None else {example.screen[index].type}
        # A mixed screen with no referent does not say which of its types the request was about.
        types = types.intersection(known_types) if len(types) == 1 else set()
        intents[example.intent].update(types)
        for slot in found.slots(example) if found else ():
            slots[slot.label].update(types)

    def usual(counts: dict[str, Counter[str]]) -> dict[str, tuple[str, ...]]:
        return _in_order(
            (label, {name for name, n in seen.items() if n >= _STRAY * min(seen.total(), shown[name])})
            for label, seen in counts.items()
        )

    shown = sum(intents.values(), Counter[str]())
    return Targets(usual(intents), usual(slots), nouns)


def _in_order(entries: Iterable[tuple[str, set[str]]]) -> dict[str, tuple[str, ...]]:
    return dict(sorted((name, tuple(sorted(types))) for name, types in entries))
