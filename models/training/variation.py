"""Generated variations of the examples, new each epoch, so that what is learned is not their titles."""

import random
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from models.bundle import Spec
from models.examples import Example, LabelledSpan
from models.references import choice, numbers, spelling
from models.references.finder import Finder
from models.references.mentions import COUNTING, NAMING, Kind
from models.references.names import FUNCTION_WORDS
from models.references.positions import type_noun
from models.schema import MAX_TEXT, Item
from models.training import retyping
from models.training.targets import ReferringWords

_UNSETTLED = "<Thing>"
_PART_OF_NAME = frozenset({Kind.MOST_OF_NAME, Kind.PART_OF_NAME})
_WHOLE_NAME = NAMING - _PART_OF_NAME
_POINTING = frozenset({Kind.POINTING})
_SELDOM = 0.02  # A way of referring with a smaller share of the references is generated.
_RESTYLED = 400  # About so many times an epoch, from at most a third of the references.


class Variation:
    def __init__(
        self,
        examples: Sequence[Example],
        references: Sequence[ReferringWords | None],
        spec: Spec,
        rng: random.Random,
    ) -> None:
        self._random, self._spec, self._find = rng, spec, Finder(spec.targets.nouns)
        self._examples = list(zip(examples, references, strict=True))
        self._screens = [example.screen for example in examples if example.screen]
        self._names = sorted({item.name for screen in self._screens for item in screen if item.name.strip()})
        self._words = sorted({word for name in self._names for word in name.split()}) or ["untitled"]
        kinds = Counter(reference.kind for reference in references if reference)
        styles = (_WHOLE_NAME, _PART_OF_NAME, COUNTING, _POINTING)
        self._missing = [s for s in styles if sum(kinds[kind] for kind in s) < _SELDOM * kinds.total()]
        self._restyle_chance = min(1 / 3, _RESTYLED * len(self._missing) / max(kinds.total(), 1))
        self._families = retyping.families(examples, references)

    def examples(self) -> list[Example]:
        """The paper's variants get the examples as they are."""
        if not self._spec.sees_mentions:
            return [example for example, _ in self._examples]
        varied = [self._mixed(self._other_reference(e, found)) if found else e for e, found in self._examples]
        return varied + retyping.lent(self._families, self._random)

    def with_random_screen(self, example: Example) -> Example:
        """As in the paper, half of the non-contextual examples with no screen get another example's."""
        # A request whose type is Thing for want of a screen would change its meaning under one.
        needs_none = (example.is_contextual and not example.prompt) or example.intent.endswith(_UNSETTLED)
        if example.screen or needs_none or not self._screens or self._chance(0.5):
            return example
        screen, said = self._random.choice(self._screens), example.text.casefold()
        if any(len(item.name) > 3 and item.name.casefold() in said for item in screen):
            return example
        if self._spec.sees_mentions:
            screen = self._distracting(screen, example)
        return replace(example, screen=screen, referent=None, contextual=False)

    def _other_reference(self, example: Example, reference: ReferringWords) -> Example:
        """The same request for the same item, which has another name or is pointed at in another way."""
        assert example.screen
        if self._chance(self._restyle_chance):
            return self._restyled(example, example.screen, reference)
        if reference.kind is not Kind.NAME or len(slots := reference.slots(example)) > 1:
            return example
        said = example.text[reference.start : reference.end]
        is_just_the_name = not slots or (slots[0].start, slots[0].end) == reference[:2]
        if is_just_the_name and self._chance(0.5):
            said = self._title()
            if any(item.name == said for item in example.screen):
                return example
            example = _reworded(example, reference, said, slots[0].label if slots else None)
        elif self._chance(0.6):
            return example
        if self._chance(0.2) and (other := self._near_miss(said)):
            screen = _changed(example.screen or (), reference.item, name=other, aliases=None)
            return replace(example, screen=screen, referent=None)
        shown = self._random.choices(
            [said, f"{said}: {self._title()}", f"{self._title()} {said}", self._misspelled(said)],
            [6, 2, 1, 1],
        )[0]
        return replace(
            example, screen=_changed(example.screen or (), reference.item, name=shown, aliases=None)
        )

    def _mixed(self, example: Example) -> Example:
        """Sometimes with items of another type beside its own, where the words still mean the same item."""
        own, others = example.screen or (), self._random.choice(self._screens)
        if self._chance(0.8) or not {item.type for item in own}.isdisjoint(item.type for item in others):
            return example
        added = tuple(replace(item, id=f"other {item.id}", focused=None) for item in others[:5])
        for screen in self._random.sample([own + added, added + own], 2):
            meant = choice.surest(self._find(example.text, screen))
            if meant and [screen[n].id for n in meant.items] == [example.referent]:
                return replace(example, screen=screen)
        return example

    def _distracting(self, screen: tuple[Item, ...], example: Example) -> tuple[Item, ...]:
        """Some names share a word with the request by chance, and some items have the focus."""
        index, text = self._random.randrange(len(screen)), example.text
        # The film Chicago does not change "weather in Chicago", but it does change "play Chicago".
        for slot in (example.slots or ()) if example.intent in self._spec.targets.intents else ():
            text = text[: slot.start] + " " * (slot.end - slot.start) + text[slot.end :]
        if len(words := text.split()) > 2 and self._chance(0.2):
            word = max(self._random.sample(words, 2), key=len)
            return _changed(screen, index, name=word if self._chance(0.4) else f"{word} {self._title()}")
        return _changed(screen, index, focused=True) if self._chance(0.15) else screen

    def _restyled(self, example: Example, screen: tuple[Item, ...], reference: ReferringWords) -> Example:
        style, item = self._random.choice(self._missing), screen[reference.item]
        before = example.text[: reference.start]
        if before.casefold().endswith("the ") and (len(before) == 4 or not before[-5].isalnum()):
            reference = reference._replace(start=reference.start - 4)
        if style <= NAMING:  # No slot is known to hold such words, so the slots go unlabelled.
            longest = max(item.name.split(), key=len, default="")
            words = item.name if style is _WHOLE_NAME else f"the {longest} one"
            return replace(_reworded(example, reference, words, None), slots=None)
        noun = type_noun(item.type)
        if style is _POINTING:
            words = self._random.choice(
                ["this one", "that one", "it", "this", f"this {noun}", f"that {noun}"]
            )
            screen = tuple(replace(other, focused=other is item) for other in screen)
        else:
            n, among = reference.item + 1, [other for other in screen if other.type == item.type]
            words = self._random.choice(
                [
                    f"the {numbers.ordinal(n, ' ')}",
                    f"the {numbers.ordinal(n, ' ')} one",
                    f"the {numbers.ordinal(among.index(item) + 1, ' ')} {noun}",
                    f"number {self._random.choice([n, numbers.cardinal(n, ' ')])}",
                    "the last one" if item is screen[-1] else f"option {n}",
                ]
            )
        return replace(_reworded(example, reference, words, None), screen=screen)

    def _title(self) -> str:
        if self._names and self._chance(0.5):
            return self._random.choice(self._names)
        return " ".join(self._random.choices(self._words, k=self._random.randint(1, 3)))

    def _near_miss(self, name: str) -> str | None:
        """A title with most of a short one's words, as Iron Man is to Spider Man and Rocky to Rocky 3."""
        words = name.split()
        telling = [at for at, word in enumerate(words) if word.casefold() not in FUNCTION_WORDS]
        if len(telling) not in (2, 3):
            return None
        if spelling.spell(words[-1].casefold()) in numbers.CARDINALS:
            return " ".join(words[:-1])
        words[self._random.choice(telling)] = self._random.choice(self._words)
        other = " ".join(words)
        return other if other.casefold() != name.casefold() else None

    def _misspelled(self, name: str) -> str:
        vowels = [at for at, letter in enumerate(name) if letter in "aeiou"] or [len(name)]
        at = self._random.choice(vowels)
        return name[:at] + self._random.choice("aeiou") + name[at + 1 :]

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability


def _changed(screen: tuple[Item, ...], index: int, **fields: object) -> tuple[Item, ...]:
    return (*screen[:index], replace(screen[index], **fields), *screen[index + 1 :])


def _reworded(example: Example, reference: ReferringWords, words: str, label: str | None) -> Example:
    """With `words` for the reference, and one slot of `label`, or none, for the slots that it touched."""
    start, end = reference.start, reference.end
    text, shift = example.text[:start] + words + example.text[end:], start + len(words) - end
    if example.slots is None or len(text) > MAX_TEXT:
        return replace(example, text=text, slots=None)
    slots = [slot for slot in example.slots if slot.end <= start]
    slots += [LabelledSpan(label, start, end + shift)] if label else []
    slots += [LabelledSpan(s.label, s.start + shift, s.end + shift) for s in example.slots if s.start >= end]
    return replace(example, text=text, slots=tuple(slots))
