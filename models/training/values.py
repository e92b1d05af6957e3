"""Generated values for the slots that take names, so that the prompt and the words round a name mark it."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from msgspec.structs import replace

from models.examples import Example, LabelledSpan
from models.schema import MAX_TEXT

_MOST = 0.5  # The share of a label's values that are replaced, if no two have a word in common.
_FEWEST_VALUES = 6
_JOINING = ("the", "the", "the", "of", "of", "a", "and", "in", "to", "on", "for", "my")
_JOINED = 0.25  # The share of a name's words, bar the last, that are such.


class Values:
    """A label takes names as far as its values have words of their own: titles do, and dates do not."""

    def __init__(self, examples: Sequence[Example], words: Sequence[str], rng: random.Random) -> None:
        """`words` are to make names of, commonest first."""
        self._random, self._words = rng, words
        values: dict[str, dict[str, None]] = defaultdict(dict)
        for example in examples:
            for slot in example.slots or ():
                values[slot.label][example.text[slot.start : slot.end].casefold()] = None
        self._lengths = {label: [len(value.split()) for value in own] for label, own in values.items()}
        self._chances = {label: _MOST * _novelty(list(own)) ** 2 for label, own in values.items()}

    def renamed(self, example: Example) -> Example:
        text, at, slots = "", 0, []
        for slot in sorted(example.slots or (), key=lambda slot: slot.start):
            text += example.text[at : slot.start]
            value, at = example.text[slot.start : slot.end], slot.end
            if self._random.random() < self._chances.get(slot.label, 0):
                value = self._name(self._random.choice(self._lengths[slot.label]))
            slots.append(LabelledSpan(slot.label, len(text), len(text) + len(value)))
            text += value
        text += example.text[at:]
        return (
            example
            if text == example.text or len(text) > MAX_TEXT
            else replace(example, text=text, slots=tuple(slots))
        )

    def _name(self, length: int) -> str:
        draw = self._random
        words = [self._words[int(len(self._words) * draw.random() ** 4)] for _ in range(max(1, length))]
        return " ".join(
            [*(draw.choice(_JOINING) if draw.random() < _JOINED else w for w in words[:-1]), words[-1]]
        )


def _novelty(values: Sequence[str]) -> float:
    """The share of values that have a word which no other has."""
    if len(values) < _FEWEST_VALUES:
        return 0
    counts = Counter(word for value in values for word in set(value.split()))
    return fmean(any(counts[word] == 1 and word.isalpha() for word in value.split()) for value in values)
